"""The actor behind one client's connection.

It answers one request at a time. After a `session.connect` it reads no more of them, and becomes a
splice between the client and a host. Its mailbox is the socket itself: a client that sends faster
than it is answered waits in the kernel's buffer.
"""

import io
import math
from contextlib import AsyncExitStack, suppress

import trio

from actors import Started, move_on_when, open_tasks
from craze.hub.create_actor import hub_closing
from craze.hub.requests import HubContext, answer, greet, on_behalf_of, refuse_repeated_members
from craze.hub.splice import dial_host, splice
from craze.hub.subscription import RosterSubscription, flushed
from craze.server.write_queue import WriteQueue, reply_line
from craze.session.authority import ConnectionCaller
from protocol import jsonrpc
from protocol.control import limits
from protocol.control.calls import Empty
from protocol.control.errors import Refusal
from protocol.control.hello import Hello
from protocol.control.hub import (
    HUB_METHODS,
    Connect,
    Create,
    HubCall,
    ListSaved,
    Reopen,
    Subscribed,
)
from protocol.control.requests import read_call, read_envelope
from protocol.frozen import frozen
from protocol.lines import LineSplitter, LineTooLong

HELLO_SECONDS = 5
LAST_READ_SECONDS = 5
_DISCONNECTED = (trio.BrokenResourceError, trio.ClosedResourceError)


async def run_connection(started: Started[None], hub: HubContext, stream: trio.abc.Stream) -> None:
    started(None)
    async with stream, AsyncExitStack() as host_closer:
        server = _RequestServer(hub, stream, host_closer)
        if handover := await server.run():
            await splice(stream, handover.host, handover.first_bytes, hub.stop)


@frozen
class _Handover:
    """The outcome of a `session.connect`."""

    host: trio.abc.Stream
    first_bytes: bytes
    """What the host must get before anything more is read from the client."""


class _RequestServer:
    """Reads one client's requests, and answers each before it reads the next."""

    def __init__(
        self, hub: HubContext, stream: trio.abc.Stream, host_closer: AsyncExitStack
    ) -> None:
        self._hub, self._stream, self._host_closer = hub, stream, host_closer
        self._splitter, self._writes = LineSplitter(limits.INBOUND_LINE), WriteQueue()
        self._subscription = RosterSubscription(hub.roster, hub.hub_id, self._writes)
        self._caller = ConnectionCaller(stream)
        self._hello_due = trio.current_time() + HELLO_SECONDS
        self._lines_since_hello: int | None = None
        self._write_failed = trio.Event()
        self._unread = io.BytesIO()
        self._handover: _Handover | None = None

    async def run(self) -> _Handover | None:
        """Serve until the connection is over (None), or is to be spliced to a host."""
        async with open_tasks() as self._tasks:
            self._tasks.start_soon(self._write)
            while self._handover is None and (line := await self._next_line()):
                await self._handle_line(line)
                if not await flushed(self._writes):
                    return None
            if self._hub.stop.made:
                self._subscription.reset("hub_closing")
                await flushed(self._writes)
            return self._handover
        return None

    async def _write(self) -> None:
        """Write replies until that fails, and then drop them.

        A client may send its requests and hang up. Those that are still unread must run all the
        same.
        """
        await self._writes.write_to(self._stream)
        self._write_failed.set()
        await self._writes.discard()

    async def _next_line(self) -> bytes | LineTooLong | None:
        # The splitter gets one line at a time: after a connect, the rest is the host's, unchanged.
        while (piece := self._unread.readline()) or await self._receive():
            if piece and (lines := self._splitter.feed(piece)):
                return lines[0]
        return None if self._hub.stop.made else next(iter(self._splitter.feed(b"")), None)

    async def _receive(self) -> bool:
        """Read more bytes. Returns False if the client is gone, or is no longer waited for."""
        hello_due = self._hello_due if self._lines_since_hello is None else math.inf
        async with move_on_when(self._hub.stop.wait), move_on_when(self._give_up_on_client):
            with trio.move_on_at(hello_due), suppress(*_DISCONNECTED):
                data = await self._stream.receive_some()
                self._unread = io.BytesIO(data)
                return bool(data)
        return False

    async def _give_up_on_client(self) -> None:
        await self._write_failed.wait()
        await trio.sleep(LAST_READ_SECONDS)

    async def _handle_line(self, line: bytes | LineTooLong) -> None:
        if self._lines_since_hello is not None:
            self._lines_since_hello += 1
        request = read_envelope(line)
        if isinstance(request, jsonrpc.ErrorResponse):
            self._writes.put_now(jsonrpc.frame(request))
            return
        try:
            call = read_call(request, HUB_METHODS, greeted=self._lines_since_hello is not None)
            if isinstance(call, ListSaved | Reopen) and isinstance(line, bytes):
                refuse_repeated_members(line)
            outcome = await self._answer(call)
        except Refusal as refusal:
            outcome = refusal
        self._writes.put_now(reply_line(request.id, outcome))
        if isinstance(outcome, Subscribed):
            self._tasks.start_soon(self._stream_roster, outcome.subscription)

    async def _answer(self, call: HubCall) -> object:
        if self._hub.stop.made:
            raise hub_closing()
        match call:
            case Hello() if self._lines_since_hello is not None:
                raise Refusal("bad_request", "this connection has already said hello")
            case Hello():
                welcome, self._lines_since_hello = greet(self._hub, call), 0
                return welcome
            case Connect() if self._lines_since_hello != 1:
                message = "session.connect takes the whole connection, so it must follow hello"
                raise Refusal("connect_not_first", message)
            case Connect(session_id):
                # The host's peer will be the hub, so it is told which session the client acts for.
                introduction = self._caller.introduction()
                dial = dial_host(self._hub.hosts, session_id)
                host = await self._host_closer.enter_async_context(dial)
                self._handover = _Handover(host, introduction + self._unread.read())
                return Empty()
            case Create() | Reopen() if caller := self._caller.session_id():
                return await answer(self._hub, self._subscription, on_behalf_of(caller, call))
            case _:
                return await answer(self._hub, self._subscription, call)

    async def _stream_roster(self, name: str) -> None:
        if not await self._subscription.stream(name):
            self._tasks.cancel_scope.cancel()
