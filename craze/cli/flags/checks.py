"""Checks of flags that the parser cannot make: conflicts, and directories."""

import os
from pathlib import Path

from craze.errors import Failure, UsageError
from craze.system.terminal_text import clean_title


def exclusive(**given: object) -> None:
    """Raise `UsageError` if more than one of these flags was given."""
    if len(names := [flag_name(name) for name, value in given.items() if value]) > 1:
        raise UsageError(f"{names[0]} and {names[1]} are mutually exclusive")


def workspace_path(given: str | None, flag: str = "--workspace") -> str:
    """Return the directory that `flag` names, or the current one, as an absolute path.

    Symbolic links in the path are kept.
    """
    path = os.path.normpath(
        given if given and given.startswith("/") else f"{_here()}/{given or ''}"
    )
    if not os.path.isdir(path):  # noqa: PTH112 - `Path.is_dir` raises for an overlong name
        raise UsageError(f"{flag} must be an existing directory")
    try:
        path.encode()
    except UnicodeEncodeError:
        raise Failure("an agent cannot work in a directory whose path is not UTF-8") from None
    return path


def _here() -> str:
    try:
        return str(Path.cwd()).rstrip("/")
    except OSError:
        raise Failure("the current directory no longer exists") from None


def flag_name(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def local_directory(given: str | None) -> str:
    """Return the directory that `-C` names on this machine, or the current one."""
    try:
        return workspace_path(given)
    except UsageError:
        raise Failure(f"{os.path.abspath(given or '.')} is not a directory") from None  # noqa: PTH100


def checked_title(title: str | None) -> str:
    cleaned = clean_title(title or "")
    if title is not None and not cleaned:
        raise UsageError("--title needs some visible text")
    return cleaned
