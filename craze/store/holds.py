"""What holds back the sessions that have no host, as the lists show it. It blocks."""

from contextlib import suppress

from craze.errors import Failure
from craze.store.turn_results import ResultStore, sessions_with_open_turns
from protocol.control.session_info import Hold


def saved_hold(session_id: str) -> Hold | None:
    """The hold of a session that has no host. A record that cannot be read gives none."""
    with suppress(Failure):
        if turn := ResultStore(session_id).state().open_turn:
            return turn.hold
    return None


def saved_holds() -> dict[str, Hold]:
    """Every `saved_hold`, by session id. The caller leaves out the sessions that have a host."""
    return {each: hold for each in sessions_with_open_turns() if (hold := saved_hold(each))}
