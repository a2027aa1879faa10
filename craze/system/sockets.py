"""Unix sockets between one user's own processes: listening, dialling, and examining the peer."""

import errno
import os
import select
import socket
import stat
import struct
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Protocol, Self

import trio

from craze.system.directories import check_socket_path
from craze.system.files import file_identity, os_errors_as


class Connected(Protocol):
    """A standard or a Trio socket."""

    def getsockopt(self, level: int, optname: int, buflen: int, /) -> bytes: ...


def is_own_user(connection: Connected) -> bool:
    """Whether the peer runs as our user. False if the kernel will not say."""
    try:
        return peer_uid(connection) == os.geteuid()
    except OSError:
        return False


if sys.platform == "linux":
    _UCRED = struct.Struct("iII")  # pid, uid, gid

    def peer_uid(connection: Connected) -> int:
        """The peer's effective user id when it connected."""
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size)
        return int(_UCRED.unpack(credentials)[1])

    def peer_pid(connection: Connected) -> int:
        """The process that connected, or 0 if it is outside our PID namespace."""
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size)
        return int(_UCRED.unpack(credentials)[0])

else:
    _SOL_LOCAL = 0
    _LOCAL_PEERPID = 2
    _XUCRED = struct.Struct("IIh16I")  # version, uid, groups

    def peer_uid(connection: Connected) -> int:
        """The peer's effective user id when it connected."""
        credentials = connection.getsockopt(_SOL_LOCAL, socket.LOCAL_PEERCRED, _XUCRED.size)
        return int(_XUCRED.unpack(credentials)[1])

    def peer_pid(connection: Connected) -> int:
        """The process that last used the other end. Raises `OSError` once that is closed."""
        return int.from_bytes(connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID, 4), sys.byteorder)


class UnixListener:
    """A listening socket, and the file that it was bound to."""

    def __init__(self, path: Path, listening: socket.socket) -> None:
        self.path = path
        self._identity = file_identity(path)
        self._listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))

    async def accept(self) -> trio.SocketStream:
        """Accept the next connection from our own user. Other users' are closed unread."""
        while True:
            stream = await self._listener.accept()
            if is_own_user(stream.socket):
                return stream
            stream.socket.close()

    def has_waiting_client(self) -> bool:
        poller = select.poll()
        poller.register(self._listener.socket, select.POLLIN)
        return bool(poller.poll(0))

    def is_still_bound(self) -> bool:
        """Whether dialling the path would reach us. A logout can wipe the runtime directory."""
        return self._identity is not None and file_identity(self.path) == self._identity

    def close(self) -> None:
        """Stop listening, and remove the socket file unless another process has replaced it."""
        if self.is_still_bound():
            with suppress(OSError):
                self.path.unlink()
        self._identity = None  # The inode's number is free for reuse from here on.
        self._listener.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def bind_listener(path: Path) -> UnixListener:
    """Listen at `path` with mode 0600, or raise `Failure`. An existing file is never replaced."""
    check_socket_path(path)
    with os_errors_as(f"cannot listen on {path}"), ExitStack() as unless_bound:
        listening = unless_bound.enter_context(socket.socket(socket.AF_UNIX))
        listening.bind(os.fspath(path))
        unless_bound.callback(path.unlink, missing_ok=True)
        path.chmod(0o600)
        listening.listen(socket.SOMAXCONN)
        listener = UnixListener(path, listening)
        unless_bound.pop_all()
        return listener


async def dial(path: str | Path) -> trio.SocketStream:
    """Connect, or raise `OSError`: a `PermissionError` if another user is listening."""
    with ExitStack() as unless_connected:
        connection = unless_connected.enter_context(trio.socket.socket(socket.AF_UNIX))
        await connection.connect(os.fspath(path))
        connection.getpeername()  # With its backlog full, Linux leaves the socket unconnected.
        if not is_own_user(connection):
            raise PermissionError(errno.EACCES, "the socket belongs to another user", str(path))
        unless_connected.pop_all()
        return trio.SocketStream(connection)


_HANGUP_POLL_SECONDS = 0.5


def can_hang_up(descriptor: int) -> bool:
    """Whether `has_hung_up` works on this descriptor. It does not on a file, a terminal or TCP."""
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISSOCK(mode):
        return stat.S_ISFIFO(mode)
    with socket.socket(fileno=os.dup(descriptor)) as copy:
        return (copy.family, copy.type) == (socket.AF_UNIX, socket.SOCK_STREAM)


def has_hung_up(descriptor: int) -> bool:
    """Whether the other end of a pipe or Unix socket is closed, not just done writing."""
    poller = select.poll()
    poller.register(descriptor, select.POLLOUT)  # macOS reports nothing for an empty mask.
    return any(
        events & (select.POLLHUP | select.POLLERR | select.POLLNVAL) for _, events in poller.poll(0)
    )


async def wait_for_hangup(stream: trio.abc.Stream) -> None:
    """Wait until the peer of a stream that has been read to its end closes it altogether."""
    if not isinstance(stream, trio.SocketStream):
        await trio.sleep_forever()
    while True:  # Trio has no wait for a hang-up alone: the socket stays readable and writable.
        if (descriptor := stream.socket.fileno()) < 0 or has_hung_up(descriptor):
            return
        await trio.sleep(_HANGUP_POLL_SECONDS)
