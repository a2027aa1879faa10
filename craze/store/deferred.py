"""`deferred/ID.json`: work that waits for a time, for other sessions, or for a free slot.

A record says "when this holds, do that". Any process may add or remove one, and the hub's
scheduler carries them out. No record holds an environment or a key.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from craze.errors import Failure
from craze.store.config_tables import PoolConfig
from craze.store.paths import craze_dir, display_path
from craze.store.private_records import read_private, write_private
from craze.system.files import folder_stamp, os_errors_as
from craze.system.locks import require_lock
from protocol.codec import leftovers, member
from protocol.control.launch import LaunchSpec
from protocol.control.results import Check
from protocol.frozen import frozen
from protocol.times import Time, parse_time

VERSION = 1
MOST_FAILURES = 3
_LOCK_SECONDS = 30


@frozen(kw_only=True)
class Condition:
    """When deferred work is due. Every part must hold."""

    not_before: Time = ""
    after: tuple[str, ...] = ()
    """Sessions that must have completed, and passed their checks."""
    after_turn: bool = False
    """The record's own session must have done so, or have been stopped."""
    needs_slot: bool = False
    """The work counts against `max_working`."""
    spacing_group: str = ""
    """Records of one group begin a few seconds apart, since a burst can race a token's renewal."""
    unknown: Mapping[str, object] = leftovers()


@frozen
class ReloadSession:
    """Give a limited session a host, if it has none. That host goes on with the stored turn."""

    TAG = ("type", "load")


@frozen
class RecoverSession:
    """Have an interrupted session go on with its turn."""

    TAG = ("type", "recover")


@frozen(kw_only=True)
class StartSession:
    """Start the session for the first time, and send it its prompt."""

    TAG = ("type", "start")
    workspace: str
    spec: LaunchSpec
    """It is already held to the rights of whoever asked."""
    prompt: str
    title: str = ""
    check: Check | None = None
    land: bool = False
    remember_provider: bool = False
    request_id: str = ""
    request_hash: str = ""
    unknown: Mapping[str, object] = leftovers()


@frozen
class LandSession:
    """Land the session's work."""

    TAG = ("type", "land")


@frozen
class WatchCi:
    """Watch the CI of the pull request that was opened here for a session of another machine."""

    TAG = ("type", "ci")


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


@frozen(kw_only=True)
class FollowJob:
    """Bring home the work of a pool's job after each turn, and at last remove the job.

    Its record names no session, so that nothing which calls off the session's work removes it.
    """

    TAG = ("type", "job")
    name: str
    session_id: str
    starter: str
    """The id of the record that submits the job, and starts the session in it."""
    pool: str
    settings: PoolConfig
    """As they were at the submission."""


@frozen
class UnknownAction:
    """The action of a later release. It is kept, and never due."""

    TAG = ("type", "")
    unknown: Mapping[str, object] = leftovers()


DeferredAction: TypeAlias = (
    ReloadSession
    | RecoverSession
    | StartSession
    | LandSession
    | WatchCi
    | RunRoutine
    | OpenRoutinePull
    | FollowJob
    | UnknownAction
)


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
    """Set while the action is under way. If its scheduler died, the next takes it again."""
    failures: int = 0
    error: str = ""
    """Why the action last failed."""
    job: str = ""
    """For a start in a pool, the name of its job."""
    job_pending: str = ""
    """Why that job does not run yet. It is empty until the job has been submitted."""
    withdrawn: bool = False
    """Its session was stopped before it started. The record is then all that there is of it."""
    unknown: Mapping[str, object] = leftovers()

    @property
    def has_failed(self) -> bool:
        return self.failures >= MOST_FAILURES

    @property
    def is_pending(self) -> bool:
        """Whether this release may still carry the record out."""
        return not (self.has_failed or self.withdrawn or isinstance(self.action, UnknownAction))

    @property
    def lands(self) -> bool:
        action = self.action
        return isinstance(action, LandSession) or (isinstance(action, StartSession) and action.land)


def limit_id(session_id: str) -> str:
    """The id of the record that reloads a limited session."""
    return f"limit-{session_id}"


def recovery_id(session_id: str) -> str:
    """The id of the record that recovers an interrupted session once there is a slot."""
    return f"recover-{session_id}"


def task_id(session_id: str) -> str:
    """The id of the record that starts the session, and then lands it."""
    return f"task-{session_id}"


def resume_id(session_id: str) -> str:
    """The id of the record that gives a session of a pool a host again."""
    return f"resume-{session_id}"


def job_id(job: str) -> str:
    """The id of the record that follows a pool's job."""
    return f"job-{job}"


@frozen
class DeferredListing:
    records: tuple[Deferred, ...] = ()
    problems: tuple[str, ...] = ()
    """One line for each file that cannot be used."""


class DeferredStore:
    """The folder of records. Each method blocks, and raises `Failure`."""

    def __init__(self) -> None:
        self.folder = craze_dir() / "deferred"

    def stamp(self) -> float | None:
        return folder_stamp(self.folder)

    def touch(self) -> None:
        """Make the scheduler look again, for a change that it does not watch."""
        with suppress(OSError):
            os.utime(self.folder)

    def tasks(self) -> tuple[Deferred, ...]:
        """The records that start or land sessions, oldest first."""
        return tuple(sorted(self.listing(task_id("*")).records, key=lambda each: each.id))

    def listing(self, names: str = "[!.]*") -> DeferredListing:
        records, problems = [], []
        for path in self.folder.glob(f"{names}.json"):
            try:
                if record := read_private(Deferred, path, VERSION):
                    records.append(_checked(record, path))
            except Failure as failure:
                problems.append(str(failure))
        return DeferredListing(tuple(records), tuple(problems))

    def find(self, record_id: str) -> Deferred | None:
        return read_private(Deferred, self._path(record_id), VERSION)

    def save(self, record: Deferred) -> None:
        with self._lock():
            write_private(self._path(record.id), record)

    def save_unless_pending(self, record: Deferred) -> None:
        """Like `save`, but keep a pending record with the same id, whose action may have begun."""
        with self._lock():
            if not ((earlier := self.find(record.id)) and earlier.is_pending):
                write_private(self._path(record.id), record)

    def remove(self, record_id: str) -> None:
        if self._path(record_id).exists():
            with self._lock():
                self._path(record_id).unlink(missing_ok=True)

    def withdraw(self, session_id: str, *, keep_start: bool = True) -> bool:
        """Call off all that would be done for a session, and say whether there was anything."""
        if not self._of_session(session_id):
            return False
        with self._lock():
            records = self._of_session(session_id)
            for record in records:
                if keep_start and isinstance(record.action, StartSession):
                    write_private(self._path(record.id), replace(record, withdrawn=True))
                else:
                    self._path(record.id).unlink()
        return any(not record.withdrawn for record in records)

    def _of_session(self, session_id: str) -> list[Deferred]:
        return [each for each in self.listing().records if each.session_id == session_id]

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
        with (
            os_errors_as(f"cannot change {display_path(self.folder)}"),
            require_lock(self.folder / ".lock", _LOCK_SECONDS),
        ):
            yield


def _checked(record: Deferred, path: Path) -> Deferred:
    """Raises `Failure` for a record that was copied or edited, and would trip the scheduler."""
    try:
        parse_time(record.created_at)
        parse_time(record.when.not_before or record.created_at)
    except ValueError:
        raise Failure(f"cannot use {display_path(path)}: a time in it cannot be read") from None
    if record.id != path.stem:
        raise Failure(f"cannot use {display_path(path)}: its id is not its name")
    return record
