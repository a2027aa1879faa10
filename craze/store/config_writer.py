"""Saving one setting in `config.toml`, leaving the rest as the user wrote it."""

import os
import stat
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from craze.errors import Failure
from craze.store.config import BrokenConfig, read_config_file
from craze.store.paths import config_path, display_path
from craze.system.directories import make_directories
from craze.system.files import decode_text, encode_like, os_error_text, replace_file
from craze.system.locks import lock_within
from protocol.patterns import lazy_pattern

_LOCK_SECONDS = 2.0
_HEADING = lazy_pattern(r"(#.*\n)+\n")


def save_setting(key: str, value: str | bool | int) -> None:
    """Set a top-level key, or raise `Failure`. A file that does not parse is never touched."""
    path = config_path()
    try:
        if read_config_file(path)[1].get(key) != value:
            make_directories(path.parent)
            with _best_effort_lock(path):
                _rewrite(Path(os.path.realpath(path)), key, value)  # Keep a symlink intact.
    except BrokenConfig as error:
        raise Failure(f"{key} was not saved: {error}") from None
    except OSError as error:
        raise Failure(
            f"{key} was not saved: {display_path(path)}: {os_error_text(error)}"
        ) from None


def _best_effort_lock(path: Path) -> AbstractContextManager[object]:
    with suppress(OSError):
        return lock_within(path.with_name(f"{path.name}.lock"), _LOCK_SECONDS) or nullcontext()
    return nullcontext()


def _rewrite(path: Path, key: str, value: str | bool | int) -> None:
    original, _ = read_config_file(path)
    text = _with_setting(decode_text(original), key, value)
    mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
    replace_file(path, encode_like(original, text), mode=mode)


def _with_setting(text: str, key: str, value: str | bool | int) -> str:
    import tomlkit

    try:
        document = tomlkit.parse(text)
    except tomlkit.exceptions.TOMLKitError:
        raise BrokenConfig("config.toml has a layout that cannot be edited") from None
    if key in document:
        document[key] = value
        return document.as_string()
    # tomlkit would put a new key between the first table and the comment above it.
    start = heading.end() if (heading := _HEADING.match(text)) else 0
    return text[:start] + tomlkit.dumps({key: value}) + text[start:]
