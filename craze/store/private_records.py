"""Small versioned JSON files that only their owner could have written, or can read."""

import os
import stat
from pathlib import Path
from typing import TypeVar

from craze.errors import Failure
from craze.store.paths import display_path
from craze.system.files import decode_text, os_error_text, read_bytes, replace_file
from protocol.codec import DecodeError, decode, encode
from protocol.frozen import frozen
from protocol.text import MIB

T = TypeVar("T")
_RECORD_BYTES = 16 * MIB


@frozen
class _Versioned:
    version: int


def read_private(kind: type[T], path: Path, version: int) -> T | None:
    """None if there is no such file. Raises `Failure`, and never repairs."""
    try:
        if not (fault := _fault(path.lstat())):
            data = decode_text(read_bytes(path, _RECORD_BYTES)).encode()
            if decode(_Versioned, data).version <= version:
                return decode(kind, data)
            fault = "it was written by a newer craze"
    except FileNotFoundError:
        return None
    except OSError as error:
        fault = os_error_text(error)
    except DecodeError as error:
        fault = str(error)
    raise Failure(f"cannot use {display_path(path)}: {fault}")


def write_private(path: Path, record: object) -> None:
    """Once this returns, the file outlasts a power cut. Raises `Failure`."""
    try:
        replace_file(path, encode(record) + b"\n")
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise Failure(f"cannot write {display_path(path)}: {os_error_text(error)}") from None


def _fault(status: os.stat_result) -> str:
    if stat.S_ISLNK(status.st_mode):
        return "it is a symbolic link"
    if status.st_uid != os.geteuid():
        return f"it belongs to another user (uid {status.st_uid})"
    if (mode := status.st_mode & 0o777) & 0o077:
        return f"its mode is {mode:04o} and must be 0600"
    return ""
