"""A connection's write queue. Whole lines go in, and one task writes them out in order.

While nothing waits, a line goes straight into the socket, which saves it a round of Trio's loop.
"""

import os
from collections import deque
from contextlib import suppress

import trio

from actors import Latest
from protocol import jsonrpc
from protocol.control import limits
from protocol.control.errors import Refusal
from protocol.control.notifications import HostNotification
from protocol.text import KIB, MIB

CAPACITY = 32 * MIB
STALL_SECONDS = 60
_SLICE = 64 * KIB


class WriteQueue:
    """When it is full, `put` waits. That holds up this connection's tasks and no others."""

    def __init__(self) -> None:
        self._lines: deque[bytes] = deque()
        self._queued = Latest(0)  # Both count the bytes that have had to wait.
        self._written = Latest(0)
        self._socket: trio.socket.SocketType | None = None

    @property
    def backlog(self) -> int:
        return self._queued.value - self._written.value

    async def put(self, lines: bytes) -> None:
        """Wait for room, and queue the lines. If cancelled, nothing was queued."""
        await self.make_room(len(lines))
        self.put_now(lines)

    async def make_room(self, size: int) -> None:
        if self.backlog + size > CAPACITY:
            await self._written.wait_for(
                lambda _: not self.backlog or self.backlog + size <= CAPACITY
            )

    def put_now(self, line: bytes) -> None:
        """Queue a line even if the queue is full: for short ones that cannot wait, like a reset."""
        if self._socket and not self.backlog:
            with suppress(OSError):  # `write_to` waits for room, or meets the same error.
                line = line[os.write(self._socket.fileno(), line) :]
        if line:
            self._lines.append(line)
            self._queued.publish(self._queued.value + len(line))

    async def flush(self) -> None:
        """Wait until all that is queued now has been written."""
        goal = self._queued.value
        await self._written.wait_for(lambda written: written >= goal)

    async def write_to(self, stream: trio.abc.SendStream) -> None:
        """Write queued lines until the peer is gone, or has read nothing for too long."""
        self._socket = stream.socket if isinstance(stream, trio.SocketStream) else None
        try:
            while True:
                await self._queued.wait_past(self._written.value)
                data = memoryview(self._pop_slice())
                for start in range(0, len(data), _SLICE):
                    with trio.move_on_after(STALL_SECONDS) as stall:
                        await stream.send_all(data[start : start + _SLICE])
                    if stall.cancelled_caught:
                        return
                self._written.publish(self._written.value + len(data))
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            return
        finally:
            self._socket = None

    async def discard(self) -> None:
        """Drop all that is queued, from now on, so that no task waits for a peer that is gone."""
        while True:
            await self._queued.wait_past(self._written.value)
            self._lines.clear()
            self._written.publish(self._queued.value)

    def _pop_slice(self) -> bytes:
        taken = [self._lines.popleft()]
        total = len(taken[0])
        while self._lines and (total := total + len(self._lines[0])) <= _SLICE:
            taken.append(self._lines.popleft())
        return b"".join(taken)


def reply_line(request_id: jsonrpc.RequestId, outcome: object) -> bytes:
    """The reply with a result or a `Refusal`."""
    if isinstance(outcome, Refusal):
        return jsonrpc.frame(jsonrpc.ErrorResponse(request_id, outcome.to_error()))
    line = jsonrpc.frame(jsonrpc.Response(request_id, outcome))
    if len(line) - 1 > limits.OUTBOUND_LINE:
        return reply_line(
            request_id, Refusal("response_too_large", "the reply is too large to send")
        )
    return line


def notification_line(notification: HostNotification) -> bytes:
    return jsonrpc.frame(jsonrpc.Notification(notification.METHOD, notification))
