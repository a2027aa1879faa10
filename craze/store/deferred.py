"""`deferred/ID.json`: work that waits for a time, for other sessions, or for a free slot.

A record says "when this holds, do that". Any process may add or remove one, and the hub's
scheduler carries them out. No record holds an environment or a key.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from craze.errors import Failure
from craze.store.paths import craze_dir, display_path
from craze.store.private_records import read_private, write_private
from craze.system.directories import make_directories
from craze.system.files import os_error_text
from craze.system.locks import LockFailed, lock_within
from protocol.codec import leftovers, member
from protocol.frozen import frozen
from protocol.times import Time

VERSION = 1
_LOCK_SECONDS = 30


@frozen(kw_only=True)
class Condition:
    """When deferred work is due. Every part must hold."""

    not_before: Time = ""
    after: tuple[str, ...] = ()
    """Sessions that must have completed, and passed their checks."""
    needs_slot: bool = False
    """The work counts against `max_working`."""
    spacing_group: str = ""
    """Records of one group begin a few seconds apart, since a burst can race a token's renewal."""
    unknown: Mapping[str, object] = leftovers()


@frozen
class LoadSession:
    """Give the session a host, which goes on with whatever the session's own records ask for."""

    TAG = ("type", "load")


@frozen
class RunRoutine:
    """Run the routine if its time has come, and wait for its next time."""

    TAG = ("type", "routine")
    name: str


@frozen
class OpenRoutinePull:
    """Open a draft pull request for the session of one of this routine's runs."""

    TAG = ("type", "routine_pull")
    name: str


@frozen
class UnknownAction:
    """The action of a later release. It is kept, and never due."""

    TAG = ("type", "")
    unknown: Mapping[str, object] = leftovers()


DeferredAction: TypeAlias = LoadSession | RunRoutine | OpenRoutinePull | UnknownAction


@frozen(kw_only=True)
class Deferred:
    version: int = member(VERSION, always=True)
    id: str
    """It names the file, so work with a fixed id is never stored twice."""
    session_id: str = ""
    """The session that the work is for, if there is one."""
    created_at: Time
    when: Condition
    action: DeferredAction
    begun_at: Time = ""
    """When a scheduler last began the action. If that scheduler died, the next takes it again."""
    failures: int = 0
    error: str = ""
    """Why the action last failed."""
    unknown: Mapping[str, object] = leftovers()


@frozen
class DeferredListing:
    records: tuple[Deferred, ...] = ()
    problems: tuple[str, ...] = ()
    """One line for each file that cannot be used."""


class DeferredStore:
    """The folder of records. Each method blocks, and raises `Failure`."""

    def __init__(self) -> None:
        self.folder = craze_dir() / "deferred"

    def listing(self) -> DeferredListing:
        records, problems = [], []
        for path in self.folder.glob("[!.]*.json"):
            try:
                if record := read_private(Deferred, path, VERSION):
                    records.append(record)
            except Failure as failure:
                problems.append(str(failure))
        return DeferredListing(tuple(records), tuple(problems))

    def find(self, record_id: str) -> Deferred | None:
        return read_private(Deferred, self._path(record_id), VERSION)

    def save(self, record: Deferred) -> None:
        with self._lock():
            write_private(self._path(record.id), record)

    def remove(self, record_id: str) -> None:
        with self._lock():
            self._path(record_id).unlink(missing_ok=True)

    def swap(self, old: Deferred, new: Deferred | None) -> bool:
        """Replace or remove `old`, unless somebody else has changed it since it was read."""
        with self._lock():
            if self.find(old.id) != old:
                return False
            if new:
                write_private(self._path(old.id), replace(new, id=old.id))
            else:
                self._path(old.id).unlink()
        return True

    def _path(self, record_id: str) -> Path:
        return self.folder / f"{record_id}.json"

    @contextmanager
    def _lock(self) -> Iterator[None]:
        try:
            make_directories(self.folder)
            if (lock := lock_within(self.folder / ".lock", _LOCK_SECONDS)) is None:
                raise LockFailed(f"another craze holds {display_path(self.folder)}")
            with lock:
                yield
        except OSError as error:
            said = os_error_text(error)
            raise Failure(f"cannot change {display_path(self.folder)}: {said}") from None
