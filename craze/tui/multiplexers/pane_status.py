"""How the session on screen stands, in the few words that a multiplexer is told."""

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
    """None until the start is over, so that a replay is silent."""
    if view.phase not in ("ready", "failed"):
        return None
    who = (
        view.mirror.info.provider_session_id if view.mirror else "",
        row_text(view.provider, 80),
        row_text(view.model.settings.model or "", 80),
    )
    if card := view.card:
        return PaneStatus(*who, "asking", card.kind, row_text(label_of(card.body.ask)))
    if view.error:
        return PaneStatus(*who, "error", "error", row_text(view.error))
    if view.model.running:
        return PaneStatus(*who, "working", "prompt" if view.model.turn.id else "foreign_turn")
    return PaneStatus(*who, "idle", "cancelled" if view.last_stop == "cancelled" else "stop")
