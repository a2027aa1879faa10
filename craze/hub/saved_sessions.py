"""`sessions.saved`: the sessions of the index that no host serves."""

import os
from collections.abc import Callable, Sequence

from craze.agents.providers import all_providers
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.index import read_index
from craze.store.index_rules import IndexRow
from craze.store.index_selection import saved_sessions
from craze.store.registry import HostEntry
from craze.system.terminal_text import clean_title
from protocol.codec import encode
from protocol.control.hub import PATH_CHARS, SAVED_ID_BYTES, ListSaved, Saved, SavedSession
from protocol.text import MIB, size
from protocol.times import format_time, parse_time

_UNKNOWN_TIME = "0001-01-01T00:00:00Z"
_ROOM = MIB - 64


def list_saved(
    call: ListSaved, live: Sequence[HostEntry], complain: Callable[[str], None]
) -> Saved:
    """An index that cannot be read lists nothing, and `complain` is told why."""
    try:
        return choose_saved(loadable_rows(read_index()), live, call)
    except Failure as failure:
        complain(str(failure))
        return Saved((), more=False)


def loadable_rows(rows: Sequence[IndexRow]) -> list[IndexRow]:
    """The newest row of each session, if a reopen could take it."""
    return [
        row
        for row in saved_sessions(rows, known_providers())
        if max(size(row.id), size(row.session_id)) <= SAVED_ID_BYTES and size(row.cwd) <= PATH_CHARS
    ]


def known_providers() -> set[str]:
    return {provider.id for provider in all_providers(load_config())}


def choose_saved(rows: Sequence[IndexRow], live: Sequence[HostEntry], call: ListSaved) -> Saved:
    staying = [entry for entry in live if not entry.stopping]
    running_ids = {entry.craze_session_id for entry in staying}
    running_keys = {(entry.provider, entry.provider_session_id) for entry in staying}
    workspace = call.workspace and os.path.normpath(call.workspace)
    wanted = [
        row
        for row in sorted(rows, key=lambda row: (-row.updated, row.id))
        if row.id not in running_ids
        and row.key not in running_keys
        and workspace in ("", row.cwd)
        and (call.sub_agents or row.unattended is None)
    ]
    listed, room = [], _ROOM
    for session in map(_saved_session, wanted[: call.limit]):
        if (room := room - len(encode(session)) - 1) >= 0:
            listed.append(session)
    return Saved(tuple(listed), more=len(listed) < len(wanted))


def utc(time: str) -> str:
    """The index is a file that people edit, and a time there may be in any zone."""
    try:
        return format_time(parse_time(time))
    except (ValueError, OverflowError):
        return _UNKNOWN_TIME


def _saved_session(row: IndexRow) -> SavedSession:
    return SavedSession(
        id=row.id,
        craze_session_id=row.craze_id,
        provider=row.provider,
        provider_session_id=row.session_id,
        workspace=row.cwd,
        title=clean_title(row.title),
        created_at=utc(row.created_at),
        updated_at=utc(row.updated_at),
        sub_agent=row.unattended is not None,
    )
