"""Finding a running session by its id or its directory, from the registry alone."""

import os
from collections.abc import Sequence

from craze.errors import Failure, UsageError
from craze.store.index_rules import IndexRow
from craze.store.registry import HostEntry, live_hosts
from craze.system.ids import best_matches, is_session_id
from craze.system.terminal_text import row_text


class NoSession(Failure):
    """No running session has that id."""


class AmbiguousId(UsageError):
    """An id matches several running sessions equally well."""


def checked_id(text: str, name: str = "the session id") -> str:
    """`text` if it could be an id. Anything else may be a pasted secret, and is not repeated."""
    if not is_session_id(text):
        raise UsageError(f"{name} must be 1 to 128 letters, digits, '.', '_' or '-'")
    return text


def matching(entries: Sequence[HostEntry], wanted: str) -> list[HostEntry]:
    found = best_matches(
        entries,
        wanted,
        lambda entry: wanted in (entry.craze_session_id, entry.provider_session_id, entry.host_id),
        ending=lambda entry: entry.craze_session_id,
        beginnings=(lambda entry: entry.craze_session_id, lambda entry: entry.host_id),
    )
    return _one_host_each(found)


def resolve(entries: Sequence[HostEntry], wanted: str) -> HostEntry:
    """The one session that `wanted` names. Raises `NoSession` or `AmbiguousId`."""
    found, shown = matching(entries, wanted), row_text(wanted)
    if not found:
        raise NoSession(f"no session {shown}")
    if len(found) > 1:
        listed = ", ".join(map(described, found))
        raise AmbiguousId(f"{len(found)} sessions match {shown}: {listed}")
    return found[0]


def find_running(wanted: str) -> HostEntry:
    """`resolve`, among the hosts that are running now."""
    return resolve(live_hosts(), wanted)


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


def _one_host_each(entries: Sequence[HostEntry]) -> list[HostEntry]:
    """While one host hands a session over to the next, the one that stays counts."""
    hosts: dict[str, HostEntry] = {}
    for entry in sorted(entries, key=lambda entry: entry.stopping):
        hosts.setdefault(id_of(entry), entry)
    return list(hosts.values())
