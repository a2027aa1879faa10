"""File locks that the kernel releases when their holder dies, however it dies."""

import fcntl
import math
import os
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

import trio

from craze.errors import Failure
from craze.system.directories import make_directories
from craze.system.files import file_identity, os_errors_as

_POLL_SECONDS = 0.005
_ASYNC_POLL_SECONDS = 0.02
_OPEN = os.O_NOFOLLOW | os.O_NONBLOCK


class LockFailed(Failure):
    """The lock's file cannot be used, or another process held the lock for too long."""


class LockHolder(NamedTuple):
    """Who holds a lock. Both fields are empty in the instant before the holder signs."""

    pid: int | None = None
    holder: str = ""


class Lock:
    """An `flock`, exclusive unless it was asked to be shared. Child processes do not inherit it."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self._descriptor: int | None = descriptor

    def sign(self, holder: str) -> None:
        """Write our pid and `holder` into the file, for processes that find it locked."""
        assert self._descriptor is not None
        os.ftruncate(self._descriptor, 0)
        os.pwrite(self._descriptor, f"{os.getpid()} {holder}\n".encode(), 0)

    def is_in_place(self) -> bool:
        """Whether the path still leads to the file that we locked."""
        if self._descriptor is None:
            return False
        status = os.fstat(self._descriptor)
        return file_identity(self.path) == (status.st_dev, status.st_ino)

    def release(self) -> None:
        """Erase the signature and unlock. A second call does nothing."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with ExitStack() as stack:
                stack.callback(os.close, descriptor)
                # A child between fork and exec shares the lock, so closing is not enough.
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
                if os.fstat(descriptor).st_size:
                    os.ftruncate(descriptor, 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def try_lock(path: Path, *, shared: bool = False) -> Lock | None:
    """Take the lock, or return None if it is held. Any other trouble is an `OSError`."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | _OPEN, 0o600)
        with ExitStack() as unless_kept:
            unless_kept.callback(os.close, descriptor)
            if not _flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX):
                return None
            lock = Lock(path, descriptor)
            # If the last holder has unlinked the file, locking it excludes nobody: try again.
            if lock.is_in_place():
                unless_kept.pop_all()
                return lock


def lock_within(path: Path, seconds: float) -> Lock | None:
    """Like `try_lock`, but block the calling thread for up to `seconds`."""
    deadline = time.monotonic() + seconds
    while (lock := try_lock(path)) is None and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return lock


def require_lock(path: Path, seconds: float) -> Lock:
    """Like `lock_within`, but make the lock's folder, and raise `LockFailed` if it stays held."""
    make_directories(path.parent)
    if (lock := lock_within(path, seconds)) is None:
        raise _held_too_long(path, seconds)
    return lock


async def take_lock(path: Path, *, shared: bool = False, within: float = math.inf) -> Lock:
    """Wait up to `within` seconds for the lock, without blocking the event loop.

    The lock's folder is made if need be. Raises `LockFailed`.
    """
    with os_errors_as(f"cannot lock {path}", LockFailed):
        make_directories(path.parent)
        with trio.move_on_after(within):
            while (lock := try_lock(path, shared=shared)) is None:  # noqa: ASYNC110 - flock cannot be awaited
                await trio.sleep(_ASYNC_POLL_SECONDS)
            return lock
    raise _held_too_long(path, within)


def _held_too_long(path: Path, seconds: float) -> LockFailed:
    return LockFailed(f"another craze has held {path} for over {seconds:g}s")


def is_held(path: Path) -> bool:
    """Whether anyone holds the lock exclusively.

    The probe takes a shared lock, so two probes never mistake each other for a holder.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY | _OPEN)
    except FileNotFoundError:
        return False
    try:
        return not _flock(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def read_holder(path: Path) -> LockHolder:
    """Read what the lock's holder wrote with `Lock.sign`."""
    try:
        pid, holder = path.read_text("ascii").split()
        return LockHolder(int(pid), holder)
    except (OSError, ValueError):
        return LockHolder()


def _flock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
