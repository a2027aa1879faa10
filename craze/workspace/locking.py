"""Waiting for a file lock without blocking the loop."""

from pathlib import Path

import trio

from craze.system.directories import make_directories
from craze.system.locks import Lock, try_lock

_POLL_SECONDS = 0.02


async def take_lock(path: Path, *, shared: bool = False) -> Lock:
    """Raises `OSError`."""
    make_directories(path.parent)
    while (lock := try_lock(path, shared=shared)) is None:  # noqa: ASYNC110 - flock cannot be awaited
        await trio.sleep(_POLL_SECONDS)
    return lock
