"""The actor behind one client connection. Its mailbox is the socket.

It ends when the client has gone, or when no more requests can come and all that it owes has
been written: replies, and the attachment's events.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from actors import ActorGone, Started, open_tasks
from craze.host.command_dispatcher import Leave
from craze.host.context import HostContext
from craze.host.requests import Requests
from craze.server.write_queue import WriteQueue
from craze.session.caller import ConnectionCaller
from craze.system.sockets import wait_for_hangup
from protocol.control import limits
from protocol.lines import LineSplitter

LAST_READ_SECONDS = 5


async def run_connection(
    started: Started[None], host: HostContext, stream: trio.abc.Stream
) -> None:
    started(None)
    outbox, all_read = WriteQueue(), trio.Event()
    async with stream, open_tasks() as extras:
        hang_up = extras.cancel_scope.cancel
        extras.start_soon(_and_then, lambda: _write(outbox, stream, all_read), hang_up)
        async with trio.open_nursery() as owed:
            requests = Requests(host, ConnectionCaller(stream), outbox, hang_up, owed, extras)
            try:
                await _read(host, stream, requests)
                all_read.set()
            finally:
                await _leave(host, requests, hang_up)
            extras.start_soon(_and_then, lambda: wait_for_hangup(stream), hang_up)
        await outbox.flush()


async def _read(host: HostContext, stream: trio.abc.Stream, requests: Requests) -> None:
    """Until the client stops writing, or the session has closed."""
    splitter = LineSplitter(limits.INBOUND_LINE)
    async with open_tasks() as tasks:
        tasks.start_soon(_and_then, host.session_closed.wait, tasks.cancel_scope.cancel)
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            async for data in stream:
                for line in splitter.feed(data):
                    await requests.take(line)
            for line in splitter.feed(b""):
                await requests.take(line)


async def _write(outbox: WriteQueue, stream: trio.abc.Stream, all_read: trio.Event) -> None:
    """A write can fail while the client's last requests are still unread, and those must run."""
    await outbox.write_to(stream)
    with trio.move_on_after(LAST_READ_SECONDS):
        async with open_tasks() as tasks:
            tasks.start_soon(outbox.discard)
            await all_read.wait()


async def _leave(host: HostContext, requests: Requests, hang_up: Callable[[], None]) -> None:
    if requests.attachment:
        requests.attachment.stop_counting()
    if requests.greeting:
        with trio.move_on_after(1, shield=True), suppress(ActorGone):
            await host.registrar.tell(Leave(requests.greeting.token, hang_up))


async def _and_then(wait: Callable[[], Awaitable[None]], then: Callable[[], None]) -> None:
    await wait()
    then()
