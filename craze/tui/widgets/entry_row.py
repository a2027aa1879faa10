"""Drawing one entry of the transcript, as parts that are rendered when they come into view."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial

from craze.client.display.markdown_chunks import Chunk, chunks
from craze.client.fork_prompt import split_briefing
from craze.system.terminal_text import strip_controls
from craze.system.units import elapsed, instant
from craze.tui.frame import RenderContext
from craze.tui.state.document import Part
from craze.tui.text.spans import DIM, ERR, PLAIN, STRONG, Line, Style, clip
from craze.tui.text.wrap import hanging, with_prefix, wrap_text
from craze.tui.widgets.panels import todo_line
from craze.tui.widgets.tool_row import ToolRowStyle, shell_lines, tool_lines
from protocol.control.asks import Plan
from protocol.control.snapshot import Entry

_PROSE_CELLS = 100
_BRIEFING = "Briefing on the earlier session"
_INDENT = PLAIN("  ")
_USER = Style("teal", bold=True)


def entry_parts(entry: Entry, row_style: ToolRowStyle, context: RenderContext) -> Sequence[Part]:
    if entry.kind == "assistant":
        return _reply_parts(entry.text, row_style.width)
    if entry.kind == "thought":
        return [partial(_thought, entry, row_style, context)]
    if entry.kind == "note" and entry.end != entry.at and context.before(instant(entry.end)):
        # The note counts down to its end, so it needs a redraw as each second runs out.
        left = elapsed(math.ceil(instant(entry.end) - context.now))
        context.since(instant(entry.end) % 1)
        return [partial(_prose, f"{entry.text} · {left}", DIM, row_style.width)]
    return [partial(_lines, entry, row_style)]


@lru_cache(maxsize=256)
def _lines(entry: Entry, row_style: ToolRowStyle) -> list[Line]:
    if entry.tool:
        return (shell_lines if entry.kind == "shell" else tool_lines)(entry.tool, row_style)
    if entry.plan:
        return _plan(entry.plan, row_style.width)
    if entry.kind == "user":
        return _user_prompt(entry, row_style)
    if entry.kind == "error":
        return _prose(f"error: {entry.text}", ERR, row_style.width)
    return _prose(entry.text, DIM, row_style.width)


def _user_prompt(entry: Entry, row_style: ToolRowStyle) -> list[Line]:
    """Draw the user's own words. A fork's briefing, which craze put before them, is a fold."""
    briefing, words = split_briefing(entry.text)
    lines: list[Line] = []
    if briefing and row_style.detail == "folded":
        lines = [(DIM(f"+ {_BRIEFING}", row_style.fold),)]
    elif briefing:
        lines = [(DIM(f"− {_BRIEFING}", row_style.fold),), *_prose(briefing, DIM, row_style.width)]
    if words or not briefing:
        mark = _USER("↳ " if entry.interject else "❯ ")
        lines += hanging((mark,), wrap_text(words, _USER, min(row_style.width - 2, _PROSE_CELLS)))
    return lines


def _prose(text: str, style: Style, width: int) -> list[Line]:
    return with_prefix(_INDENT, wrap_text(text, style, min(width - 2, _PROSE_CELLS)))


@lru_cache(maxsize=32)
def _reply_parts(text: str, width: int) -> list[Part]:
    return [partial(_markdown, chunk, width) for chunk in chunks(strip_controls(text))]


@lru_cache(maxsize=256)
def _markdown(chunk: Chunk, width: int) -> list[Line]:
    from craze.tui.text.markdown import chunk_lines

    return with_prefix(_INDENT, chunk_lines(chunk, width - 2))


def _thought(entry: Entry, row_style: ToolRowStyle, context: RenderContext) -> list[Line]:
    began = instant(entry.at, context.now)
    seconds = context.since(began) if entry.open else instant(entry.end, began) - began
    took = elapsed(seconds) if seconds >= 1 else ""
    label = f"Thinking… {took}" if entry.open else f"Thought for {took}" if took else "Thought"
    if row_style.detail == "folded":
        return [(DIM(f"+ {label}".rstrip(), row_style.fold),)]
    body = _prose(entry.text.strip(), DIM._replace(italic=True), row_style.width)
    return [(DIM(f"− {label}".rstrip(), row_style.fold),), *body]


def _plan(plan: Plan, width: int) -> list[Line]:
    lines = [clip((Style("purple", bold=True)("PLAN "), STRONG(plan.name)), width)]
    if plan.overview:
        lines += _prose(plan.overview, DIM, width)
    if body := [line for part in _reply_parts(plan.plan, width) for line in part()]:
        lines += [(), *body]
    if plan.todos:
        lines += [(), *with_prefix(_INDENT, (todo_line(todo, width - 2) for todo in plan.todos))]
    return lines
