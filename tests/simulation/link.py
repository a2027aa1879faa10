"""A connection in memory. It costs fewer steps than Trio's own, unless it is meant to be slow."""

import trio


class _End(trio.abc.Stream):
    def __init__(self, steps):
        self._steps = steps
        self.peer, self.unread, self.is_closed = None, b"", False
        self.reader = trio.lowlevel.ParkingLot()

    async def send_all(self, data):
        for _ in range(self._steps):
            await trio.lowlevel.checkpoint()
        if self.is_closed:
            raise trio.ClosedResourceError
        if self.peer.is_closed:
            raise trio.BrokenResourceError
        self.peer.unread += data
        self.peer.reader.unpark_all()

    async def receive_some(self, max_bytes=None):
        if self.unread or self.is_closed or self.peer.is_closed:
            await trio.lowlevel.checkpoint()
        else:
            await self.reader.park()
        if self.is_closed:
            raise trio.ClosedResourceError
        data = self.unread[:max_bytes]
        self.unread = self.unread[len(data) :]
        return data

    async def wait_send_all_might_not_block(self):
        await trio.lowlevel.checkpoint()

    def close(self):
        self.is_closed = True
        self.reader.unpark_all()
        self.peer.reader.unpark_all()

    async def aclose(self):
        self.close()
        await trio.lowlevel.checkpoint()


def linked_streams(steps_to_send):
    one, other = _End(steps_to_send), _End(steps_to_send)
    one.peer, other.peer = other, one
    return one, other
