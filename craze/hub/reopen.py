"""`session.reopen`: finding the host of a saved session, or spawning one that loads it."""

import math
import os
from functools import partial

import trio

from craze.client.find import host_of
from craze.client.reopen import HolderUnreachable, join_or_load
from craze.client.roster.saved import loadable_rows
from craze.client.spawn import HostRefused, SpawnedHost
from craze.errors import Failure
from craze.hub.first_prompt import await_start_and_prompt, started_row
from craze.hub.hosts import Hosts, known_hosts
from craze.store.index import rows_mentioning
from craze.store.index_rules import IndexRow
from craze.store.index_selection import missing_directory_text
from craze.store.registry import HostEntry
from craze.system import ids
from craze.system.terminal_text import row_text
from protocol.control.environment import Environment
from protocol.control.errors import Refusal
from protocol.control.hub import Reopened
from protocol.control.spawn import HostRequest
from protocol.errors import ExpectedError

REOPEN_SECONDS = 180
_TRIES = 3


async def reopen(hosts: Hosts, wanted: str, caller_env: Environment | None) -> Reopened:
    """Give a saved session a host, and wait for its agent. Raises `Refusal`.

    A host that is still loading at the deadline carries on, and a repeat of the call joins it.
    """
    with trio.move_on_after(REOPEN_SECONDS):
        for _ in range(_TRIES):
            if reopened := await _try_once(hosts, _row_named(wanted), caller_env):
                return reopened
    raise Refusal("busy", "no host could be had for that session in time; try again")


async def _try_once(hosts: Hosts, row: IndexRow, caller_env: Environment | None) -> Reopened | None:
    """Join or spawn a host. Returns None if it left before it had answered."""
    found = await _join_or_spawn(hosts, row, caller_env)
    spawned = None if isinstance(found, HostEntry) else found
    try:
        entry = found if isinstance(found, HostEntry) else hosts.find(found.request.host_id)
        if entry:
            await await_start_and_prompt(hosts, entry, math.inf)
            return Reopened(await started_row(hosts, entry), joined=spawned is None)
    except ExpectedError as error:
        if spawned:
            await spawned.end()
        if isinstance(error, Refusal) and error.reason == "start_failed":
            raise
    return None


async def _join_or_spawn(
    hosts: Hosts, row: IndexRow, caller_env: Environment | None
) -> HostEntry | SpawnedHost:
    holder = host_of(known_hosts(hosts, strict=True), row)
    try:
        return await join_or_load(row, partial(_load, hosts, row, caller_env))
    except HolderUnreachable as error:
        if holder and holder.stopping:
            held = f"that session is held by host {holder.host_id} (pid {holder.pid})"
            raise Refusal("busy", f"{held}, which has not finished stopping; try again") from None
        raise Refusal("busy", str(error)) from None
    except HostRefused as error:
        raise Refusal("not_resumable", str(error)) from None
    except Failure as error:
        raise Refusal("spawn_failed", str(error)) from None


async def _load(hosts: Hosts, row: IndexRow, caller_env: Environment | None) -> SpawnedHost:
    if not os.path.isdir(row.cwd):  # noqa: ASYNC240, PTH112 - one `stat`, which must not raise
        raise HostRefused(missing_directory_text(row.cwd, row.id))
    spec = row.background_launch
    request = HostRequest(host_id=ids.host_id(), load=row.id, spec=spec)
    host = hosts.spawn(request, await hosts.environment(caller_env))
    await host.ready()
    return host


def _row_named(wanted: str) -> IndexRow:
    try:
        rows = rows_mentioning(wanted)
    except Failure as failure:
        raise Refusal("not_resumable", str(failure)) from None
    named = next((row.id for row in rows if wanted in (row.id, ":".join(row.key))), None)
    if named is None:
        raise Refusal("unknown_session", f"no saved session {row_text(wanted)}")
    if row := next((row for row in loadable_rows(rows) if row.id == named), None):
        return row
    raise Refusal("not_resumable", "this craze cannot load that session, by its row in the index")
