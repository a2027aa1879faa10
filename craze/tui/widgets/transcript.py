"""The transcript's pane: the session's entries, a sub-agent's, or a side question's."""

from collections.abc import Sequence
from functools import partial

from craze.tui.frames import RenderContext
from craze.tui.state.document import Document, DocumentRow, Part
from craze.tui.state.log import paths_of
from craze.tui.state.view import SessionView
from craze.tui.text.spans import ClickTarget, Line, Style, marked, restyled, split_at
from craze.tui.text.units import duration
from craze.tui.widgets.entry_row import entry_parts
from craze.tui.widgets.tool_row import ToolRowStyle
from craze.tui.widgets.welcome import welcome
from protocol.control.snapshot import Entry
from protocol.transcript.transcript import Transcript

_TRIMMED = (Entry("0.0", "note", "… earlier entries are no longer shown"),)


def transcript(view: SessionView, paint: RenderContext, height: int, screen_row: int) -> list[Line]:
    viewport = view.viewport
    viewport.document, viewport.height = _document(view, paint), height
    viewport.screen_row = screen_row
    lines = [_highlighted(row, view) for row in viewport.page()]
    if not lines and not view.child and not view.model.main.entries:
        lines = welcome(view, paint, height)
    return lines + [()] * (height - len(lines))


def _document(view: SessionView, paint: RenderContext) -> Document:
    parts = partial(_parts, view, paint)
    if view.aside:
        return Document([view.aside.entries], parts)
    if view.child:
        stream = view.model.subs.get(view.child)
        has_stream = view.can.subagent_transcript and stream and stream.entries
        return Document(_held(stream) if stream and has_stream else [_receipt(view)], parts)
    _pin(view)
    if not paint.is_echo:
        main = view.model.main
        view.viewport.growing = main.entries[-1] if main.open_kind and main.entries else None
    return Document([*_held(view.model.main), view.log.entries], parts, view.log.floor)


def _held(stream: Transcript) -> list[Sequence[Entry]]:
    return [_TRIMMED if stream.trimmed or stream.windowed else (), stream.entries]


def _pin(view: SessionView) -> None:
    viewport, main = view.main_viewport, view.model.main
    if viewport.top and main.open_kind and main.entries:
        growing = main.entries[-1]
        if not (viewport.pinned and viewport.pinned.cut) and not (viewport.pinned and growing.cut):
            viewport.pinned = growing


def _parts(view: SessionView, paint: RenderContext, entry: Entry) -> Sequence[Part]:
    if (growing := view.viewport.growing) and growing.id == entry.id:
        entry = growing
    if entry.cut and (pinned := view.viewport.pinned) and pinned.id == entry.id:
        entry = pinned
    names = tuple(map(view.paths.short, paths_of(entry.tool))) if entry.tool else ()
    key = paint.keys.label("expand").replace("ctrl+", "⌃")
    look = ToolRowStyle(
        paint.width, view.folds.detail(entry.id), ClickTarget("fold", entry.id), key, names
    )
    return entry_parts(entry, look, paint)


def _receipt(view: SessionView) -> list[Entry]:
    """All that is known of a sub-agent that streams no transcript."""
    if (agent := view.model.agents.get(view.child)) is None:
        return []
    info = agent.info
    facts = (info.model, duration(info.duration_ms) if info.duration_ms else "", info.id)
    texts = {
        "user": info.prompt or info.description,
        "note": " · ".join(filter(None, facts)),
        "assistant": info.output,
        "error": info.error,
    }
    return [Entry(f"0.{n}", kind, text) for n, (kind, text) in enumerate(texts.items()) if text]


def _highlighted(row: DocumentRow, view: SessionView) -> Line:
    line, selection = row.line, view.viewport.selection
    for start, end in view.search.columns(line) if view.search else ():
        line = marked(line, start, end)
        if view.search and view.search.found == row.place:
            rest, after = split_at(line, end)
            before, match = split_at(rest, start)
            line = (*before, *restyled(match, _as_current_match), *after)
    if selection and (columns := selection.columns(row.place)):
        line = marked(line, *columns)
    return line


def _as_current_match(style: Style) -> Style:
    return style._replace(fg="bright", bold=True, underline=True)
