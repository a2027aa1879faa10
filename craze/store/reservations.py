"""The host id that a hub has set aside for a create that is in progress.

A host takes a moment to appear in the registry. If its hub is killed in that moment, the next hub
finds the reservation and spawns under the same id, which only one process can have.
"""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import cache_dir, namespace
from craze.system import ids
from craze.system.files import os_error_text

_KEEP_SECONDS = 600


@contextmanager
def reserved_host_id(request_id: str) -> Iterator[str]:
    """Only a process that dies in the block leaves its reservation behind. Raises `Failure`."""
    name = hashlib.sha256(f"{namespace()}/{request_id}".encode()).hexdigest()[:32]
    path = cache_dir("creates") / name
    try:
        _sweep(path.parent)
        with suppress(FileExistsError):
            path.symlink_to(ids.host_id())  # A link is made and filled in one step.
        host_id = str(path.readlink())
    except OSError as error:
        raise Failure(f"cannot write in {path.parent}: {os_error_text(error)}") from None
    try:
        yield host_id
    finally:
        with suppress(OSError):
            path.unlink()


def _sweep(directory: Path) -> None:
    for path in directory.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - path.lstat().st_mtime > _KEEP_SECONDS:
                path.unlink()
