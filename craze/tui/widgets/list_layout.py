"""Laying out the session list's screen: counts, rows, the preview, the input line and hints."""

from collections import Counter
from collections.abc import Sequence

from craze.fleet.listing.items import SAVED, ListItem
from craze.system.terminal_text import cells, cut_cells_left, row_text
from craze.tui.frame import Frame, RenderContext
from craze.tui.state.list_view import ListView
from craze.tui.text.spans import (
    ACCENT,
    DIM,
    ERR,
    FAINT,
    HEADING,
    PLAIN,
    TEAL,
    WARN,
    Line,
    clip,
    joined,
    rule,
    spread,
    width_of,
)
from craze.tui.text.wrap import wrap_text
from craze.tui.widgets.controls import field, popup_lines, short_field
from craze.tui.widgets.list_rows import MARKS, list_rows
from craze.tui.widgets.preview import preview

_PLACEHOLDER = "type a prompt to start a session · @ picks a directory · / sets the agent"
_FILTER_PLACEHOLDER = "a title, directory, agent or state, or anything that was said"
_EXAMPLES = (
    ("fix the flaky test", "in this directory"),
    ("--worktree try a new parser", "on a branch of its own, to review and land"),
    ("--plan split the importer", "in plan mode"),
    ("@~/src/api bump the deps", "in another directory"),
    ("/provider", "choose the agent"),
)
_EXAMPLE_CELLS = 30
_LEAST_PREVIEW_ROWS = 7
_HINT_ROWS = 3
_RECOVER_HINTS = {"interrupted": "go on", "limited": "try now"}


def list_frame(view: ListView, context: RenderContext) -> Frame:
    bottom = _input(view, context)
    bottom.lines += _hints(view, context)[:_HINT_ROWS]
    frame = Frame([_header(view, context.width)])
    frame.lines += [
        clip((WARN(f" {row_text(line)}"),), context.width) for line in view.machine_errors[:2]
    ]
    room = context.height - len(frame.lines) - len(bottom.lines)
    menu = (
        popup_lines(view.popup, view.popup_cursor.index, context.width, room - 2)
        if view.popup
        else []
    )
    room -= len(menu)
    item = view.current if view.shows_preview and not menu else None
    has_reply = item is not None and view.saved_reply[0] == item.key
    has_preview = (
        item and (item.host_id or item.hit or has_reply) and room >= 2 * _LEAST_PREVIEW_ROWS
    )
    rows = list_rows(
        view, context, room - max(room * 2 // 5, _LEAST_PREVIEW_ROWS) if has_preview else room
    )
    if not (view.items or view.query or view.is_loading):
        rows = _empty_state(context)[: max(room, 0)]
    rest = room - len(rows)
    frame.lines += rows
    frame.lines += (
        [(), *preview(view, item, context, rest - 1)] if item and has_preview else [()] * rest
    )
    frame.lines += menu
    frame.add(bottom)
    frame.title = f"{'⚠' if any(each.ask for each in view.items) else '✦'} sessions"
    return frame


def _empty_state(context: RenderContext) -> list[Line]:
    lines: list[Line] = [(), (PLAIN("  No sessions yet. Type a prompt below to start one."),), ()]
    lines += [(ACCENT(f"  {typed:<{_EXAMPLE_CELLS}}"), DIM(does)) for typed, does in _EXAMPLES]
    lines += [(), (DIM("  Each keeps running when you quit, and shows here when it needs you."),)]
    return [clip(line, context.width) for line in lines]


def _header(view: ListView, width: int) -> Line:
    counts = Counter(item.group for item in view.items if item.group != SAVED)
    running = sum(bool(item.host_id) for item in view.items)
    left = (HEADING(" sessions"), DIM(f"  {running} running"))
    parts = [
        (mark, PLAIN(f" {count} {state.replace('needs', 'need') if count > 1 else state} "))
        for state, mark in MARKS.items()
        if (count := counts[state])
    ]
    if width_of(left) + width_of(joined(parts, PLAIN("  "))) + 2 > width:
        parts[1:] = [(mark, PLAIN(f" {words.text.split()[0]} ")) for mark, words in parts[1:]]
    while width_of(left) + width_of(right := joined(parts, PLAIN("  "))) + 2 > width and parts:
        parts.pop()
    return spread(left, right, width)


def _input(view: ListView, context: RenderContext) -> Frame:
    if view.filter is not None:
        news = (DIM(row_text(view.search_status)),) if view.search_status else ()
        frame = Frame([rule(context.width, (TEAL("find"),), news, TEAL)])
        frame.add(short_field(view.filter, TEAL("❯ "), context.width, _FILTER_PLACEHOLDER))
        return frame
    busy = (ACCENT(context.spinner()), DIM(f" starting {view.starting}…")) if view.starting else ()
    target = _target(view.target, context.width - 20 - (width_of(busy) + 4 if busy else 0))
    frame = Frame([rule(context.width, busy, (FAINT("new session → "), DIM(target)))])
    frame.add(field(view.draft, HEADING("❯ "), context.width, 3, _PLACEHOLDER))
    return frame


def _target(words: Sequence[str], width: int) -> str:
    """Join `words` to fit `width`, dropping words from the end, and then cutting the first."""
    texts = [DIM(" · ".join(words[:count])).text for count in range(len(words), 0, -1)] or [""]
    return next((text for text in texts if cells(text) <= width), cut_cells_left(texts[-1], width))


def _hints(view: ListView, context: RenderContext) -> list[Line]:
    label = context.keys.label
    if context.before(view.second_press[1]):
        again = "interrupt" if view.second_press[0] == "quit" else "list_stop"
        effect = (
            "quits; the sessions keep running" if view.second_press[0] == "quit" else "closes it"
        )
        return wrap_text(f"{label(again)} again {effect}", WARN, context.width)
    if view.message:
        return wrap_text(view.message, ERR if view.is_error else PLAIN, context.width)
    parts = [(DIM(label(action)), FAINT(f" {word}")) for action, word in _key_hints(view)]
    item = None if view.draft.text or view.filter else view.current
    if item and item.state in _RECOVER_HINTS and not item.machine:
        parts.insert(0, (WARN("/recover"), FAINT(f" {_RECOVER_HINTS[item.state]}")))
    while width_of(line := joined(parts, FAINT(" · "))) > context.width and parts:
        parts.pop()
    return [line]


def _key_hints(view: ListView) -> list[tuple[str, str]]:
    """Return each action to hint at, with its label. A narrow terminal drops the last."""
    item = view.current
    if view.filter is not None:
        return [("list_open", "open"), ("list_back", "close")]
    if view.draft.text.startswith("/"):
        return [("list_open", "run"), ("list_back", "clear")]
    if view.draft.text:
        return [("list_open", "start it in the background"), ("list_back", "clear")]
    if not view.items:
        return [("quit", "quit")]
    can_answer = item and item.ask and item.ask.kind != "question"
    return [
        ("list_open", "open"),
        *([("list_allow", "allow"), ("list_reject", "reject")] if can_answer else []),
        *([("list_review", "review")] if item and not item.machine else []),
        *([] if view.here_ended else [("list_back", "back")]),
        ("list_filter", "find"),
        *_stop_hint(item),
        ("quit", "quit"),
        ("list_group", "group"),
        ("list_preview", "preview"),
    ]


def _stop_hint(item: ListItem | None) -> list[tuple[str, str]]:
    if item is None or not item.host_id:
        return [("list_stop", "mark read")] if item and item.next.unread else []
    return [("list_stop", "close" if item.state in ("idle", "failed") else "stop")]
