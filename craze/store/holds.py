"""What holds back the sessions that have no host, as the lists show it. It blocks."""

import time
from contextlib import suppress
from dataclasses import replace

from craze.errors import Failure
from craze.store.claims import SessionHeld, claim_session
from craze.store.copies import copy_of
from craze.store.deferred import DeferredStore, LandSession
from craze.store.index import restore_rows, saved_row
from craze.store.index_rules import IndexRow, merged
from craze.store.turn_results import ResultsState, ResultStore, sessions_with_open_turns
from craze.system.ids import host_id
from craze.system.terminal_text import clean_title, row_text
from protocol.control.session_info import Hold
from protocol.times import format_time
from protocol.transcript.shell_context import strip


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


def ensure_row(session_id: str) -> bool:
    """Save the row of a session whose host was killed in its first turn before it had done so.

    Returns False if a host still runs that has yet to save it. Raises `Failure`.
    """
    if saved_row(session_id) or copy_of(session_id):  # Another machine wrote a copy's state.
        return True
    from craze.store.session_metadata import read_all_metadata  # Most lists never need SQLite.

    with suppress(SessionHeld), claim_session(session_id, host_id()):
        state, metadata = ResultStore(session_id).state(), read_all_metadata().get(session_id)
        if not (metadata and metadata.deleted_at) and (row := _unsaved_row(session_id, state)):
            restore_rows([row])
        return True
    return False


def _unsaved_row(session_id: str, state: ResultsState) -> IndexRow | None:
    if not ((turn := state.running) and (session := state.first_turn_session)):
        return None
    prompt = strip(state.open_turn.prompt.text) if state.open_turn else ""
    row = IndexRow(
        session_id=session.provider_session_id,
        provider=turn.provider,
        cwd=turn.directory,
        title=session.title or clean_title(row_text(prompt)),
        craze_id=session_id,
        updated_at=format_time(time.time()),
        launch=session.launch,
        worktree=session.launch.worktree or "",
        incarnation=turn.incarnation,
    )
    if session.is_title_pinned:
        return merged([], row, "user")
    return merged([], row, "agent" if session.title else "prompt")


def saved_holds() -> dict[str, Hold]:
    """Every `saved_hold`, by session id. The caller leaves out the sessions that have a host."""
    return {each: hold for each in sessions_with_open_turns() if (hold := saved_hold(each))}


def landing_holds() -> dict[str, Hold]:
    """The holds of the sessions whose `--land` has not worked, with or without a host."""
    return {
        task.session_id: Hold(
            "blocked" if task.has_failed else "waiting", f"it did not land: {task.error}"
        )
        for task in DeferredStore().tasks()
        if task.error and isinstance(task.action, LandSession)
    }


def listed_holds() -> dict[str, Hold]:
    """What the lists show for sessions that have no host. An open turn comes before a landing."""
    return landing_holds() | saved_holds()
