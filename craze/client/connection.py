"""One connection to a host or the hub: typed calls out, replies and notifications in."""

import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import trio

from actors import Reply, open_tasks
from craze import __version__
from craze.client.transport import Dialer, Unreachable
from craze.errors import Failure
from protocol import jsonrpc
from protocol.codec import DecodeError, from_json
from protocol.control import limits
from protocol.control.calls import Call
from protocol.control.errors import Refusal
from protocol.control.hello import PROTOCOL, ClientName, Codecs, Hello, Resume, Welcome
from protocol.frozen import frozen
from protocol.lines import LineSplitter, LineTooLong

R = TypeVar("R")
_GREETING_NOISE_LINES = 16  # A login shell may print before the bridge starts.
_OPEN_REQUESTS = 16


class ConnectionLost(Unreachable):
    """The connection ended before the answer came, so the request may or may not have run."""


class HostBusy(Unreachable):
    """The host is running, but has no room for another connection just now."""


@frozen
class _Pending:
    call: Call[Any]
    reply: Reply[Any]
    on_result: Callable[[Any], None] | None


class Connection:
    """A JSON-RPC connection, made by `open_connection`. Several calls may be open at once.

    Callbacks run in the reading task, in wire order, and must not block. Nothing is buffered for
    them, so a client that falls behind leaves the backlog with the server.
    """

    def __init__(self, on_notification: Callable[[jsonrpc.Notification], None]) -> None:
        self._on_notification = on_notification
        self._ids = itertools.count(1)
        self._pending: dict[str, _Pending] = {}
        # Callers wait when this is full. A task of its own writes, so a cancelled call can
        # never leave half a line on the wire.
        self._to_send, self._to_write = trio.open_memory_channel[bytes](_OPEN_REQUESTS)
        self._ending = Reply[str]()
        self._noise_left = _GREETING_NOISE_LINES

    @property
    def is_open(self) -> bool:
        return not self._ending.answered

    async def closed(self) -> str:
        """Wait for the connection to end, and say why it did."""
        return await self._ending.wait()

    async def hello(self, kind: str, resume: Resume | None = None) -> Welcome:
        """Greet the server as a client of `kind`, and check that it speaks our protocol."""
        client = ClientName(kind, "craze", __version__)
        try:
            welcome = await self.call(Hello((PROTOCOL,), client, resume))
        except Refusal as refusal:
            if refusal.reason == "busy":
                raise HostBusy(str(refusal)) from None
            raise
        if welcome.protocol != PROTOCOL or welcome.codecs != Codecs():
            theirs = welcome.endpoint.craze_version
            raise Failure(f"craze {theirs} speaks a protocol that this craze does not")
        return welcome

    async def call(self, call: Call[R], on_result: Callable[[R], None] | None = None) -> R:
        """Send a call and return its result. Raises `Refusal` or `ConnectionLost`.

        `on_result` runs before any later line is read, so it sees the result in wire order.
        """
        request_id = str(next(self._ids))
        line = jsonrpc.frame(jsonrpc.Request(request_id, call.METHOD, call))
        if len(line) - 1 > limits.INBOUND_LINE:
            raise Refusal("text_too_long", f"a request is at most {limits.INBOUND_LINE >> 20} MiB")
        reply = Reply[R]()
        self._pending[request_id] = _Pending(call, reply, on_result)
        try:
            await self._to_send.send(line)
            return await reply.wait()
        except trio.BrokenResourceError:
            raise ConnectionLost(await self.closed()) from None
        finally:
            self._pending.pop(request_id, None)

    def _end(self, why: str) -> None:
        self._ending.send(why)
        self._to_write.close()
        for pending in self._pending.values():
            pending.reply.refuse(ConnectionLost(why))

    async def _write(self, stream: trio.abc.Stream) -> None:
        try:
            async for line in self._to_write:
                await stream.send_all(line)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            pass  # The reader ends the connection, once it has the replies that did arrive.

    async def _read(self, stream: trio.abc.Stream) -> None:
        splitter = LineSplitter(limits.OUTBOUND_LINE)
        try:
            while data := await stream.receive_some(256 * 1024):
                for line in splitter.feed(data):
                    self._on_line(line)
            self._end("the connection closed")
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            self._end("the connection broke")
        except DecodeError as error:
            self._end(f"the other end sent something unreadable: {error}")

    def _on_line(self, line: bytes | LineTooLong) -> None:
        if isinstance(line, LineTooLong):
            raise DecodeError("a line is too long")
        try:
            message = jsonrpc.parse(line)
        except DecodeError:
            self._noise_left -= 1
            if self._noise_left < 0:
                raise
            return
        self._noise_left = 0
        if isinstance(message, jsonrpc.Notification):
            self._on_notification(message)
        elif not isinstance(message, jsonrpc.Request):
            self._resolve(message)

    def _resolve(self, message: jsonrpc.Response | jsonrpc.ErrorResponse) -> None:
        if (pending := self._pending.get(str(message.id))) is None:
            return
        if isinstance(message, jsonrpc.ErrorResponse):
            pending.reply.refuse(Refusal.from_error(message.error))
            return
        result = from_json(pending.call.result_type(), message.result)
        if pending.on_result:
            pending.on_result(result)
        pending.reply.send(result)


@asynccontextmanager
async def open_connection(
    dialer: Dialer, on_notification: Callable[[jsonrpc.Notification], None] = lambda _: None
) -> AsyncIterator[Connection]:
    """Dial, or raise `Unreachable`. The caller says `hello`."""
    connection = Connection(on_notification)
    async with dialer() as stream, open_tasks() as tasks:
        tasks.start_soon(connection._read, stream)
        tasks.start_soon(connection._write, stream)
        try:
            yield connection
        finally:
            connection._end("the connection closed")
