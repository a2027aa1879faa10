"""What sandboxes keep on disk: a session's private folders, its denials, and scratch space."""

import atexit
import time
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.store.host_patterns import HostPattern
from craze.store.paths import SCRATCH, cache_dir, craze_dir, display_path
from craze.system.directories import make_directories, remove_tree
from craze.system.files import os_error_text
from craze.system.ids import host_id, is_session_id
from craze.system.locks import Lock, try_lock
from protocol.codec import DecodeError, decode, encode, member
from protocol.frozen import frozen
from protocol.text import MIB

_DENIALS = "denials.jsonl"


@frozen(kw_only=True)
class Denial:
    version: int = member(1, always=True)
    at: float
    session_id: str
    host: str
    why: str


def sandboxes_dir() -> Path:
    """The directory that has a folder for each sandboxed session, until it is purged."""
    return craze_dir() / "sandboxes"


def remove_sandbox_files(session_id: str) -> None:
    """Remove a session's private folders and denials. Raises `Failure`."""
    try:
        if is_session_id(session_id) and (folder := sandboxes_dir() / session_id).exists():
            remove_tree(folder)
    except OSError as error:
        raise Failure(f"cannot remove {display_path(folder)}: {os_error_text(error)}") from None


def record_denial(session_id: str, host: HostPattern, why: str) -> None:
    """Log a refused connection. The log is rotated at 1 MiB, and a failed write is ignored."""
    path = sandboxes_dir() / session_id / _DENIALS
    denial = Denial(at=time.time(), session_id=session_id, host=str(host), why=why)
    with suppress(OSError):
        make_directories(path.parent)
        if path.exists() and path.stat().st_size > MIB:
            path.replace(path.with_suffix(".old"))
        with path.open("ab") as file:
            file.write(encode(denial) + b"\n")


class DenialReader:
    def __init__(self) -> None:
        self._read_to: dict[Path, int] = {}

    def take_new(self) -> list[Denial]:
        """The denials of all sessions since the last call, oldest first."""
        denials = []
        for path in sandboxes_dir().glob(f"*/{_DENIALS}"):
            for line in self._new_lines(path):
                with suppress(DecodeError):
                    denials.append(decode(Denial, line))
        return sorted(denials, key=lambda denial: denial.at)

    def _new_lines(self, path: Path) -> list[bytes]:
        with suppress(FileNotFoundError), path.open("rb") as file:
            start = self._read_to.get(path, 0)
            file.seek(start if start <= path.stat().st_size else 0)
            *lines, unfinished = file.read().split(b"\n")
            self._read_to[path] = file.tell() - len(unfinished)
            return lines
        return []


def make_scratch() -> Path:
    """Make a folder that lasts as long as this process. Raises `Failure` or `OSError`.

    The folders of killed processes are removed first.
    """
    folder = cache_dir(SCRATCH)
    for abandoned in filter(None, map(try_lock, folder.glob("*.lock"))):
        _remove_scratch(abandoned)
    while (lock := try_lock(folder / f"{host_id()}.lock")) is None:
        pass  # Another process took the new lock for an abandoned one.
    atexit.register(_remove_scratch, lock)
    (scratch := lock.path.with_suffix("")).mkdir(mode=0o700)
    return scratch


def _remove_scratch(lock: Lock) -> None:
    with lock:
        with suppress(OSError):
            remove_tree(lock.path.with_suffix(""))
        lock.path.unlink(missing_ok=True)
