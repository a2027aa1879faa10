"""The saved sessions: those in the index that no host serves, as `sessions.saved` lists them."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from craze.agents.providers import all_providers
from craze.client.waiting import hostless_row
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.holds import ensure_row, listed_holds
from craze.store.index import read_index, rows_mentioning
from craze.store.index_rules import IndexRow
from craze.store.index_selection import saved_sessions
from craze.store.registry import HostEntry, live_hosts
from craze.system.terminal_text import clean_title
from protocol.codec import encode
from protocol.control.hub import (
    PATH_CHARS,
    SAVED_ID_BYTES,
    ListSaved,
    Roster,
    RosterRow,
    Saved,
    SavedSession,
)
from protocol.control.session_info import Hold
from protocol.text import MIB, size
from protocol.times import format_time, parse_time

_UNKNOWN_TIME = "0001-01-01T00:00:00Z"
_LIST_BYTES = MIB - 64  # The rest of the mebibyte is for the reply around the list.


def list_saved(call: ListSaved, live: Sequence[HostEntry], warn: Callable[[str], None]) -> Saved:
    """List the saved sessions. If the index cannot be read, list none and tell `warn` why."""
    try:
        return choose_saved(loadable_rows(read_index()), live, call, listed_holds())
    except Failure as failure:
        warn(str(failure))
        return Saved((), more=False)


def with_held(roster: Roster) -> Roster:
    """`roster`, and after its rows those of `held_rows`. Raises `Failure`."""
    listed = {row.session_id for row in roster.sessions}
    missing = (row for row in held_rows() if row.session_id not in listed)
    return replace(roster, sessions=(*roster.sessions, *missing))


def held_rows() -> list[RosterRow]:
    """The saved sessions that have work to do and no host. Raises `Failure`."""
    holds = listed_holds()
    for entry in live_hosts() if holds else ():
        holds.pop(entry.craze_session_id, None)
    for each in holds:
        with suppress(Failure):  # `craze recover` says why.
            ensure_row(each)
    rows = (
        row for each in holds for row in saved_sessions(rows_mentioning(each)) if row.id == each
    )
    tidy = (replace(r, title=clean_title(r.title), updated_at=as_utc(r.updated_at)) for r in rows)
    return [hostless_row(row, holds[row.id]) for row in tidy]


def loadable_rows(rows: Sequence[IndexRow]) -> list[IndexRow]:
    """The newest row of each session, if `session.reopen` could load it."""
    return [
        row
        for row in saved_sessions(rows, known_providers())
        if max(size(row.id), size(row.session_id)) <= SAVED_ID_BYTES and size(row.cwd) <= PATH_CHARS
    ]


def known_providers() -> set[str]:
    return {provider.id for provider in all_providers(load_config())}


def choose_saved(
    rows: Sequence[IndexRow],
    live: Sequence[HostEntry],
    call: ListSaved,
    holds: Mapping[str, Hold] | None = None,
) -> Saved:
    """Pick the rows that `call` asks for, newest first, as far as they fit in one reply."""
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
    listed, room = [], _LIST_BYTES
    for row in wanted[: call.limit]:
        session = as_saved_session(row, (holds or {}).get(row.id))
        if (room := room - len(encode(session)) - 1) >= 0:
            listed.append(session)
    return Saved(tuple(listed), more=len(listed) < len(wanted))


def as_utc(time: str) -> str:
    """Restate a time in UTC. People edit the index, so a time there may be in any zone."""
    try:
        return format_time(parse_time(time))
    except (ValueError, OverflowError):
        return _UNKNOWN_TIME


def as_saved_session(row: IndexRow, hold: Hold | None = None) -> SavedSession:
    """An index row as every list shows it, on this machine or through a hub."""
    return SavedSession(
        id=row.id,
        craze_session_id=row.craze_id,
        provider=row.provider,
        provider_session_id=row.session_id,
        workspace=row.cwd,
        title=clean_title(row.title),
        created_at=as_utc(row.created_at),
        updated_at=as_utc(row.updated_at),
        sub_agent=row.unattended is not None,
        hold=hold,
    )
