"""Pasted images and long pastes, kept for a week in files that are named by their content."""

import hashlib
import re
import time
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import craze_dir
from craze.system.directories import make_directories, private_directory
from craze.system.files import os_error_text, replace_file
from protocol.text import MIB

KEPT_SECONDS = 7 * 24 * 3600
_KEPT_BYTES = 500 * MIB
_NAME = re.compile(r"attachments/([0-9a-f]{16}\.[a-z]+)")


def attachments_dir() -> Path:
    return craze_dir() / "attachments"


def save_attachment(data: bytes, suffix: str) -> Path:
    """Save `data` and return its path. The text of a `Failure` is only the cause."""
    path = attachments_dir() / (hashlib.sha256(data).hexdigest()[:16] + suffix)
    try:
        make_directories(craze_dir())
        private_directory(path.parent, own_group_ok=True)
        replace_file(path, data, durable=False)
    except OSError as error:
        raise Failure(os_error_text(error)) from None
    return path


def link_attachments(text: str, folder: Path) -> None:
    """Hard-link into `folder` the attachments that `text` names.

    One that is missing is skipped, and the agent then reports that it cannot read it.
    """
    for name in _NAME.findall(text):
        with suppress(OSError):
            (folder / name).hardlink_to(attachments_dir() / name)


def sweep_attachments(kept_bytes: int = _KEPT_BYTES) -> None:
    """Delete what is over a week old, then the oldest until the rest fits. Never raises."""
    with suppress(OSError, Failure):
        if not attachments_dir().exists():
            return
        folder = private_directory(attachments_dir(), own_group_ok=True)
        files = [(path.lstat(), path) for path in folder.iterdir() if not path.is_dir()]
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            kept_bytes -= status.st_size
            if kept_bytes < 0 or time.time() - status.st_mtime > KEPT_SECONDS:
                path.unlink(missing_ok=True)
