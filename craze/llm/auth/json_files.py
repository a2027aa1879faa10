"""The small JSON files of the native directory: private, versioned, and replaced whole."""

from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from craze.errors import Failure
from craze.system.directories import make_directories
from craze.system.files import decode_text, os_error_text, read_bytes, replace_file
from protocol import codec, json_text
from protocol.text import MIB

T = TypeVar("T")
_VERSION = 1


class NotSaved(Failure):
    pass


def read_document(path: Path, kind: type[T]) -> T | None:
    """None if the file is missing, damaged or of a newer version. craze can rebuild each."""
    members = _members(path)
    with suppress(codec.DecodeError):
        if members and members.pop("version", _VERSION) == _VERSION:
            return codec.from_json(kind, members)
    return None


def write_document(path: Path, document: object) -> None:
    """Raises `NotSaved`. A file of a newer version is never replaced."""
    if _members(path).get("version", _VERSION) != _VERSION:
        raise NotSaved(f"{path} was written by a newer craze")
    try:
        make_directories(path.parent)
        replace_file(path, codec.encode({"version": _VERSION, **codec.to_json(document)}) + b"\n")
    except OSError as error:
        raise NotSaved(f"cannot write {path}: {os_error_text(error)}") from None


def _members(path: Path) -> dict[str, object]:
    with suppress(OSError, ValueError):
        if isinstance(value := json_text.loads(decode_text(read_bytes(path, MIB)).encode()), dict):
            return value
    return {}
