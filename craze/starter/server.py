"""The starter's own life: it loads craze, gives each caller a fork, and leaves when unneeded."""

import os
import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from craze.client.starter import CLAIM_SUFFIX, socket_path
from craze.system.directories import private_directory
from craze.system.files import file_identity

_IDLE_SECONDS = 600
_LOOK_SECONDS = 5
_OWN_PACKAGES = ("actors.", "craze.", "protocol.")


def serve(idle_seconds: float = _IDLE_SECONDS) -> socket.socket | None:
    """Return None when this starter is done. In each child, return its link to the starter."""
    if (name := socket_path(dict(os.environ))) is None:
        return None
    path = Path(name)
    private_directory(path.parent)
    _reset_signals()
    installation = _load()
    listener, identity = _listen(path)
    path.with_suffix(CLAIM_SUFFIX).unlink(missing_ok=True)
    with listener:
        listener.settimeout(min(idle_seconds, _LOOK_SECONDS))
        busy: list[int] = []
        callers = _accept_callers(listener, path, identity, idle_seconds, busy)
        while True:
            ours, spares = socket.socketpair()
            with ours:
                if (spare := os.fork()) == 0:
                    return spares
                spares.close()
                if (caller := next(callers, None)) is None:
                    return None
                with caller, suppress(OSError):  # A caller that is hung up on helps itself.
                    if installation.has_changed():
                        path.unlink()  # First, so that the caller starts our successor.
                        return None
                    socket.send_fds(ours, [b"\0"], [caller.fileno()])
                    busy[:] = filter(_is_running, (*busy, spare))


def _accept_callers(
    listener: socket.socket,
    path: Path,
    identity: tuple[int, int] | None,
    idle_seconds: float,
    busy: list[int],
) -> Iterator[socket.socket]:
    """Yield each caller's connection, until this starter is unneeded or has lost its socket.

    It stays while any of the `busy` children runs, since later hosts then share their memory.
    """
    last_call, was_called = time.monotonic(), False
    while file_identity(path) == identity:
        try:
            connection, _ = listener.accept()
        except TimeoutError:
            is_quiet = time.monotonic() - last_call >= idle_seconds
            is_idle = is_quiet and not any(map(_is_running, busy))
            if is_idle or not (was_called or _is_newest(path)):
                path.unlink()
        else:
            last_call, was_called = time.monotonic(), True
            yield connection


class _Installation:
    """The files that this process has loaded since `start`, as they were then."""

    def __init__(self, start: int) -> None:
        # An installer replaces a whole library, but a checkout of craze can change by one file.
        names = [name for name in sys.modules if "." not in name or name.startswith(_OWN_PACKAGES)]
        modules = (vars(sys.modules[name]).get("__file__") for name in names)
        data = Path(__file__).parents[1].rglob("*.toml")  # The models' catalog is read at import.
        self._files = [os.fsencode(each) for each in (sys.executable, *modules, *data) if each]
        self._stamps, end = self._read_stamps(), time.time_ns()
        # If an upgrade ran meanwhile, we may have half of each version.
        self._is_whole = bool(self._stamps) and not any(start <= t <= end for _, t in self._stamps)

    def has_changed(self) -> bool:
        return not self._is_whole or self._read_stamps() != self._stamps

    def _read_stamps(self) -> list[tuple[int, int]]:
        with suppress(OSError):
            return [(each.st_ino, each.st_ctime_ns) for each in map(os.stat, self._files)]
        return []


def _load() -> _Installation:
    start = time.time_ns() - 10**9  # This module was imported a moment ago.
    import craze.starter.child  # noqa: F401 - each fork runs it
    from craze.starter.warm_up import warm_up

    warm_up()
    return _Installation(start)


def _listen(path: Path) -> tuple[socket.socket, tuple[int, int] | None]:
    """The socket gets its name once it listens, or a caller could take it for a dead starter's."""
    listener, fresh = socket.socket(socket.AF_UNIX), path.with_suffix(f".{os.getpid()}")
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


def _is_newest(path: Path) -> bool:
    """Each `ssh HOST craze ps` or cron job is a login, whose starter nobody will call again."""
    with suppress(OSError, ValueError):
        return path == max(path.parent.glob("starter-*.sock"), key=os.path.getmtime)
    return True


def _is_running(child: int) -> bool:
    with suppress(ChildProcessError):
        return os.waitpid(child, os.WNOHANG)[0] == 0
    return False
