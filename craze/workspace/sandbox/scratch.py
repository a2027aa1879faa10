"""The folder that a sandbox has as its /tmp. It lasts as long as the process that asked for it."""

import atexit
from contextlib import suppress
from pathlib import Path

from craze.store.paths import cache_dir
from craze.system.ids import host_id
from craze.system.locks import Lock, try_lock
from craze.workspace.folders import remove_tree


def make_scratch() -> Path:
    """Those of killed processes are removed first. Raises `Failure` or `OSError`."""
    folder = cache_dir("scratch")
    for abandoned in filter(None, map(try_lock, folder.glob("*.lock"))):
        _remove(abandoned)
    while (lock := try_lock(folder / f"{host_id()}.lock")) is None:
        pass  # Another process took the new lock for an abandoned one.
    atexit.register(_remove, lock)
    (scratch := lock.path.with_suffix("")).mkdir(mode=0o700)
    return scratch


def _remove(lock: Lock) -> None:
    with lock:
        with suppress(OSError):
            remove_tree(lock.path.with_suffix(""))
        lock.path.unlink(missing_ok=True)
