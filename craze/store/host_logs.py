"""Where a process with no terminal says what went wrong, and for how long that is kept."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import cache_dir, cache_path, display_path, existing_cache_dir
from craze.store.registry import is_host_alive
from craze.system.files import decode_text, replace_file
from craze.system.ids import is_host_id

KEEP_SECONDS = 7 * 24 * 3600
_PARTING_SECONDS = 30


def log_path(name: str) -> Path:
    """The log of a host id, or of `hub-<namespace>`. Raises `UnusableDirectory`."""
    return cache_dir("host-logs") / f"{name}.log"


def see_log(path: Path) -> str:
    """What to end an error with: `; see PATH`, or nothing for a log that is empty."""
    with suppress(OSError):
        if path.stat().st_size:
            return f"; see {display_path(path)}"
    return ""


def note_session(host_id: str, session_id: str) -> None:
    """Say whose log this is, so that a purge finds it. Never raises."""
    with suppress(OSError, Failure):
        if (log := cache_path("host-logs") / f"{host_id}.log").exists():
            replace_file(log.with_suffix(".session"), session_id.encode(), durable=False)


def remove_logs(session_ids: Collection[str], spans: Sequence[tuple[float, float]]) -> None:
    """Of these sessions' hosts. A log that names no session goes if it ends within a run's span."""
    for host_id, paths in _files_by_host().items():
        with suppress(FileNotFoundError):
            if notes := [path for path in paths if path.suffix == ".session"]:
                is_theirs = decode_text(notes[0].read_bytes()) in session_ids
            else:
                last = max(path.lstat().st_mtime for path in paths)
                is_within = any(start - 1 <= last <= end + _PARTING_SECONDS for start, end in spans)
                is_theirs = is_within and not is_host_alive(host_id)
            for path in paths if is_theirs else ():
                path.unlink(missing_ok=True)


def sweep_logs() -> None:
    """Delete the logs of hosts that are gone and have been silent for a week. Never raises."""
    for host_id, paths in _files_by_host().items():
        with suppress(OSError):
            silence = time.time() - max(path.lstat().st_mtime for path in paths)
            if silence > KEEP_SECONDS and not is_host_alive(host_id):
                for path in paths:
                    path.unlink()


def _files_by_host() -> dict[str, list[Path]]:
    by_host: defaultdict[str, list[Path]] = defaultdict(list)
    with suppress(OSError, Failure):
        directory = existing_cache_dir("host-logs")
        for path in sorted(directory.iterdir()) if directory else ():
            host_id, _, kind = path.name.partition(".")
            if is_host_id(host_id) and kind in ("log", "log.1", "session", "stop"):
                by_host[host_id].append(path)
    return by_host
