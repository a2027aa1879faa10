"""The agent's todo list."""

from craze.system.terminal_text import row_text
from craze.tui.frames import RenderContext
from craze.tui.state.view import SessionView
from craze.tui.text.spans import (
    ACCENT,
    BRIGHT,
    DIM,
    FAINT,
    HEADING,
    OK,
    PLAIN,
    ClickTarget,
    Line,
    clip,
)
from protocol.control.tools import Todo

_COMPACT_ROWS = 4
_LINGER_SECONDS = 10
_CLOSED = ("completed", "cancelled")
_LOOKS = {
    "in_progress": (ACCENT("▸ "), BRIGHT),
    "completed": (OK("✓ "), DIM._replace(strike=True)),
    "cancelled": (DIM("– "), DIM),
}


def tasks(view: SessionView, paint: RenderContext) -> list[Line]:
    todos = view.model.todos
    open_ones = [todo for todo in todos if todo.status not in _CLOSED]
    if not todos or view.tasks == "hidden":
        return []
    if not open_ones and not paint.before(view.tasks_done_at + _LINGER_SECONDS):
        return []
    if view.tasks == "compact":
        shown = sorted(open_ones, key=lambda todo: todo.status != "in_progress")[:_COMPACT_ROWS]
    else:
        shown = list(todos[: paint.height // 2])
    count = f" {len(todos) - len(open_ones)}/{len(todos)}"
    header = (
        HEADING("TASKS", ClickTarget("tasks")),
        DIM(count, ClickTarget("tasks")),
        OK(" ✓" * (not open_ones)),
    )
    return [header, *((FAINT("┃ "), *todo_line(todo, paint.width - 2)) for todo in shown)]


def todo_line(todo: Todo, width: int) -> Line:
    glyph, style = _LOOKS.get(todo.status, (DIM("○ "), PLAIN))
    return clip((glyph, style(row_text(todo.content))), width)
