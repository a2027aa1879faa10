"""Where a process with no terminal says what went wrong, and for how long that is kept."""

import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import cache_dir, display_path, existing_cache_dir
from craze.store.registry import is_host_alive
from craze.system.ids import is_host_id

KEEP_SECONDS = 7 * 24 * 3600


def log_path(name: str) -> Path:
    """The log of a host id, or of `hub-<namespace>`. Raises `UnusableDirectory`."""
    return cache_dir("host-logs") / f"{name}.log"


def see_log(path: Path) -> str:
    """What to end an error with: `; see PATH`, or nothing for a log that is empty."""
    with suppress(OSError):
        if path.stat().st_size:
            return f"; see {display_path(path)}"
    return ""


def sweep_logs() -> None:
    """Delete the logs of hosts that are gone and have been silent for a week. Never raises."""
    by_host: defaultdict[str, list[Path]] = defaultdict(list)
    with suppress(OSError, Failure):
        directory = existing_cache_dir("host-logs")
        for path in directory.iterdir() if directory else ():
            host_id, _, kind = path.name.partition(".")
            if is_host_id(host_id) and kind in ("log", "log.1", "stop"):
                by_host[host_id].append(path)
    for host_id, paths in by_host.items():
        with suppress(OSError):
            silence = time.time() - max(path.lstat().st_mtime for path in paths)
            if silence > KEEP_SECONDS and not is_host_alive(host_id):
                for path in paths:
                    path.unlink()
