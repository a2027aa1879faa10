"""The connection actor: it reads one client's requests, and writes its replies and events.

Its mailbox is the socket. It ends when the client has gone, or when no more requests can come and
it has written all the replies and events that it owes.
"""

from contextlib import suppress

import trio

from actors import ActorGone, Started, move_on_when, open_tasks
from craze.host.command_dispatcher import Leave
from craze.host.requests import ConnectionRefs, Requests
from craze.server.write_queue import WriteQueue
from craze.session.authority import ConnectionCaller
from craze.system.sockets import wait_for_hangup
from protocol.control import limits
from protocol.lines import LineSplitter

LAST_READ_SECONDS = 5


async def run_connection(
    started: Started[None], refs: ConnectionRefs, stream: trio.abc.Stream
) -> None:
    started(None)
    write_queue, all_read = WriteQueue(), trio.Event()
    # The connection waits for its `replies` tasks, and cancels its `background` tasks as it ends.
    async with stream, open_tasks() as background:
        connection = background.cancel_scope
        background.start_soon(_write, write_queue, stream, all_read, connection)
        async with trio.open_nursery() as replies:
            requests = Requests(refs, ConnectionCaller(stream), write_queue, replies, background)
            try:
                async with move_on_when(refs.session_closed.wait):
                    await _read(stream, requests)
                all_read.set()
            finally:
                await _leave(refs, requests, connection)
            background.start_soon(_end_on_hangup, stream, connection)
        await write_queue.flush()


async def _read(stream: trio.abc.Stream, requests: Requests) -> None:
    """Handle each line until the client stops writing."""
    splitter = LineSplitter(limits.INBOUND_LINE)
    with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
        async for data in stream:
            for line in splitter.feed(data):
                await requests.handle(line)
        for line in splitter.feed(b""):
            await requests.handle(line)


async def _write(
    write_queue: WriteQueue,
    stream: trio.abc.Stream,
    all_read: trio.Event,
    connection: trio.CancelScope,
) -> None:
    """Write until the client is gone or stalled, and then end the connection."""
    await write_queue.write_to(stream)
    # A write can fail while the client's last requests are still unread, and those must run.
    with trio.move_on_after(LAST_READ_SECONDS):
        async with move_on_when(all_read.wait):
            await write_queue.discard()
    connection.cancel()


async def _end_on_hangup(stream: trio.abc.Stream, connection: trio.CancelScope) -> None:
    """A client that has stopped writing may still be reading, so only a full hangup ends it."""
    await wait_for_hangup(stream)
    connection.cancel()


async def _leave(refs: ConnectionRefs, requests: Requests, connection: trio.CancelScope) -> None:
    """Tell the host and the dispatcher that this client will send nothing more."""
    if requests.attachment:
        requests.attachment.stop_counting()
    if requests.greeting:
        with trio.move_on_after(1, shield=True), suppress(ActorGone):
            await refs.dispatcher.tell(Leave(requests.greeting.token, connection))
