"""TCP and DNS in memory, with small buffers, half closes and resets. No socket can connect."""

import errno
import socket
import struct
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import psutil
import trio

OWN_ADDRESS = "192.0.2.200"
"""That of the modelled machine's network card."""
_CARDS = {"eth0": [SimpleNamespace(family=socket.AF_INET, address=OWN_ADDRESS)]}
_BUFFER_BYTES = 512


class TcpEnd(trio.abc.HalfCloseableStream):
    """One end of a connection. As on Linux, what came before a reset can still be read."""

    def __init__(self):
        self.peer, self.socket, self.is_closed = None, self, False
        self._unread, self._resets_on_close = b"", False
        self._last = None
        """What follows the unread bytes: "end", "reset", or nothing yet."""
        self._waiters = trio.lowlevel.ParkingLot()

    async def send_all(self, data):
        await trio.lowlevel.checkpoint()
        data, peer = bytes(data), self.peer
        while data:
            self._check_open()
            if peer.is_closed:
                raise trio.BrokenResourceError
            if room := _BUFFER_BYTES - len(peer._unread):
                peer._unread, data = peer._unread + data[:room], data[room:]
                peer._waiters.unpark_all()
            else:
                await self._waiters.park()

    async def receive_some(self, max_bytes=None):
        await trio.lowlevel.checkpoint()
        while not (self._unread or self._last or self.is_closed):
            await self._waiters.park()
        self._check_open()
        if not self._unread and self._last == "reset":
            raise trio.BrokenResourceError
        data = self._unread[:max_bytes]
        self._unread = self._unread[len(data) :]
        self.peer._waiters.unpark_all()
        return data

    async def send_eof(self):
        await trio.lowlevel.checkpoint()
        self._tell_peer("end")

    async def wait_send_all_might_not_block(self):
        await trio.lowlevel.checkpoint()

    def setsockopt(self, _level, option, value):
        if option == socket.SO_LINGER:
            self._resets_on_close = struct.unpack("ii", value) == (1, 0)

    def is_readable(self):
        return bool(self._unread or self._last)

    def close(self, *, reset=False):
        self.is_closed = True
        self._waiters.unpark_all()
        self._tell_peer("reset" if reset or self._resets_on_close or self._unread else "end")

    async def aclose(self):
        self.close()
        await trio.lowlevel.checkpoint()

    def _tell_peer(self, last):
        self.peer._last = self.peer._last or last
        self.peer._waiters.unpark_all()

    def _check_open(self):
        if self.is_closed:
            raise trio.ClosedResourceError


def connected_ends():
    one, other = TcpEnd(), TcpEnd()
    one.peer, other.peer = other, one
    return one, other


def refused():
    return OSError(errno.ECONNREFUSED, "Connection refused")


async def read_head(stream):
    """Read an HTTP head, and return it with what came after. It is empty if the stream ends."""
    data = b""
    while b"\r\n\r\n" not in data:
        if not (more := await stream.receive_some()):
            return "", b""
        data += more
    head, _, rest = data.partition(b"\r\n\r\n")
    return head.decode(), rest


@contextmanager
def modelled_network(look_up, dial, proxies=None):
    """`look_up(name, port)` gives a name's addresses, and `dial(host, port)` a `TcpEnd`."""

    def getaddrinfo(name, port, **_):
        if not (addresses := look_up(name, port)):
            raise socket.gaierror
        return [(0, 0, 0, "", (address, port)) for address in addresses]

    def connect(*_):
        raise AssertionError("a real socket was about to connect")

    with ExitStack() as stack:
        for owner, name, model in (
            (socket, "getaddrinfo", getaddrinfo),
            (socket.socket, "connect", connect),
            (trio, "open_tcp_stream", lambda host, port, **_: dial(host, port)),
            (psutil, "net_if_addrs", lambda: _CARDS),
        ):
            stack.enter_context(patch.object(owner, name, model))
        stack.enter_context(patch("urllib.request.getproxies", lambda: proxies or {}))
        yield
