"""Making sure that a saved session has a host. However many callers race, it gets one.

Each caller spawns a host, and only one of those gets the session's claim. The others report who
holds it, and their callers wait for that holder and join it.
"""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Literal, TypeAlias, TypeVar

import trio

from craze.client.find import host_of
from craze.client.session import open_session
from craze.client.spawn import SpawnedHost, ask_to_stop, spawn_host
from craze.client.transport import socket_dialer
from craze.errors import Failure
from craze.store.claims import SessionHeld, is_signed_by
from craze.store.index_rules import IndexRow
from craze.store.registry import HostEntry, is_host_alive, live_host, live_hosts
from craze.system import ids
from craze.system.processes import is_running
from protocol.control.launch import LaunchSpec
from protocol.control.spawn import HostRequest
from protocol.errors import ExpectedError
from protocol.frozen import frozen

T = TypeVar("T")
_HolderState: TypeAlias = Literal[
    "serving", "gone", "failed", "starting", "leaving", "silent", "hidden", "elsewhere"
]
# For each state of a claim's holder: how long it is waited for, and what the error then adds.
_WAIT_LIMITS: dict[_HolderState, tuple[float, str]] = {
    "failed": (2, ""),  # Its spawner gets that long to learn why. A fresh start may then work.
    "starting": (60, " — it has not finished starting"),
    "leaving": (60, " — it has not finished stopping"),
    "silent": (15, " — its control socket does not answer"),
    "hidden": (3, " — it serves no control socket"),
    "elsewhere": (3, " — it serves another session"),
}
_ROUNDS = 8
_POLL_SECONDS = 0.05
_PROBE_SECONDS = 15


class HolderUnreachable(Failure):
    """Another craze has the session, and cannot be attached to."""


@frozen
class EnsuredHost:
    host_id: str
    socket: str
    craze_session_id: str
    spawned: SpawnedHost | None
    """None if the host was running already, or if another caller's host got the claim."""


async def ensure_host(
    row: IndexRow,
    *,
    env: Mapping[str, str],
    spec: LaunchSpec | None = None,
    reparent: bool = False,
) -> EnsuredHost:
    """Find the session's host, or spawn one that loads it with `spec` over its saved settings.

    Raises `HolderUnreachable`, `HostRefused` or `HostFailed`. The agent may still be loading.
    Cancelling this leaves the host up, since another caller may be following it.
    """

    async def load() -> EnsuredHost:
        request = HostRequest(host_id=ids.host_id(), load=row.id, spec=spec or LaunchSpec())
        host = spawn_host(request, env=env, reparent=reparent)
        line = await host.ready(keep_if_cancelled=True)
        return EnsuredHost(line.host_id, line.socket, line.craze_session_id, host)

    found = await join_or_load(row, load)
    if isinstance(found, HostEntry):
        return EnsuredHost(found.host_id, found.socket, found.craze_session_id, None)
    return found


async def join_or_load(
    row: IndexRow, load: Callable[[], Awaitable[T]], *, look_first: bool = True
) -> HostEntry | T:
    """The entry of the host that serves `row`, or else what `load` returns.

    `load` raises `SessionHeld` when it loses the claim. A caller whose own host is already loading
    `row` must not `look_first`, or it would take that host for another's.
    """
    entry = host_of(live_hosts(), row) if look_first else None
    held = SessionHeld(entry.craze_session_id, entry.pid, entry.host_id) if entry else None
    for _ in range(_ROUNDS):
        if held and (entry := await wait_for_holder(held)):
            return entry
        try:
            return await load()
        except SessionHeld as error:
            held = error
        await trio.sleep(_POLL_SECONDS)
    raise HolderUnreachable(str(held))


async def wait_for_holder(held: SessionHeld) -> HostEntry | None:
    """The holder's entry once it serves the session, or None once the claim is worth a new try."""
    before, since = None, trio.current_time()
    while True:
        state, entry = await _holder_state(held)
        if state in ("serving", "gone"):
            return entry
        if state != before and before != "leaving":
            before, since = state, trio.current_time()
        seconds, why = _WAIT_LIMITS[before or state]
        if trio.current_time() - since > seconds:
            if state != "failed":
                raise HolderUnreachable(f"{held}{why}")
            # A client keeps this failed host from leaving, so it is told to stop.
            if not (entry and await ask_to_stop(entry.socket, _PROBE_SECONDS)):
                return entry  # Whoever attaches is told why it failed.
            before, since = "leaving", trio.current_time()
        await trio.sleep(_POLL_SECONDS)


async def _holder_state(held: SessionHeld) -> tuple[_HolderState, HostEntry | None]:
    if not held.pid:  # The holder has taken the claim, and not yet written its pid there.
        return "gone", None
    if (entry := live_host(held.host_id)) is None:
        with suppress(OSError):
            if is_host_alive(held.host_id):
                return "starting", None
        # A host's process can outlive its claim, as when it is still tightening descendants.
        holds_on = is_running(held.pid) and is_signed_by(held.session_id, held.host_id)
        return ("hidden" if holds_on else "gone"), None
    if entry.stopping:
        return "leaving", entry
    if entry.craze_session_id != held.session_id:
        return ("elsewhere" if entry.craze_session_id else "starting"), entry
    return (await _ask_host(entry) if entry.socket else "hidden"), entry


async def _ask_host(entry: HostEntry) -> _HolderState:
    """Ask the host itself how it is, because its registry entry can lag."""

    with trio.move_on_after(_PROBE_SECONDS), suppress(ExpectedError):
        async with open_session(socket_dialer(entry.socket), "cli", redial_pauses=()) as session:
            if session.row.activity == "closing":
                return "leaving"
            return "failed" if session.row.start_failed else "serving"
    return "silent"
