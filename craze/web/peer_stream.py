"""One browser's TCP stream, with the limits that hypercorn lacks.

hypercorn shields its writes, so a phone that has stopped reading would hold its connection, and
the server's stop, for ever. It also has one size limit, which must be large enough for a photo,
and a stranger should not get to send that much.
"""

from typing import cast

import trio
from starlette.types import Scope

from protocol.text import KIB

STALL_SECONDS = 30
STRANGER_BYTES = 64 * KIB
GREETING_BYTES = 2 * KIB
"""What a WebSocket may send before it is let in. Compressed, it can be a thousand times that."""
STATE_KEY = "peer"
_PIECE_BYTES = 64 * KIB


class PeerStream(trio.abc.Stream):
    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream = stream
        self.socket = stream.socket  # hypercorn reads the addresses from it.
        self._allowance: float = STRANGER_BYTES

    def allow(self, size: float) -> None:
        """Let the peer send this many more bytes, and cut it off if it sends more."""
        self._allowance = size

    def cut(self) -> None:
        """Close at once. A read or a write that is under way fails, shielded or not."""
        self.socket.close()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        if self._allowance <= STRANGER_BYTES:  # So little can slip in with a request.
            max_bytes = min(max_bytes or GREETING_BYTES, GREETING_BYTES)
        data = await self._stream.receive_some(max_bytes)
        self._allowance -= len(data)
        if self._allowance < 0:
            self.cut()
            raise trio.BrokenResourceError("a stranger sent too much")
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            with trio.move_on_after(STALL_SECONDS) as stall:
                await self._stream.send_all(memoryview(data)[start : start + _PIECE_BYTES])
            if stall.cancelled_caught:
                self.cut()
                raise trio.BrokenResourceError("the peer has stopped reading")

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()


def peer_of(scope: Scope) -> PeerStream:
    """The stream that a request came over."""
    return cast(PeerStream, scope["state"][STATE_KEY])
