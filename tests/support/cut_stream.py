"""A stream that breaks after a number of lines, counted in both directions together."""

import trio


class CutStream(trio.abc.Stream):
    def __init__(self, inner, lines):
        self._inner, self._left = inner, lines
        self._unread = b""

    async def send_all(self, data):
        await self._inner.send_all(data)
        await self._count()

    async def receive_some(self, max_bytes=None):
        if self._left <= 0:
            await self.aclose()
            raise trio.BrokenResourceError
        self._unread = self._unread or bytes(await self._inner.receive_some())
        line, newline, self._unread = self._unread.partition(b"\n")
        self._left -= len(newline)
        return line + newline

    async def wait_send_all_might_not_block(self):
        await self._inner.wait_send_all_might_not_block()

    async def aclose(self):
        await self._inner.aclose()

    async def _count(self):
        self._left -= 1
        if self._left <= 0:
            await self.aclose()
