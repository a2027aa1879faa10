"""Finding the session that an id names, whether it is running or saved."""

from craze.client.find import NoSession, checked_id, find_running
from craze.client.local_place import no_such_session
from craze.store.index import read_index
from craze.store.index_rules import IndexRow
from craze.store.index_selection import NoSavedSession, row_to_load, saved_sessions
from craze.store.registry import HostEntry
from protocol.frozen import frozen


@frozen
class Subject:
    """At least one of `host` and `row` is there."""

    session_id: str
    workspace: str
    provider: str
    host: HostEntry | None
    row: IndexRow | None


def find_subject(wanted: str) -> Subject:
    """Raises `Failure`."""
    wanted = checked_id(wanted)
    rows = [row for row in read_index() if row.craze_id]
    try:
        host = find_running(wanted)
    except NoSession:
        try:
            saved = row_to_load(rows, wanted)
        except NoSavedSession:
            raise no_such_session(wanted) from None
        return Subject(saved.craze_id, saved.cwd, saved.provider, None, saved)
    row = next((each for each in saved_sessions(rows) if each.id == host.craze_session_id), None)
    return Subject(host.craze_session_id, host.workspace, host.provider, host, row)
