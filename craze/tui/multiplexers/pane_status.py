"""`PaneStatus`: what a multiplexer is told about the session on screen."""

from functools import partial
from typing import Literal

from craze.system.terminal_text import row_text
from craze.tui.state.session_view import SessionView
from protocol.control.asks import label_of
from protocol.frozen import frozen


@frozen
class PaneStatus:
    session_id: str
    provider: str
    model: str
    state: Literal["idle", "working", "asking", "error"]
    detail: str = ""
    """The kind of ask, the kind of turn, or how the last turn ended."""
    reason: str = ""


def pane_status_of(view: SessionView) -> PaneStatus | None:
    """Return the session's status, or None while it starts, so that a replay reports nothing."""
    if view.phase not in ("ready", "failed"):
        return None
    status = partial(
        PaneStatus,
        view.mirror.info.provider_session_id if view.mirror else "",
        row_text(view.provider, 80),
        row_text(view.model.settings.model or "", 80),
    )
    if card := view.card:
        return status("asking", card.kind, row_text(label_of(card.body.ask)))
    if view.error:
        return status("error", "error", row_text(view.error))
    if view.model.running:
        return status("working", "prompt" if view.model.turn.id else "foreign_turn")
    return status("idle", "cancelled" if view.last_stop == "cancelled" else "stop")
