"""Reaching a host through its hub, for a client that cannot dial the host's own socket."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import trio

from craze import __version__
from craze.client.connection import ConnectionLost
from craze.client.hub import GREETING_SECONDS
from craze.client.transport import Dialer, Unreachable
from protocol import jsonrpc
from protocol.codec import DecodeError
from protocol.control import limits
from protocol.control.errors import Refusal
from protocol.control.hello import PROTOCOL, ClientName, Hello
from protocol.control.hub import Connect
from protocol.lines import LineSplitter

REDIAL_SECONDS = 20
_REDIAL_PAUSE = 1


class SessionNotThere(Unreachable):
    """The hub was reached, and has no such session."""


def spliced_dialer(hub: Dialer, session_id: str) -> Dialer:
    """A link that has worked once is worth waiting for, so later dials keep trying for a while."""
    patience = 0

    @asynccontextmanager
    async def connect() -> AsyncIterator[trio.abc.Stream]:
        nonlocal patience
        give_up = trio.current_time() + patience
        async with AsyncExitStack() as stack:
            while True:
                try:
                    stream = await stack.enter_async_context(_splice(hub, session_id))
                    break
                except Unreachable as error:
                    if isinstance(error, SessionNotThere) or trio.current_time() >= give_up:
                        raise
                await trio.sleep(_REDIAL_PAUSE)
            patience = REDIAL_SECONDS
            yield stream

    return connect


@asynccontextmanager
async def _splice(hub: Dialer, session_id: str) -> AsyncIterator[trio.abc.Stream]:
    hello = Hello((PROTOCOL,), ClientName("cli", "craze", __version__))
    lines = [
        jsonrpc.frame(jsonrpc.Request(call.METHOD, call.METHOD, call))
        for call in (hello, Connect(session_id))
    ]
    async with hub() as stream:
        with trio.move_on_after(GREETING_SECONDS) as patience:
            try:
                await stream.send_all(b"".join(lines))
                await _await_splice(stream)
            except trio.BrokenResourceError:
                raise ConnectionLost("the connection broke") from None
        if patience.cancelled_caught:
            raise Unreachable(f"no answer in {GREETING_SECONDS} s")
        yield stream


async def _await_splice(stream: trio.abc.Stream) -> None:
    """A host says nothing before it is greeted, so none of its bytes are read here."""
    splitter = LineSplitter(limits.OUTBOUND_LINE)
    async for data in stream:
        for line in splitter.feed(data):
            with suppress(DecodeError):  # A login shell may print before the bridge starts.
                match jsonrpc.parse(line if isinstance(line, bytes) else b""):
                    case jsonrpc.Response(id=Connect.METHOD):
                        return
                    case jsonrpc.ErrorResponse(error=error):
                        gone = Refusal.from_error(error).code == "unknown_session"
                        raise (SessionNotThere if gone else Unreachable)(error.message)
    raise ConnectionLost("the connection closed")
