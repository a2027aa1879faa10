"""Waiting for a file lock without holding up the event loop."""

from pathlib import Path

import trio

from craze.llm.auth.json_files import NotSaved
from craze.system.directories import make_directories
from craze.system.files import os_error_text
from craze.system.locks import Lock, try_lock

_POLL_SECONDS = 0.02


async def take_lock(path: Path, *, within: float) -> Lock:
    """Raises `NotSaved`. The wait can be cancelled."""
    try:
        make_directories(path.parent)
        with trio.move_on_after(within):
            while (lock := try_lock(path)) is None:  # noqa: ASYNC110
                await trio.sleep(_POLL_SECONDS)
            return lock
    except OSError as error:
        raise NotSaved(f"cannot lock {path}: {os_error_text(error)}") from None
    raise NotSaved(f"another craze has held {path} for over {within:g}s")
