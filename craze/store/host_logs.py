"""The log files of hosts and hubs, which have no terminal: writing, finding and removing them."""

import faulthandler
import logging
import os
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import cache_dir, cache_path, display_path, existing_cache_dir
from craze.store.registry import is_host_alive
from craze.system.files import decode_text, os_errors_as, replace_file
from craze.system.ids import is_host_id
from craze.system.terminal_text import strip_controls
from protocol.text import KIB, MIB, truncate_bytes
from protocol.times import format_time

KEEP_SECONDS = 7 * 24 * 3600
_SHUTDOWN_SECONDS = 30


def log_path(name: str) -> Path:
    """The log of a host id, or of `hub-<namespace>`. Raises `UnusableDirectory`."""
    return cache_dir("host-logs") / f"{name}.log"


def see_log(path: Path) -> str:
    """`; see PATH` to end an error with, or `""` if the log is empty."""
    with suppress(OSError):
        if path.stat().st_size:
            return f"; see {display_path(path)}"
    return ""


def record_log_owner(host_id: str, session_id: str) -> None:
    """Record which session a host's log belongs to, so that a purge finds it. Never raises."""
    with suppress(OSError, Failure):
        if (log := cache_path("host-logs") / f"{host_id}.log").exists():
            replace_file(log.with_suffix(".session"), session_id.encode(), durable=False)


def remove_logs(session_ids: Collection[str], spans: Sequence[tuple[float, float]]) -> None:
    """Remove the logs of these sessions' hosts.

    `spans` are the start and end times of the sessions' runs. A log with no recorded owner is
    removed if its host is dead and it was last written during one of them.
    """
    for host_id, paths in _files_by_host().items():
        with suppress(FileNotFoundError):
            if notes := [path for path in paths if path.suffix == ".session"]:
                is_theirs = decode_text(notes[0].read_bytes()) in session_ids
            else:
                last = max(path.lstat().st_mtime for path in paths)
                is_within = any(
                    start - 1 <= last <= end + _SHUTDOWN_SECONDS for start, end in spans
                )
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


ROTATE_BYTES = 4 * MIB
_ENTRY_BYTES = 64 * KIB
_STDERR = 2


class LogFormatter(logging.Formatter):
    """Formats a UTC time and the message. Controls are stripped, as an agent's stderr is logged."""

    def format(self, record: logging.LogRecord) -> str:
        message = strip_controls(truncate_bytes(super().format(record), _ENTRY_BYTES))
        return f"{format_time(record.created)} {message}"


class LogFile(RotatingFileHandler):
    """A private log that is renamed to `.1` when full.

    With `take_stderr`, descriptor 2 is pointed at the current file, so that it gets a crash's
    output.
    """

    def __init__(self, path: Path, *, take_stderr: bool, max_bytes: int = ROTATE_BYTES) -> None:
        self._take_stderr = take_stderr
        super().__init__(path, maxBytes=max_bytes, backupCount=1)
        self.setFormatter(LogFormatter())

    def _open(self) -> TextIOWrapper:
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        if self._take_stderr:
            os.dup2(descriptor, _STDERR)
        return os.fdopen(descriptor, "a", encoding="utf-8")


def start_logging(path: Path | None, *, take_stderr: bool = True) -> logging.Handler:
    """Send this process's logging to `path`, or with None to stderr. Raises `Failure`."""
    handler: logging.Handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter())
    if path is not None:
        with os_errors_as(f"cannot open the log {path}"):
            handler = LogFile(path, take_stderr=take_stderr)
        if take_stderr:
            faulthandler.enable(_STDERR)
    root = logging.getLogger()
    root.addHandler(handler)
    root.setLevel(logging.INFO)
    logging.getLogger("httpx2").setLevel(logging.WARNING)  # It logs URLs, which can hold keys.
    return handler
