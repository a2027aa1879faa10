"""`session.connect`: dialling a session's host, and then copying bytes both ways."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import trio

from actors import StopRequest, open_tasks
from craze.client.transport import Unreachable
from craze.client.waiting import NotStarted, hold_of_row
from craze.errors import Failure
from craze.hub.hosts import Hosts, known_hosts
from craze.server.write_queue import STALL_SECONDS
from craze.store.registry import HostEntry
from craze.system.sockets import wait_for_hangup
from craze.system.terminal_text import row_text
from protocol.control.errors import Refusal
from protocol.text import KIB

_BUFFER = 64 * KIB
_LAST_LINES_SECONDS = 0.5
_ENDED = (trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError)


def host_named(live: Sequence[HostEntry], wanted: str) -> HostEntry:
    """The host with this whole id. While a session changes hosts, it is the one that stays."""
    named = [e for e in live if wanted in (e.craze_session_id, e.provider_session_id, e.host_id)]
    named = [entry for entry in named if not entry.stopping] or named
    if not named:
        raise Refusal("unknown_session", f"no session {row_text(wanted)}")
    if len(named) > 1:
        raise Refusal("ambiguous_session", f"{len(named)} sessions have that id; use a host id")
    return named[0]


@asynccontextmanager
async def dial_host(hosts: Hosts, wanted: str) -> AsyncIterator[trio.abc.Stream]:
    """Connect to a session's host, or raise `Refusal`. A Unix socket's dial never waits."""
    live = known_hosts(hosts)
    if all(wanted not in (entry.craze_session_id, entry.host_id) for entry in live):
        with suppress(Failure):
            for row in hosts.waiting():
                if wanted in (row.session_id, row.host_id) and (hold := hold_of_row(row)):
                    raise Refusal("host_unreachable", str(NotStarted(row.session_id, hold)))
    entry = host_named(live, wanted)
    async with AsyncExitStack() as stack:
        try:
            stream = await stack.enter_async_context(hosts.dialer(entry)())
        except Unreachable as error:
            message = f"session {entry.craze_session_id} is unreachable: {error}"
            raise Refusal("host_unreachable", message) from None
        yield stream


async def splice(
    client: trio.abc.Stream, host: trio.abc.Stream, read_ahead: bytes, stop: StopRequest
) -> None:
    """Copy until the host closes or the client has gone. The host gets `read_ahead` first.

    When the hub stops, the host has a moment more to get its last lines through.
    """

    async def copy_to_host() -> None:
        # A host that is closing may stop reading, and its last lines must still get through.
        with suppress(*_ENDED), sending:
            await _copy(client, host, read_ahead)
        with suppress(*_ENDED):
            await _half_close(host)
        await wait_for_hangup(client)
        tasks.cancel_scope.cancel()

    async def wind_down_at_stop() -> None:
        await stop.wait()
        sending.cancel()
        tasks.cancel_scope.relative_deadline = _LAST_LINES_SECONDS

    sending = trio.CancelScope()
    async with open_tasks() as tasks:
        tasks.start_soon(copy_to_host)
        tasks.start_soon(wind_down_at_stop)
        with suppress(*_ENDED):
            await _copy(host, client)


async def _copy(source: trio.abc.Stream, sink: trio.abc.Stream, first: bytes = b"") -> None:
    data: bytes | bytearray = first or await source.receive_some(_BUFFER)
    while data:
        with trio.fail_after(STALL_SECONDS):
            await sink.send_all(data)
        data = await source.receive_some(_BUFFER)


async def _half_close(stream: trio.abc.Stream) -> None:
    if isinstance(stream, trio.abc.HalfCloseableStream):
        await stream.send_eof()
