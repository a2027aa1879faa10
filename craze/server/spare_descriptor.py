"""One file descriptor, held back so that a host that has run out can tell its clients so."""

import os
from contextlib import suppress

import trio

from craze.system.files import os_error_text
from craze.system.sockets import Listener
from protocol import jsonrpc
from protocol.codec import DecodeError
from protocol.control import limits
from protocol.control.errors import Refusal
from protocol.lines import LineSplitter

_TELLING_SECONDS = 0.25


class SpareDescriptor:
    def __init__(self) -> None:
        self._descriptor: int | None = None

    def hold(self) -> None:
        if self._descriptor is None:
            with suppress(OSError):
                self._descriptor = os.open(os.devnull, os.O_RDONLY)

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    async def turn_away(self, listener: Listener, error: OSError) -> None:
        """Refuse the first request of the client that has waited longest, if one is waiting."""
        if not listener.has_waiting_client():
            return
        refusal = Refusal("busy", f"the host cannot take a client: {os_error_text(error)}")
        self.release()
        with (
            trio.move_on_after(_TELLING_SECONDS),
            suppress(OSError, trio.BrokenResourceError, DecodeError),
        ):
            async with await listener.accept() as stream:
                if isinstance(first := await _first_message(stream), jsonrpc.Request):
                    answer = jsonrpc.ErrorResponse(first.id, refusal.to_error())
                    await stream.send_all(jsonrpc.frame(answer))
        self.hold()


async def _first_message(stream: trio.SocketStream) -> jsonrpc.Message | None:
    splitter = LineSplitter(limits.INBOUND_LINE)
    async for data in stream:
        for line in splitter.feed(data):
            return jsonrpc.parse(line) if isinstance(line, bytes) else None
    return None
