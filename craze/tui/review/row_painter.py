"""`RowPainter`: draws one row of a review, such as a heading, a line of code or a comment."""

from functools import lru_cache

from craze.system.ids import short_id
from craze.system.terminal_text import cut_cells_left, row_text, text_lines
from craze.system.units import counted
from craze.tasks.comment_places import PlacedComment
from craze.tasks.review import file_notes
from craze.tui.frame import Frame
from craze.tui.keymap import Keymap
from craze.tui.review.hunk_text import TINTS, marked_characters, visible
from craze.tui.review.rows import (
    SIDES,
    CodeRow,
    CommentEditor,
    CommentRow,
    FileRow,
    FileSection,
    GapRow,
    NoteRow,
)
from craze.tui.review.search import ReviewSearch
from craze.tui.review.view import ReviewView, RowPosition
from craze.tui.text.diffs import tally_of
from craze.tui.text.spans import (
    ACCENT,
    BORDER,
    BRIGHT,
    DIM,
    FAINT,
    HEADING,
    OK,
    PLAIN,
    STRONG,
    WARN,
    ClickTarget,
    Line,
    Style,
    clip,
    joined,
    pad,
    plain,
    restyled,
    rule,
    spread,
    width_of,
    with_target,
)
from craze.tui.text.wrap import wrap, wrap_text
from craze.tui.widgets.controls import box, field
from craze.workspace.diffs.patch import Side

_SIGN_COLOURS = {"+": "ok", "-": "err", " ": "faint"}
_WIDEST_COMMENT = 100
_EDITOR_ROWS = 6
_EXCERPT_LINES = 3


class RowPainter:
    """Each line that it draws is at most `width` wide, and begins with room for the cursor."""

    def __init__(self, view: ReviewView, search: ReviewSearch, keys: Keymap) -> None:
        self._view, self._search, self._keys = view, search, keys
        self.width = 80

    def paint(self, position: RowPosition) -> Frame:
        view = self._view
        section, is_current = view.sections[position.file], position == view.cursor
        mark = HEADING("❯" if is_current else " ")
        match row := view.row_at(position):
            case FileRow():
                return Frame([_tinted((mark, *self._heading(section)), "panel")])
            case GapRow(hunk, skipped):
                where = row_text(visible(section.hunks[hunk].section))
                label = (FAINT(f"⋯ {counted(skipped, 'line')}"), DIM(f"  {where}".rstrip()))
                return Frame([(mark, *rule(self.width - 2, label))])
            case CodeRow():
                return Frame(self._code(section, row, position))
            case CommentRow():
                return self._comment(section, row, is_current)
            case CommentEditor():
                return self._editor(section, row)
            case NoteRow(text):
                return Frame([clip((mark, DIM(f"  {text}")), self.width)])

    def _heading(self, section: FileSection) -> Line:
        view, diff = self._view, section.diff
        is_folded = view.is_folded(section.path)
        comments = len(view.comments.get(section.path, ())) if is_folded else 0
        is_viewed = section.path in view.viewed
        right = joined(
            [
                (ACCENT(counted(comments, "comment")),) if comments else (),
                tally_of(diff.added, diff.removed) if diff and diff.added + diff.removed else (),
                (OK("✓ viewed", ClickTarget("review_viewed")),) if is_viewed else (),
            ],
            PLAIN("  "),
        )
        room = self.width - width_of(right) - 6
        folder, slash, name = cut_cells_left(section.shown_path, room).rpartition("/")
        path = self._with_matches((DIM(folder + slash), STRONG(name)))
        notes = (DIM(f"  {visible(note)}") for note in _file_notes(section))
        left = (DIM("▸ " if is_folded else "▾ ", ClickTarget("review_comment")), *path, *notes)
        return pad(spread(left, (*right, PLAIN(" ")), self.width - 1), self.width - 1)

    def _code(self, section: FileSection, row: CodeRow, position: RowPosition) -> list[Line]:
        side = self._view.side_of(row)
        if not self._is_split(section):
            return self._cell(section, row, position, side, self.width)
        widths = self._columns()
        cells = [
            self._cell(section, row, position, each, width)
            for each, width in zip(SIDES, widths, strict=True)
        ]
        height = max(map(len, cells))
        for cell, each, width in zip(cells, SIDES, widths, strict=True):
            line = section.line(row, each)
            blank = Style(bg=TINTS[line.sign] if line else "")(" " * width, ClickTarget(each))
            cell += [(blank,)] * (height - len(cell))
        return [(*old, BORDER("│"), *new) for old, new in zip(*cells, strict=True)]

    def _cell(
        self, section: FileSection, row: CodeRow, position: RowPosition, side: Side, width: int
    ) -> list[Line]:
        """Draw one side of a row: the cursor, the numbers, the sign and the wrapped text."""
        view, index, line = self._view, row.on(side), section.line(row, side)
        if index is None or line is None:
            return []
        has_cursor = position.file == view.cursor.file and side == view.side_of(row)
        is_selected = has_cursor and position.row in view.selected_rows()
        is_commented = self._is_commented(section.path, side, section.number(row, side))
        mark = "❯" if has_cursor and position == view.cursor else "▎" if is_commented else " "
        sides = SIDES if self._has_two_numbers(section) else (side,)
        numbers = " ".join(f"{section.number(row, each) or '':>{section.digits}}" for each in sides)
        tint, colour = TINTS[line.sign], _SIGN_COLOURS[line.sign]
        gutter = Style("bright", "selection") if is_selected else Style(colour, tint)
        cursor, sign = Style("accent", gutter.bg, bold=True), Style(colour, tint, bold=True)
        first: Line = (cursor(mark), gutter(f"{numbers} "), sign(f"{line.sign} "))
        rest: Line = (
            cursor("▎" if is_commented else " "),
            gutter(" " * (len(numbers) + 1)),
            Style("faint", tint)("↪ "),
        )
        text = self._with_matches(section.texts[row.hunk].styled(index))
        target = ClickTarget(side)
        first, rest = with_target(first, target), with_target(rest, target)
        head, *tail = _wrapped_code(text, width - width_of(first), tint, target)
        return [first + head, *(rest + part for part in tail)]

    def _comment(self, section: FileSection, row: CommentRow, is_current: bool) -> Frame:
        comment, label = row.comment, self._keys.label
        indent, width = self._box_columns(section, row.side)
        lines = wrap_text(comment.text, BRIGHT, width - 4)
        if row.side is None:
            excerpt = text_lines(comment.excerpt)[:_EXCERPT_LINES] if comment.excerpt else []
            lines = [*((FAINT("│ "), DIM(text)) for text in excerpt), *lines]
        title = joined(
            [
                (HEADING(f"session {short_id(comment.author)}" if comment.author else "you"),),
                (DIM(_line_words(comment.side, comment.first, comment.last)),),
                (WARN("stale"),) if comment.is_stale else (),
            ],
            DIM(" · "),
        )
        hints = f"{label('review_comment')} edit · {label('review_remove')} remove"
        edge = ACCENT if is_current else FAINT
        frame = box(title, Frame(lines), width, hints if is_current else "", edge)
        return _indented(frame, indent, is_current)

    def _editor(self, section: FileSection, editor: CommentEditor) -> Frame:
        label = self._keys.label
        indent, width = self._box_columns(section, editor.side)
        body = field(editor.draft, PLAIN(""), width - 4, _EDITOR_ROWS, "what should change here?")
        title = f"comment on {_line_words(editor.side, editor.first, editor.last)}"
        hints = f"{label('newline')} new line · {label('menu_accept')} save"
        frame = box(title, body, width, f"{hints} · {label('menu_close')} cancel", ACCENT)
        return _indented(frame, indent, is_current=False)

    def _box_columns(self, section: FileSection, side: Side | None) -> tuple[int, int]:
        """Return the indent and the width of a comment's box, which sits under its own side."""
        start, width = 0, self.width
        if side and self._is_split(section):
            old, new = self._columns()
            start, width = (0, old) if side == "old" else (old + 1, new)
        return start + 2, min(width - 3, _WIDEST_COMMENT)

    def _is_commented(self, path: str, side: Side, number: int) -> bool:
        view = self._view
        notes: list[PlacedComment | CommentEditor] = [
            each for each in view.comments.get(path, ()) if each.is_in_diff
        ]
        notes += [view.editor] if view.editor and view.editor.path == path else []
        return any(each.side == side and each.first <= number <= each.last for each in notes)

    def _is_split(self, section: FileSection) -> bool:
        return self._view.is_split and section.has_both_sides

    def _has_two_numbers(self, section: FileSection) -> bool:
        return section.has_both_sides and not self._view.is_split and self.width >= 60

    def _columns(self) -> tuple[int, int]:
        old = (self.width - 1) // 2
        return old, self.width - 1 - old

    def _with_matches(self, line: Line) -> Line:
        return marked_characters(line, self._search.ranges(plain(line)), "selection")


def _file_notes(section: FileSection) -> list[str]:
    return file_notes(section.diff) if section.diff else []


def _line_words(side: Side, first: int, last: int) -> str:
    lines = f"line {first}" if first == last else f"lines {first}–{last}"
    return f"old {lines}" if side == "old" else lines


@lru_cache(maxsize=512)
def _wrapped_code(text: Line, width: int, tint: str, target: ClickTarget) -> list[Line]:
    """Long lines wrap, since a reviewer must see all of them."""
    parts = (pad(clip(part, width, ""), width) for part in wrap(text, width))
    return [with_target(_tinted(part, tint), target) for part in parts]


def _tinted(line: Line, role: str) -> Line:
    """Give a background to the spans that have none."""
    return restyled(line, lambda style: style if style.bg else style._replace(bg=role))


def _indented(frame: Frame, indent: int, is_current: bool) -> Frame:
    lines: list[Line] = [
        (HEADING(("❯ " if is_current and not number else "").rjust(indent)), *line)
        for number, line in enumerate(frame.lines)
    ]
    return Frame(lines, (frame.cursor[0] + indent, frame.cursor[1]) if frame.cursor else None)
