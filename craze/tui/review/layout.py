"""Laying out the review screen: its header, the file list beside the diff, and the bottom line."""

from itertools import pairwise

from craze.system.terminal_text import cut_cells_left, row_text
from craze.system.units import counted
from craze.tui.frame import Frame, RenderContext
from craze.tui.review.diff_pane import DiffPane
from craze.tui.review.rows import CommentRow, FileRow, FileSection
from craze.tui.review.search import ReviewSearch
from craze.tui.review.view import ReviewView
from craze.tui.text.diffs import tally_of
from craze.tui.text.spans import (
    ACCENT,
    BORDER,
    BRIGHT,
    DIM,
    ERR,
    FAINT,
    HEADING,
    OK,
    PLAIN,
    PURPLE,
    STRONG,
    TEAL,
    WARN,
    ClickTarget,
    Line,
    clip,
    joined,
    on_background,
    pad,
    rule,
    spread,
    width_of,
    with_target,
)
from craze.tui.text.wrap import wrap_text
from craze.tui.widgets.controls import first_shown, short_field

_FILE_LIST_FROM = 100
"""The width of the terminal from which the file list shows by itself."""
_SPLIT_FROM = 110
"""The width of the diff from which it is side by side by itself."""
_MESSAGE_ROWS = 3
_LETTERS = {"added": OK("A"), "modified": ACCENT("M"), "deleted": ERR("D"), "renamed": PURPLE("R")}


def review_frame(
    view: ReviewView, pane: DiffPane, search: ReviewSearch, context: RenderContext
) -> Frame:
    frame = Frame([_header(view, context.width), _scope_rule(view, context)])
    bottom = _bottom(view, search, context)
    height = context.height - len(frame.lines) - len(bottom.lines)
    body = _body(view, pane, context.width, height) if view.sections else _empty(view, context)
    body.lines = (body.lines + [()] * height)[:height]
    frame.add(body)
    frame.add(bottom)
    frame.title = f"review · {row_text(view.title)}"
    return frame


def has_file_list(view: ReviewView, width: int) -> bool:
    return width >= _FILE_LIST_FROM if view.wants_file_list is None else view.wants_file_list


def file_counts(view: ReviewView, section: FileSection) -> Line:
    """Return a file's comments and its lines added and removed, leaving out what is zero."""
    diff, comments = section.diff, len(view.comments.get(section.path, ()))
    parts = [
        (ACCENT(f"●{comments}"),) if comments else (),
        (OK(f"+{diff.added}"),) if diff and diff.added else (),
        (ERR(f"−{diff.removed}"),) if diff and diff.removed else (),
        (DIM("binary"),) if diff and diff.is_binary else (),
    ]
    return joined(parts, PLAIN(" "))


def _header(view: ReviewView, width: int) -> Line:
    diffs = [section.diff for section in view.sections if section.diff]
    added, removed = sum(each.added for each in diffs), sum(each.removed for each in diffs)
    viewed = sum(each.path in view.viewed for each in diffs)
    progress = (OK if viewed == len(diffs) else PLAIN)(f"{viewed}/{len(diffs)} viewed")
    parts = [
        (PLAIN(counted(len(diffs), "file") + " "), *tally_of(added, removed)) if diffs else (),
        (ACCENT(f"● {counted(view.comment_count, 'comment')}"),) if view.comments else (),
        (progress,) if diffs and view.can_edit else (),
    ]
    while width_of(right := joined(parts, PLAIN("   "))) > width - 18 and parts:
        parts.pop()
    return spread((HEADING(" review"), STRONG(f"  {row_text(view.title)}")), right, width - 1)


def _scope_rule(view: ReviewView, context: RenderContext) -> Line:
    name = TEAL(row_text(view.scope_name, context.width - 14), ClickTarget("review_pick_scope"))
    scope = (
        DIM("‹ ", ClickTarget("review_previous_scope")),
        name,
        DIM(" ›", ClickTarget("review_next_scope")),
        *((ACCENT(f" {context.spinner()}"),) if view.is_loading else ()),
    )
    branch = (DIM(row_text(view.branch)),) if view.branch else ()
    return rule(
        context.width, scope, branch if width_of(scope + branch) + 9 < context.width else ()
    )


def _body(view: ReviewView, pane: DiffPane, width: int, height: int) -> Frame:
    list_width = min(max(width // 5, 29), 40, width // 2 - 4) if has_file_list(view, width) else 0
    diff_width = width - list_width
    is_split = diff_width >= _SPLIT_FROM if view.wants_split is None else view.wants_split
    if is_split != view.is_split:
        with view.keeping_place():
            view.is_split = is_split
    frame = pane.render(diff_width, height)
    if list_width:
        files = _file_list(view, list_width - 1, height)
        frame.lines = [
            (*with_target(pad(left, list_width - 1), ClickTarget("file")), BORDER("│"), *right)
            for left, right in zip(files, frame.lines + [()] * height, strict=False)
        ]
        frame.cursor = (frame.cursor[0] + list_width, frame.cursor[1]) if frame.cursor else None
    return frame


def _file_list(view: ReviewView, width: int, height: int) -> list[Line]:
    """Draw `height` lines of the files under their folders, around the cursor's file."""
    folders = [section.shown_path.rpartition("/")[0] for section in view.sections]
    entries: list[str | int] = []
    for file, (before, folder) in enumerate(pairwise(["", *folders])):
        entries += [file] if folder == before else [folder, file]
    start = first_shown(len(entries), entries.index(view.cursor.file), height)
    lines = [
        _file_entry(view, entry, width)
        if isinstance(entry, int)
        else (DIM(f" {cut_cells_left(entry, width - 3)}/"),)
        for entry in entries[start : start + height]
    ]
    return lines + [()] * (height - len(lines))


def _file_entry(view: ReviewView, file: int, width: int) -> Line:
    section, is_current = view.sections[file], file == view.cursor.file
    is_viewed = section.path in view.viewed
    letter = OK("✓") if is_viewed else _LETTERS[section.diff.status] if section.diff else DIM("·")
    style = STRONG if is_current else DIM if is_viewed else PLAIN
    name = style(f" {section.shown_path.rpartition('/')[2]}")
    indent = PLAIN(" " if "/" in section.path else "")
    left = (ACCENT("▎" if is_current else " "), indent, letter, name)
    line = pad(spread(left, file_counts(view, section), width - 1), width)
    line = on_background(line, "panel") if is_current else line
    return with_target(line, ClickTarget("file", str(file)))


def _empty(view: ReviewView, context: RenderContext) -> Frame:
    if view.is_loading:
        return Frame()
    hint = f"{context.keys.label('review_pick_scope')} picks something else to show"
    lines = [(BRIGHT("no changes".center(context.width)),), (DIM(hint.center(context.width)),)]
    return Frame([*[()] * (context.height // 3), *lines])


def _bottom(view: ReviewView, search: ReviewSearch, context: RenderContext) -> Frame:
    width = context.width
    frame = Frame(wrap_text(view.notice, WARN, width)[:_MESSAGE_ROWS] if view.notice else [])
    if search.is_typing:
        field = short_field(search.query, TEAL("/ "), width - 14, "find in the changes")
        frame.add(Frame([spread(field.lines[0], (DIM(search.note),), width)], field.cursor))
    elif view.message:
        lines = wrap_text(view.message, ERR if view.is_error else PLAIN, width)
        frame.lines += lines[:_MESSAGE_ROWS]
    else:
        found = (TEAL(f"/{row_text(search.query.text, 12)} "), DIM(search.note))
        right = found if search.query.text else ()
        room = width - (width_of(right) + 2 if right else 0)
        frame.lines.append(spread(_hints(view, search, context, room), right, width))
    return frame


def _hints(view: ReviewView, search: ReviewSearch, context: RenderContext, width: int) -> Line:
    """Draw the hints that fit, each of which can be clicked. The last two always stay."""
    label = context.keys.label
    parts = [
        with_target((DIM(label(action)), FAINT(f" {word}")), ClickTarget(action))
        for action, word in _key_hints(view, search, context.width)
    ]
    while width_of(line := joined(parts, FAINT(" · "))) > width and len(parts) > 2:
        del parts[-3]
    return clip(line, width)


def _key_hints(view: ReviewView, search: ReviewSearch, width: int) -> list[tuple[str, str]]:
    """Return each action to hint at, with its label, the most useful first."""
    if view.editor:
        return [("menu_accept", "save"), ("menu_close", "cancel")]
    if view.range_start:
        comment = [("review_comment", "comment on these lines")] if view.can_edit else []
        return [*comment, ("review_copy", "copy"), ("review_back", "cancel")]
    row, can_edit = view.row, view.can_edit and bool(view.sections)
    on_heading = isinstance(row, FileRow)
    hints = [
        (search.query.text, "review_next_match", "next match"),
        (
            can_edit and not on_heading and not isinstance(row, CommentRow),
            "review_comment",
            "comment",
        ),
        (can_edit and view.comments, "review_send", f"send {view.comment_count}"),
        (can_edit, "review_viewed", "viewed"),
        (view.sections and not has_file_list(view, width), "review_pick_file", "files"),
        (view.can_land, "review_land", "land"),
        (view.sections, "review_next_file", "next file"),
        (True, "review_pick_scope", "turns"),
        (view.sections, "review_find", "find"),
        (can_edit and not on_heading, "review_select", "range"),
        (can_edit and not on_heading, "review_revert_hunk", "revert hunk"),
        (can_edit and on_heading, "review_revert_file", "revert file"),
        (True, "review_help", "keys"),
        (True, "review_back", "back"),
    ]
    return [(action, word) for applies, action, word in hints if applies]
