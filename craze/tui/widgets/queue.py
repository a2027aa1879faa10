"""The messages that wait for their turn, and those that never had one."""

from collections.abc import Sequence
from typing import TypeVar

from craze.system.terminal_text import row_text
from craze.tui.frames import RenderContext
from craze.tui.state.view import SessionView
from craze.tui.text.spans import (
    ACCENT,
    BRIGHT,
    DIM,
    FAINT,
    PLAIN,
    WARN,
    ClickTarget,
    Line,
    aimed,
    pad,
    spread,
)
from protocol.control.events import Row
from protocol.control.settings import UnsentRow
from protocol.transcript import shell_context

T = TypeVar("T")
_SHOWN = 3
_UNSENT_BUTTONS = {"unsent_send": "send", "unsent_remove": "discard"}
_BUTTONS = {"queue_send": "[send now]", "queue_edit": "[edit]", "queue_remove": "[cancel]"}


def queue(view: SessionView, paint: RenderContext) -> list[Line]:
    rows = list(enumerate(view.model.queue, 1))
    focused = next((n - 1 for n, row in rows if view.focus == ClickTarget("queue", row.id)), 0)
    lines = [_row(view, number, row, paint.width) for number, row in window(rows, focused, _SHOWN)]
    if len(rows) > _SHOWN:
        lines.append((DIM(f"  … +{len(rows) - _SHOWN} more"),))
    for draft in view.held[:_SHOWN]:
        text = (FAINT("  ⧗ "), DIM(row_text(draft.text)))
        lines.append(spread(text, (FAINT("sends when ready"),), paint.width))
    return lines + _unsent(view.unsent, paint)


def _unsent(rows: Sequence[UnsentRow], paint: RenderContext) -> list[Line]:
    lines = []
    for row in rows[:_SHOWN]:
        right: Line = ()
        for action, label in _UNSENT_BUTTONS.items():
            key = f"{paint.keys.label(action)} " if row is rows[0] else ""
            right += (PLAIN(" "), ACCENT(f"[{key}{label}]", ClickTarget(action, row.id)))
        lines.append(spread((WARN("  unsent "), DIM(row_text(row.text))), right, paint.width))
    if len(rows) > _SHOWN:
        lines.append((DIM(f"  … +{len(rows) - _SHOWN} more unsent"),))
    return lines


def window(rows: Sequence[T], focused: int, size: int) -> Sequence[T]:
    """The first rows, or as much later as it takes to hold the focused one."""
    start = max(focused - size + 1, 0)
    return rows[start : start + size]


def _row(view: SessionView, number: int, row: Row, width: int) -> Line:
    is_focused = view.focus == ClickTarget("queue", row.id)
    text = (BRIGHT if is_focused else DIM)(row_text(shell_context.strip(row.text)))
    left = (ACCENT("❯ " if is_focused else "  "), FAINT(f"#{number} "), text)
    right: Line = ()
    if view.editing and view.editing.row.id == row.id:
        right = (ACCENT("editing"),)
    elif is_focused or (view.hovered_row == row.id and not view.focus):
        buttons = (ACCENT(label, ClickTarget(kind, row.id)) for kind, label in _BUTTONS.items())
        right = tuple(span for button in buttons for span in (PLAIN(" "), button))[1:]
    return aimed(pad(spread(left, right, width), width), ClickTarget("queue", row.id))
