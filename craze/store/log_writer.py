"""Logging to a private file that rotates."""

import faulthandler
import logging
import os
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from craze.errors import Failure
from craze.system.files import os_error_text
from craze.system.terminal_text import strip_controls
from protocol.text import KIB, MIB, truncate_bytes
from protocol.times import format_time

ROTATE_BYTES = 4 * MIB
_ENTRY_BYTES = 64 * KIB
_STDERR = 2


class LogFormatter(logging.Formatter):
    """A UTC time and the message, safe to `cat`: an agent's stderr ends up here."""

    def format(self, record: logging.LogRecord) -> str:
        message = strip_controls(truncate_bytes(super().format(record), _ENTRY_BYTES))
        return f"{format_time(record.created)} {message}"


class LogFile(RotatingFileHandler):
    """A private log that is renamed to `.1` when full.

    With `take_stderr`, descriptor 2 follows the file, so that a crash's last words land in it.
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
        try:
            handler = LogFile(path, take_stderr=take_stderr)
        except OSError as error:
            raise Failure(f"cannot open the log {path}: {os_error_text(error)}") from None
        if take_stderr:
            faulthandler.enable(_STDERR)
    root = logging.getLogger()
    root.addHandler(handler)
    root.setLevel(logging.INFO)
    logging.getLogger("httpx").setLevel(logging.WARNING)  # It logs URLs, which can hold keys.
    return handler
