"""Finds the session that an id names, whether it is running or saved."""

from craze.client.find import NoSession, checked_id, find_running, no_local_session
from craze.store.index import rows_mentioning, saved_row
from craze.store.index_rules import IndexRow
from craze.store.index_selection import NoSavedSession, row_to_load
from craze.store.registry import HostEntry
from protocol.frozen import frozen


@frozen
class FoundSession:
    """A session with its running `host`, its saved `row`, or both."""

    session_id: str
    workspace: str
    provider: str
    host: HostEntry | None
    row: IndexRow | None


def find_session(wanted: str) -> FoundSession:
    """Look among the running sessions, and then in the index. Raises `Failure`.

    This needs no database, unlike `Fleet.find`, which also knows deleted sessions.
    """
    wanted = checked_id(wanted)
    try:
        host = find_running(wanted)
    except NoSession:
        try:
            saved = row_to_load([row for row in rows_mentioning(wanted) if row.craze_id], wanted)
        except NoSavedSession:
            raise no_local_session(wanted) from None
        return FoundSession(saved.craze_id, saved.cwd, saved.provider, None, saved)
    row = saved_row(host.craze_session_id)
    return FoundSession(host.craze_session_id, host.workspace, host.provider, host, row)
