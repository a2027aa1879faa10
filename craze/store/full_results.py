"""Saving the whole text of a result that was too long to print, for 30 days."""

import re
import time
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import cache_dir
from craze.system.files import os_error_text, replace_file
from craze.system.ids import short_id

KEEP_SECONDS = 30 * 24 * 3600


def save_result(session_id: str, incarnation: str, turn_id: str, text: str) -> Path:
    """Save `text` and return its path. The text of a `Failure` is only the cause."""
    name = f"{short_id(session_id)}-{short_id(incarnation)}-{turn_id[:64]}"
    # The ids come from a host, which may be on another machine.
    path = cache_dir("results") / f"{re.sub(r'[^A-Za-z0-9._-]', '_', name)}.md"
    _prune(path.parent)
    try:
        replace_file(path, text.encode("utf-8", "replace"))
    except OSError as error:
        raise Failure(os_error_text(error)) from None
    return path


def _prune(directory: Path) -> None:
    for path in directory.glob("*.md"):
        with suppress(OSError):
            if time.time() - path.lstat().st_mtime > KEEP_SECONDS:
                path.unlink()
