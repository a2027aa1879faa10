"""Which session, if any, the client at the other end of a connection acts for."""

import trio

from craze.errors import Failure
from craze.session.authority import forbidden
from craze.store.callers import session_of
from craze.system.processes import Ancestor, ancestry
from craze.system.sockets import peer_pid

_INTRODUCTION = b"for "
"""With a session's id, the hub's first line to a host when it connects that session through."""


class ConnectionCaller:
    """Make it as soon as the client has connected: a process that has exited has no ancestry."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._session_id: str | None = None
        self._on_behalf_of = ""
        self._ancestry: list[Ancestor] = []
        try:
            pid = peer_pid(stream.socket) if isinstance(stream, trio.SocketStream) else 0
        except OSError:
            return
        if pid:
            self._ancestry = ancestry(pid)
        else:  # What a session starts stays within its PID namespace, or one below it.
            self._session_id = ""

    def session_id(self) -> str:
        """Empty for a person. Raises `Refusal` if that cannot be told."""
        if self._session_id is None:
            try:
                self._session_id = session_of(self._ancestry)
            except Failure as failure:
                raise forbidden(str(failure)) from None
        return self._session_id or self._on_behalf_of

    def introduction(self) -> bytes:
        """The line that passes this client's session on, if it has one. Raises `Refusal`."""
        session_id = self.session_id()
        return _INTRODUCTION + session_id.encode() + b"\n" if session_id else b""

    def take_introduction(self, line: bytes) -> bool:
        """Whether `line` is one. It only ever limits a client, so anyone may send it."""
        if is_one := line.startswith(_INTRODUCTION) and not self._on_behalf_of:
            self._on_behalf_of = line.removeprefix(_INTRODUCTION).decode(errors="replace").strip()
        return is_one
