"""The rows of sub-agents and background jobs."""

from craze.system.terminal_text import row_text
from craze.tui.frames import RenderContext
from craze.tui.state.view import SessionView
from craze.tui.text.spans import (
    ACCENT,
    BRIGHT,
    DIM,
    PLAIN,
    TEAL,
    ClickTarget,
    Line,
    aimed,
    clip,
    width_of,
)
from craze.tui.text.units import duration, elapsed, instant, tokens
from craze.tui.widgets.queue import window
from craze.tui.widgets.tool_row import GLYPHS
from protocol.control.tools import Subagent

_LINGER_SECONDS = 10


def listed_agents(view: SessionView, paint: RenderContext) -> list[Subagent]:
    """In spawn order. One that has finished stays a little, or while it is viewed or focused."""
    return [
        info
        for info in (agent.info for agent in view.model.agents.values())
        if info.status == "running"
        or info.id == view.child
        or view.focus == ClickTarget("agent", info.id)
        or paint.before(instant(info.ended_at) + _LINGER_SECONDS)
    ]


def agent_rows(view: SessionView, paint: RenderContext, most: int) -> list[Line]:
    agents = listed_agents(view, paint) if most else []
    wanted = view.child or (view.focus.id if view.focus else "")
    focused = next((index for index, info in enumerate(agents) if info.id == wanted), 0)
    lines = [_row(view, info, paint) for info in window(agents, focused, most)]
    return [*lines, (DIM(f"  … +{len(agents) - most} more"),)] if len(agents) > most else lines


def agent_type(info: Subagent) -> str:
    return "task" if info.subagent_type in ("", "unspecified") else info.subagent_type


def _row(view: SessionView, info: Subagent, paint: RenderContext) -> Line:
    is_focused = view.focus == ClickTarget("agent", info.id)
    glyph = ACCENT("●") if info.id == view.child else GLYPHS.get(info.status, ACCENT("○"))
    if info.status == "running":
        age = elapsed(paint.since(instant(info.started_at, paint.now)))
        facts = [age, f"{tokens(info.tokens_used)} tok" if info.tokens_used else ""]
    else:
        facts = [duration(info.duration_ms), info.model]
    suffix = (DIM("  " + " · ".join(filter(None, ["bg" * info.background, *facts]))),)
    start = (
        ACCENT("❯ " if is_focused else "  "),
        glyph,
        TEAL(f" {agent_type(info)}  "),
        (BRIGHT if is_focused else PLAIN)(row_text(info.description)),
    )
    line = (*clip(start, max(paint.width - width_of(suffix), 24)), *suffix)
    return aimed(clip(line, paint.width), ClickTarget("agent", info.id))
