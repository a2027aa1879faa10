"""The actor behind one connection. It answers one line at a time, or becomes a splice."""

import io
from contextlib import AsyncExitStack, suppress

import trio

from actors import Started, open_tasks
from craze.hub.callers import on_behalf_of
from craze.hub.context import HubContext
from craze.hub.creates import closing
from craze.hub.requests import answer, greet, refuse_repeated_members
from craze.hub.splice import dial_host, splice
from craze.hub.subscription import RosterSubscription, flushed
from craze.server.write_queue import WriteQueue, reply_line
from craze.session.caller import ConnectionCaller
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
from protocol.lines import LineSplitter, LineTooLong

HELLO_SECONDS = 5
LAST_READ_SECONDS = 5


async def run_connection(started: Started[None], hub: HubContext, stream: trio.abc.Stream) -> None:
    hub.clients.publish(hub.clients.value + 1)
    try:
        started(None)
        async with stream, AsyncExitStack() as dialled:
            conversation = _Conversation(hub, stream, dialled)
            if host := await conversation.run():
                ahead = conversation.introduction + conversation.unread.read()
                await splice(stream, host, ahead, hub.stop)
    finally:
        hub.clients.publish(hub.clients.value - 1)


class _Conversation:
    def __init__(self, hub: HubContext, stream: trio.abc.Stream, dialled: AsyncExitStack) -> None:
        self._hub, self._stream, self._dialled = hub, stream, dialled
        self._splitter, self._outbox = LineSplitter(limits.INBOUND_LINE), WriteQueue()
        self._subscription = RosterSubscription(hub, self._outbox)
        self._hello_due = trio.current_time() + HELLO_SECONDS
        self._since_hello: int | None = None
        self._host: trio.abc.Stream | None = None
        self._peer = ConnectionCaller(stream)
        self._is_deaf = trio.Event()
        """The client takes no more replies."""
        self.introduction = b""
        """Tells the host which session the client acts for, since its own peer is the hub."""
        self.unread = io.BytesIO()
        """What has been received past the line in hand. After a connect, it is the host's."""

    async def run(self) -> trio.abc.Stream | None:
        """Until the connection is over, or is to be spliced to the stream that is returned."""
        async with open_tasks() as self._tasks:
            self._tasks.start_soon(self._write)
            while self._host is None and (line := await self._next_line()):
                await self._take(line)
                if not await flushed(self._outbox):
                    return None
            if self._hub.stop.made:
                self._subscription.reset("hub_closing")
                await flushed(self._outbox)
            return self._host
        return None

    async def _write(self) -> None:
        """A write can fail while the client's last requests are still unread, and those run."""
        await self._outbox.write_to(self._stream)
        self._is_deaf.set()
        await self._outbox.discard()

    async def _next_line(self) -> bytes | LineTooLong | None:
        # The splitter gets one line at a time, so that the rest stays as it came.
        while (piece := self.unread.readline()) or await self._receive():
            if piece and (lines := self._splitter.feed(piece)):
                return lines[0]
        return None if self._hub.stop.made else next(iter(self._splitter.feed(b"")), None)

    async def _receive(self) -> bool:
        async def cancel_at_stop() -> None:
            await self._hub.stop.wait()
            waiting.cancel_scope.cancel()

        async def cancel_once_deaf() -> None:
            await self._is_deaf.wait()
            await trio.sleep(LAST_READ_SECONDS)
            waiting.cancel_scope.cancel()

        async with open_tasks() as waiting:
            waiting.start_soon(cancel_at_stop)
            waiting.start_soon(cancel_once_deaf)
            if self._since_hello is None:
                waiting.cancel_scope.deadline = self._hello_due
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                self.unread = io.BytesIO(data := await self._stream.receive_some())
                return bool(data)
        return False

    async def _take(self, line: bytes | LineTooLong) -> None:
        if self._since_hello is not None:
            self._since_hello += 1
        request = read_envelope(line)
        if isinstance(request, jsonrpc.ErrorResponse):
            return self._outbox.put_now(jsonrpc.frame(request))
        try:
            call = read_call(request, HUB_METHODS, greeted=self._since_hello is not None)
            if isinstance(call, ListSaved | Reopen) and isinstance(line, bytes):
                refuse_repeated_members(line)
            outcome = await self._answer(call)
        except Refusal as refusal:
            outcome = refusal
        self._outbox.put_now(reply_line(request.id, outcome))
        if isinstance(outcome, Subscribed):
            self._tasks.start_soon(self._stream_roster, outcome.subscription)

    async def _answer(self, call: HubCall) -> object:
        if self._hub.stop.made:
            raise closing()
        match call:
            case Hello() if self._since_hello is not None:
                raise Refusal("bad_request", "this connection has already said hello")
            case Hello():
                welcome, self._since_hello = greet(self._hub, call), 0
                return welcome
            case Connect() if self._since_hello != 1:
                message = "session.connect takes the whole connection, so it must follow hello"
                raise Refusal("connect_not_first", message)
            case Connect(session_id):
                self.introduction = self._peer.introduction()
                dialling = dial_host(self._hub.hosts, session_id)
                self._host = await self._dialled.enter_async_context(dialling)
                return Empty()
            case Create() | Reopen() if caller := self._peer.session_id():
                return await answer(self._hub, self._subscription, on_behalf_of(caller, call))
            case _:
                return await answer(self._hub, self._subscription, call)

    async def _stream_roster(self, name: str) -> None:
        if not await self._subscription.stream(name):
            self._tasks.cancel_scope.cancel()
