"""Finding a running session by its id, its directory or its name."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from craze.client.waiting import NotStarted, find_waiting
from craze.errors import Failure, UsageError
from craze.store.index import rows_mentioning
from craze.store.index_file import set_aside_notice
from craze.store.index_rules import IndexRow
from craze.store.index_selection import AmbiguousSession, row_to_load, saved_sessions
from craze.store.registry import HostEntry, live_hosts
from craze.system.ids import SHORT_ID_CHARS, best_matches, is_session_id, shown_id
from craze.system.terminal_text import clean_title, row_text

_IN_WORKTREE = re.compile(r"/worktrees/[^/]+-[0-9a-f]{8}/([^/]+)")


class NoSession(Failure):
    """No running session has that id."""


class AmbiguousId(UsageError):
    """An id matches several running sessions equally well."""


def checked_id(text: str, name: str = "the session id") -> str:
    """Return `text` if it could name a session. The error never quotes it: it may be a secret."""
    if not (is_session_id(text) or (text and text == clean_title(text))):
        raise UsageError(f"{name} must be an id, a session's title or the name of its worktree")
    return text


def checked_token(text: str, name: str) -> str:
    """Return `text` if it could be the id of an ask or a thread. Raises `UsageError`."""
    if not is_session_id(text):
        raise UsageError(f"{name} must be 1 to 128 letters, digits, '.', '_' or '-'")
    return text


def matching(entries: Sequence[HostEntry], wanted: str) -> list[HostEntry]:
    """The hosts whose ids match `wanted` best: whole, by their end or by their beginning."""
    found = best_matches(
        entries,
        wanted,
        lambda entry: wanted in (entry.craze_session_id, entry.provider_session_id, entry.host_id),
        ending=lambda entry: entry.craze_session_id,
        beginnings=(lambda entry: entry.craze_session_id, lambda entry: entry.host_id),
    )
    return _one_host_each(found)


def resolve(entries: Sequence[HostEntry], wanted: str) -> HostEntry:
    """The one session that has the id `wanted`. Raises `NoSession` or `AmbiguousId`."""
    found = matching(entries, wanted)
    if not found:
        raise NoSession(f"no session {shown_id(wanted)}")
    if len(found) > 1:
        listed = ", ".join(map(described, found))
        raise AmbiguousId(f"{len(found)} sessions match {row_text(wanted)}: {listed}")
    return found[0]


def find_running(wanted: str) -> HostEntry:
    """The running session with this id or name. Raises `NoSession` or `AmbiguousId`."""
    entries = live_hosts()
    if is_plain_id(entries, wanted):
        return resolve(entries, wanted)

    rows: list[IndexRow] = []
    with suppress(Failure):  # A host runs without the index, and can be reached without it.
        rows = rows_mentioning(wanted)
    return resolve_name(entries, rows, wanted)


def no_such_session(wanted: str) -> NoSession:
    """The error for an id that names neither a running session nor a saved one."""
    # Imported here, so that only this rare path loads sqlite3.
    from craze.store.session_metadata import deletion_advice

    if waiting := find_waiting(wanted):
        return NoSession(deletion_advice(waiting.id) or str(NotStarted(waiting.id, waiting.hold)))
    parts = filter(None, (f"no session {shown_id(wanted)}", set_aside_notice()))
    return NoSession(deletion_advice(wanted) or "; ".join(parts))


def no_local_session(wanted: str) -> NoSession:
    """The error for an unknown id, with a hint for a user who has other machines."""
    from craze.store.config import load_config

    error = no_such_session(wanted)
    return (
        NoSession(f"{error}; --machine NAME looks on another machine")
        if load_config().machines
        else error
    )


def is_plain_id(entries: Sequence[HostEntry], wanted: str) -> bool:
    """Whether `wanted` is so much of a running session's id that it is not tried as a name."""
    return len(wanted) >= SHORT_ID_CHARS and bool(matching(entries, wanted))


def resolve_name(entries: Sequence[HostEntry], rows: Sequence[IndexRow], wanted: str) -> HostEntry:
    """Like `resolve`, but `wanted` may be a name, which must be unique among `rows` too."""
    saved = {row.id: row for row in saved_sessions(rows)}
    unsaved = (entry for entry in entries if entry.craze_session_id not in saved)
    sessions = [*saved.values(), *map(as_row, _one_host_each(list(unsaved)))]
    if not any(row.is_called(wanted) for row in sessions):
        return resolve(entries, wanted)
    try:
        named = row_to_load(sessions, wanted)
    except AmbiguousSession as error:
        raise AmbiguousId(str(error).replace("saved sessions", "sessions", 1)) from None
    if entry := host_of(entries, named):
        return entry
    raise NoSession(f"no session {shown_id(wanted)}")


def worktree_name(workspace: str) -> str:
    """The name of the craze worktree that holds `workspace`, judged by the path alone."""
    return found[1] if (found := _IN_WORKTREE.search(workspace)) else ""


def running_sessions() -> list[HostEntry]:
    """One entry for each session, without hosts that are stopping or have not named theirs yet."""
    return _one_host_each([e for e in live_hosts() if e.craze_session_id and not e.stopping])


def in_workspace(entries: Sequence[HostEntry], workspace: str) -> list[HostEntry]:
    """The sessions that run in `workspace`, by whatever links it is reached."""
    here = os.path.realpath(workspace)
    return [each for each in entries if each.workspace and os.path.realpath(each.workspace) == here]


def host_of(entries: Sequence[HostEntry], row: IndexRow) -> HostEntry | None:
    """The host that serves a saved session."""
    if row.craze_id:
        found = [entry for entry in entries if entry.craze_session_id == row.craze_id]
    else:
        found = [each for each in entries if (each.provider, each.provider_session_id) == row.key]
    return next(iter(_one_host_each(found)), None)


def id_of(entry: HostEntry) -> str:
    return entry.craze_session_id or entry.host_id


def described(entry: HostEntry) -> str:
    """`<id> (<provider>, <workspace>)`, on one line."""
    return row_text(f"{id_of(entry)} ({entry.provider}, {entry.workspace})", 1000)


def as_row(entry: HostEntry) -> IndexRow:
    """An index row for a running session that has none yet, as before its first prompt."""
    return IndexRow(
        session_id=entry.provider_session_id,
        provider=entry.provider,
        cwd=entry.workspace,
        craze_id=id_of(entry),
        updated_at=entry.started_at,
        worktree=worktree_name(entry.workspace),
    )


def _one_host_each(entries: Sequence[HostEntry]) -> list[HostEntry]:
    """Keep one host for each session. If it is changing hosts, keep the one that stays."""
    hosts: dict[str, HostEntry] = {}
    for entry in sorted(entries, key=lambda entry: entry.stopping):
        hosts.setdefault(id_of(entry), entry)
    return list(hosts.values())
