"""The starter's own life: it loads craze, forks for each connection, and leaves when unneeded."""

import fcntl
import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

from craze.client.starter import socket_path
from craze.system.directories import private_directory
from craze.system.files import file_identity

_IDLE_SECONDS = 600
_LOOK_SECONDS = 5


def serve(idle_seconds: float = _IDLE_SECONDS) -> socket.socket | None:
    """Return None when this starter is done. In each child, return the caller's connection."""
    if (name := socket_path(dict(os.environ))) is None:
        return None
    path = Path(name)
    private_directory(path.parent)
    _reset_signals()
    # Many commands may start a starter at once. The first one loads, and the others leave.
    with path.with_name("starter.lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        if path.exists() or (installation := _load()) is None:
            return None
        listener, identity = _listen(path)
    with listener:
        listener.settimeout(min(idle_seconds, _LOOK_SECONDS))
        last_call = time.monotonic()
        while file_identity(path) == identity:
            try:
                connection, _ = listener.accept()
            except TimeoutError:
                if time.monotonic() - last_call >= idle_seconds and not _has_children():
                    path.unlink()
                continue
            if installation.has_changed():
                path.unlink()  # Before the caller is hung up on, so that it starts our successor.
            elif os.fork() == 0:
                return connection
            connection.close()
            last_call = time.monotonic()
    return None


class _Installation:
    """The files that this process has loaded, as they were then."""

    def __init__(self) -> None:
        modules = (vars(module).get("__file__") for module in list(sys.modules.values()))
        self._files = [os.fsencode(each) for each in (sys.executable, *modules) if each]
        self._stamps = self._read_stamps()

    def has_changed(self) -> bool:
        return self._read_stamps() != self._stamps

    def was_changed_between(self, start: int, end: int) -> bool:
        return not self._stamps or any(start <= changed <= end for _, changed in self._stamps)

    def _read_stamps(self) -> list[tuple[int, int]]:
        with suppress(OSError):
            return [(each.st_ino, each.st_ctime_ns) for each in map(os.stat, self._files)]
        return []


def _load() -> _Installation | None:
    """Import craze. Returns None if an upgrade ran meanwhile, since we may have half of each."""
    start = time.time_ns() - 10**9  # This module was imported a moment ago.
    from craze.starter.warm_up import warm_up

    warm_up()
    installation = _Installation()
    return None if installation.was_changed_between(start, time.time_ns()) else installation


def _listen(path: Path) -> tuple[socket.socket, tuple[int, int] | None]:
    """The socket gets its name once it listens, or a caller could take it for a dead starter's."""
    listener, fresh = socket.socket(socket.AF_UNIX), path.with_suffix(".new")
    fresh.unlink(missing_ok=True)
    listener.bind(os.fspath(fresh))
    fresh.chmod(0o600)
    listener.listen(socket.SOMAXCONN)
    identity = file_identity(fresh)
    fresh.replace(path)
    return listener, identity


def _reset_signals() -> None:
    """Drop the signal settings of whoever started us, and let the kernel reap our children."""
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        is_ignored = number in (signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ)
        signal.signal(number, signal.SIG_IGN if is_ignored else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def _has_children() -> bool:
    """While hosts run, staying costs little, and later hosts share their memory."""
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        return True
    return False
