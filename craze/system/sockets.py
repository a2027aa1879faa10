"""Unix sockets that connect a user only to that user's own processes."""

import errno
import os
import select
import socket
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import trio

from craze.errors import Failure
from craze.system.directories import check_socket_path
from craze.system.files import file_identity, os_error_text
from craze.system.peers import is_own_user


class Listener:
    """A listening socket, and the file that it was bound to."""

    def __init__(self, path: Path, listening: socket.socket) -> None:
        self.path = path
        self._identity = file_identity(path)
        self._listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))

    async def accept(self) -> trio.SocketStream:
        """The next connection from our own user. Others are closed before any byte moves."""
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
        """Stop listening, and remove the file unless it is someone else's by now."""
        if self.is_still_bound():
            with suppress(OSError):
                self.path.unlink()
        self._identity = None  # The inode's number is free for reuse from here on.
        self._listener.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def bind_listener(path: Path) -> Listener:
    """Listen at `path` with mode 0600, or raise `Failure`. An existing file is never replaced."""
    check_socket_path(path)
    try:
        with ExitStack() as unless_bound:
            listening = unless_bound.enter_context(socket.socket(socket.AF_UNIX))
            listening.bind(os.fspath(path))
            unless_bound.callback(path.unlink, missing_ok=True)
            path.chmod(0o600)
            listening.listen(socket.SOMAXCONN)
            listener = Listener(path, listening)
            unless_bound.pop_all()
            return listener
    except OSError as error:
        raise Failure(f"cannot listen on {path}: {os_error_text(error)}") from None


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
