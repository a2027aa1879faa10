"""Small JSON files with a version, which are private to their owner and replaced whole."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from craze.errors import Failure
from craze.store.paths import display_path
from craze.system.directories import make_directories
from craze.system.files import os_error_text, os_errors_as, read_text, replace_file, sync_file
from protocol.codec import DecodeError, encode, from_json, parse_json, to_json
from protocol.frozen import frozen
from protocol.text import MIB

T = TypeVar("T")
_RECORD_BYTES = 16 * MIB
_FIRST_VERSION = 1
"""The version of a record whose class has no `version` field."""


class NotSaved(Failure):
    """A file could not be written."""


@frozen
class _Versioned:
    version: int


def read_private(kind: type[T], path: Path, version: int) -> T | None:
    """Read a record of at most `version`, or return None if there is no such file.

    Raises `Failure` if the file is damaged, newer, or open to other users. It is never repaired.
    """
    try:
        if not (fault := _privacy_fault(path.lstat())):
            members = _read_json(path)
            if from_json(_Versioned, members).version <= version:
                return from_json(kind, members)
            fault = "it was written by a newer craze"
    except FileNotFoundError:
        return None
    except OSError as error:
        fault = os_error_text(error)
    except DecodeError as error:
        fault = str(error)
    raise Failure(f"cannot use {display_path(path)}: {fault}")


def read_rebuildable(kind: type[T], path: Path) -> T | None:
    """Read a record that craze can make again: None if it is missing, damaged or newer."""
    members = _members_or_empty(path)
    with suppress(DecodeError):
        if members and members.pop("version", _FIRST_VERSION) == _FIRST_VERSION:
            return from_json(kind, members)
    return None


def write_private(path: Path, record: object) -> None:
    """Save `record` so that it outlasts a power cut, making its folder if need be.

    Raises `NotSaved`, also if the file that is there has a newer version.
    """
    members = {"version": _FIRST_VERSION, **to_json(record)}
    saved_version = _members_or_empty(path).get("version")
    if isinstance(saved_version, int) and saved_version > members["version"]:
        raise NotSaved(f"{display_path(path)} was written by a newer craze")
    with os_errors_as(f"cannot write {display_path(path)}", NotSaved):
        make_directories(path.parent)
        replace_file(path, encode(members) + b"\n")
        sync_file(path.parent)


def _read_json(path: Path) -> Any:
    return parse_json(read_text(path, _RECORD_BYTES).encode())


def _members_or_empty(path: Path) -> dict[str, object]:
    with suppress(OSError, DecodeError):
        if isinstance(value := _read_json(path), dict):
            return value
    return {}


def _privacy_fault(status: os.stat_result) -> str | None:
    if stat.S_ISLNK(status.st_mode):
        return "it is a symbolic link"
    if status.st_uid != os.geteuid():
        return f"it belongs to another user (uid {status.st_uid})"
    if (mode := status.st_mode & 0o777) & 0o077:
        return f"its mode is {mode:04o} and must be 0600"
    return None
