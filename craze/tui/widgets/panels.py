"""Drawing the panels around the composer: queued prompts, sub-agents, and the task list."""

from collections.abc import Sequence
from typing import TypeVar

from craze.system.terminal_text import row_text
from craze.system.units import duration, elapsed, instant, tokens
from craze.tui.frame import RenderContext
from craze.tui.state.session_view import SessionView
from craze.tui.text.spans import (
    ACCENT,
    BRIGHT,
    DIM,
    FAINT,
    HEADING,
    OK,
    PLAIN,
    TEAL,
    WARN,
    ClickTarget,
    Line,
    clip,
    pad,
    spread,
    width_of,
    with_target,
)
from craze.tui.widgets.tool_row import GLYPHS
from protocol.control.events import Row
from protocol.control.settings import UnsentRow
from protocol.control.tools import Subagent, Todo
from protocol.transcript import shell_context

T = TypeVar("T")
_SHOWN = 3
_UNSENT_BUTTONS = {"unsent_send": "send", "unsent_remove": "discard"}
_BUTTONS = {"queue_send": "[send now]", "queue_edit": "[edit]", "queue_remove": "[cancel]"}
_LINGER_SECONDS = 10
_COMPACT_ROWS = 4
_CLOSED = ("completed", "cancelled")
_STYLES = {
    "in_progress": (ACCENT("▸ "), BRIGHT),
    "completed": (OK("✓ "), DIM._replace(strike=True)),
    "cancelled": (DIM("– "), DIM),
}


def queue_rows(view: SessionView, context: RenderContext) -> list[Line]:
    rows = list(enumerate(view.model.queue, 1))
    focused = next((n - 1 for n, row in rows if view.focus == ClickTarget("queue", row.id)), 0)
    lines = [
        _queue_row(view, number, row, context.width)
        for number, row in window(rows, focused, _SHOWN)
    ]
    if len(rows) > _SHOWN:
        lines.append((DIM(f"  … +{len(rows) - _SHOWN} more"),))
    for draft in view.held[:_SHOWN]:
        text = (FAINT("  ⧗ "), DIM(row_text(draft.text)))
        lines.append(spread(text, (FAINT("sends when ready"),), context.width))
    return lines + _unsent(view.unsent, context)


def _unsent(rows: Sequence[UnsentRow], context: RenderContext) -> list[Line]:
    lines = []
    for row in rows[:_SHOWN]:
        right: Line = ()
        for action, label in _UNSENT_BUTTONS.items():
            key = f"{context.keys.label(action)} " if row is rows[0] else ""
            right += (PLAIN(" "), ACCENT(f"[{key}{label}]", ClickTarget(action, row.id)))
        lines.append(spread((WARN("  unsent "), DIM(row_text(row.text))), right, context.width))
    if len(rows) > _SHOWN:
        lines.append((DIM(f"  … +{len(rows) - _SHOWN} more unsent"),))
    return lines


def window(rows: Sequence[T], focused: int, size: int) -> Sequence[T]:
    """Return `size` rows from the top, moved down as far as is needed to include `focused`."""
    start = max(focused - size + 1, 0)
    return rows[start : start + size]


def _queue_row(view: SessionView, number: int, row: Row, width: int) -> Line:
    is_focused = view.focus == ClickTarget("queue", row.id)
    text = (BRIGHT if is_focused else DIM)(row_text(shell_context.strip(row.text)))
    left = (ACCENT("❯ " if is_focused else "  "), FAINT(f"#{number} "), text)
    right: Line = ()
    if view.editing and view.editing.row.id == row.id:
        right = (ACCENT("editing"),)
    elif is_focused or (view.hovered_row == row.id and not view.focus):
        buttons = (ACCENT(label, ClickTarget(kind, row.id)) for kind, label in _BUTTONS.items())
        right = tuple(span for button in buttons for span in (PLAIN(" "), button))[1:]
    return with_target(pad(spread(left, right, width), width), ClickTarget("queue", row.id))


def listed_agents(view: SessionView, context: RenderContext) -> list[Subagent]:
    """Return the sub-agents to list. A finished one stays briefly, or while viewed or focused."""
    return [
        info
        for info in (agent.info for agent in view.model.agents.values())
        if info.status == "running"
        or info.id == view.viewed_agent
        or view.focus == ClickTarget("agent", info.id)
        or context.before(instant(info.ended_at) + _LINGER_SECONDS)
    ]


def agent_rows(view: SessionView, context: RenderContext, most: int) -> list[Line]:
    agents = listed_agents(view, context) if most else []
    wanted = view.viewed_agent or (view.focus.id if view.focus else "")
    focused = next((index for index, info in enumerate(agents) if info.id == wanted), 0)
    lines = [_agent_row(view, info, context) for info in window(agents, focused, most)]
    return [*lines, (DIM(f"  … +{len(agents) - most} more"),)] if len(agents) > most else lines


def agent_type(info: Subagent) -> str:
    return "task" if info.subagent_type in ("", "unspecified") else info.subagent_type


def _agent_row(view: SessionView, info: Subagent, context: RenderContext) -> Line:
    is_focused = view.focus == ClickTarget("agent", info.id)
    glyph = ACCENT("●") if info.id == view.viewed_agent else GLYPHS.get(info.status, ACCENT("○"))
    if info.status == "running":
        age = elapsed(context.since(instant(info.started_at, context.now)))
        facts = [age, f"{tokens(info.tokens_used)} tok" if info.tokens_used else ""]
    else:
        facts = [duration(info.duration_ms / 1000, precise=True), info.model]
    suffix = (DIM("  " + " · ".join(filter(None, ["bg" if info.background else "", *facts]))),)
    start = (
        ACCENT("❯ " if is_focused else "  "),
        glyph,
        TEAL(f" {agent_type(info)}  "),
        (BRIGHT if is_focused else PLAIN)(row_text(info.description)),
    )
    line = (*clip(start, max(context.width - width_of(suffix), 24)), *suffix)
    return with_target(clip(line, context.width), ClickTarget("agent", info.id))


def task_rows(view: SessionView, context: RenderContext) -> list[Line]:
    todos = view.model.todos
    open_ones = [todo for todo in todos if todo.status not in _CLOSED]
    if not todos or view.tasks == "hidden":
        return []
    if not open_ones and not context.before(view.tasks_done_at + _LINGER_SECONDS):
        return []
    if view.tasks == "compact":
        shown = sorted(open_ones, key=lambda todo: todo.status != "in_progress")[:_COMPACT_ROWS]
    else:
        shown = list(todos[: context.height // 2])
    count = f" {len(todos) - len(open_ones)}/{len(todos)}"
    header = (
        HEADING("TASKS", ClickTarget("tasks")),
        DIM(count, ClickTarget("tasks")),
        OK(" ✓" if not open_ones else ""),
    )
    return [header, *((FAINT("┃ "), *todo_line(todo, context.width - 2)) for todo in shown)]


def todo_line(todo: Todo, width: int) -> Line:
    glyph, style = _STYLES.get(todo.status, (DIM("○ "), PLAIN))
    return clip((glyph, style(row_text(todo.content))), width)
