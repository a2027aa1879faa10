"""Which user and which process is at the other end of a Unix socket, as the kernel reports it."""

import os
import socket
import struct
import sys
from typing import Protocol


class Connected(Protocol):
    """A standard or a Trio socket."""

    def getsockopt(self, level: int, optname: int, buflen: int, /) -> bytes: ...


def is_own_user(connection: Connected) -> bool:
    """Whether the peer runs as we do. If the kernel will not say, it does not."""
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
