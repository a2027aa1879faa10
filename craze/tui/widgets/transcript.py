"""Drawing the transcript pane: the entries of the session, a sub-agent or a side question."""

from collections.abc import Sequence
from functools import partial

from craze import __version__
from craze.store.paths import display_path
from craze.system.terminal_text import cut_cells_left
from craze.system.units import duration
from craze.tui.frame import RenderContext
from craze.tui.state.document import Document, DocumentRow, Part
from craze.tui.state.local_log import paths_of
from craze.tui.state.session_view import SessionView
from craze.tui.text.spans import (
    ACCENT,
    DIM,
    FAINT,
    HEADING,
    PLAIN,
    ClickTarget,
    Line,
    Style,
    marked,
    restyled,
    split_at,
    width_of,
)
from craze.tui.widgets.entry_row import entry_parts
from craze.tui.widgets.tool_row import ToolRowStyle
from protocol.control.snapshot import Entry
from protocol.transcript.transcript import Transcript

_TRIMMED = (Entry("0.0", "note", "… earlier entries are no longer shown"),)


def transcript(
    view: SessionView, context: RenderContext, height: int, screen_row: int
) -> list[Line]:
    viewport = view.viewport
    viewport.document, viewport.height = _document(view, context), height
    viewport.screen_row = screen_row
    lines = [_highlighted(row, view) for row in viewport.page()]
    if not lines and not view.viewed_agent and not view.model.main.entries:
        lines = welcome(view, context, height)
    return lines + [()] * (height - len(lines))


def _document(view: SessionView, context: RenderContext) -> Document:
    parts = partial(_parts, view, context)
    if view.aside:
        return Document([view.aside.entries], parts)
    if view.viewed_agent:
        stream = view.model.subs.get(view.viewed_agent)
        has_stream = view.can.subagent_transcript and stream and stream.entries
        return Document(
            _sources(stream) if stream and has_stream else [_entries_from_summary(view)], parts
        )
    _pin(view)
    if not context.is_echo:
        main = view.model.main
        view.viewport.growing = main.entries[-1] if main.open_kind and main.entries else None
    return Document([*_sources(view.model.main), view.log.entries], parts, view.log.floor)


def _sources(stream: Transcript) -> list[Sequence[Entry]]:
    """Return the transcript's entries, after a note if the earlier ones were dropped."""
    return [_TRIMMED if stream.trimmed or stream.windowed else (), stream.entries]


def _pin(view: SessionView) -> None:
    """Keep a copy of the streaming reply while the user is scrolled up, until its start is cut."""
    viewport, main = view.main_viewport, view.model.main
    if viewport.top and main.open_kind and main.entries:
        growing = main.entries[-1]
        if not (viewport.pinned and viewport.pinned.cut) and not (viewport.pinned and growing.cut):
            viewport.pinned = growing


def _parts(view: SessionView, context: RenderContext, entry: Entry) -> Sequence[Part]:
    if (growing := view.viewport.growing) and growing.id == entry.id:
        entry = growing
    if entry.cut and (pinned := view.viewport.pinned) and pinned.id == entry.id:
        entry = pinned
    names = tuple(map(view.paths.short, paths_of(entry.tool))) if entry.tool else ()
    key = context.keys.label("expand").replace("ctrl+", "⌃")
    row_style = ToolRowStyle(
        context.width, view.folds.detail(entry.id), ClickTarget("fold", entry.id), key, names
    )
    return entry_parts(entry, row_style, context)


def _entries_from_summary(view: SessionView) -> list[Entry]:
    """Make entries from the little that is known of a sub-agent that streams no transcript."""
    if (agent := view.model.agents.get(view.viewed_agent)) is None:
        return []
    info = agent.info
    facts = (
        info.model,
        duration(info.duration_ms / 1000, precise=True) if info.duration_ms else "",
        info.id,
    )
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
        if view.search and view.search.found == row.position:
            rest, after = split_at(line, end)
            before, match = split_at(rest, start)
            line = (*before, *restyled(match, _as_current_match), *after)
    if selection and (columns := selection.columns(row.position)):
        line = marked(line, *columns)
    return line


def _as_current_match(style: Style) -> Style:
    return style._replace(fg="bright", bold=True, underline=True)


def welcome(view: SessionView, context: RenderContext, height: int) -> list[Line]:
    """Draw the greeting that an empty transcript shows."""
    hints = [("/", "commands"), ("@", "mention a file"), ("!", "run a shell command")]
    if view.has_list:
        hints.append((context.keys.label("sessions"), "all your sessions"))
    block: list[Line] = [
        (HEADING("✦ craze"), FAINT(f"  {__version__}")),
        (DIM("  " + cut_cells_left(display_path(view.workspace), min(context.width - 6, 60))),),
        (),
        *((ACCENT(key), DIM(f" {meaning}")) for key, meaning in hints),
    ]
    if height < len(block) + 2:
        return []
    margin = PLAIN(" " * ((context.width - max(map(width_of, block))) // 2))
    above: list[Line] = [()] * ((height - len(block)) // 2)
    return above + [(margin, *line) for line in block]
