"""What holds back the sessions that have no host, as the lists show it. It blocks."""

from contextlib import suppress
from dataclasses import replace

from craze.errors import Failure
from craze.store.claims import claim_session
from craze.store.turn_results import ResultStore, sessions_with_open_turns
from craze.system.ids import host_id
from protocol.control.session_info import Hold


def saved_hold(session_id: str) -> Hold | None:
    """The hold of a session that has no host. A record that cannot be read gives none."""
    with suppress(Failure):
        if turn := ResultStore(session_id).state().open_turn:
            return turn.hold
    return None


def abandon_open_turn(session_id: str) -> bool:
    """Stop a session that has no host, so that nothing goes on with its turn.

    Returns whether it had one. Raises `Failure`, also if a host has taken the session meanwhile.
    """
    if saved_hold(session_id) is None:
        return False
    with claim_session(session_id, host_id()):
        store = ResultStore(session_id)
        store.save_state(replace(store.state(), open_turn=None, stopped=True))
    return True


def saved_holds() -> dict[str, Hold]:
    """Every `saved_hold`, by session id. The caller leaves out the sessions that have a host."""
    return {each: hold for each in sessions_with_open_turns() if (hold := saved_hold(each))}
