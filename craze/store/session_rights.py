"""A record of what each running session may do, and of the process groups that act for it.

Every process that runs a session keeps one, including `craze prompt`, which has no socket to ask.
"""

import logging
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from actors import Latest
from craze.errors import Failure
from craze.store.paths import cache_dir, cache_path
from craze.system import processes
from craze.system.child import GroupWatcher
from craze.system.files import error_text, os_error_text, read_bytes, replace_file
from protocol.codec import DecodeError, decode, encode
from protocol.control.rights import Rights
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern
from protocol.text import MIB

FOLDER = "rights"
_NUMBER = lazy_pattern(rb"\d+")
_STALE_SECONDS = 7 * 24 * 3600
log = logging.getLogger(__name__)


@frozen(kw_only=True)
class RightsRecord:
    session_id: str
    rights: Rights
    pid: int
    start: int | None = None
    scope: str = ""
    """The boot and namespace in which the process ids were given out."""
    groups: tuple[int, ...] = ()
    """The groups of the agent, its commands and the checks. Each is also a POSIX session."""


class RightsFile:
    """Keeps one session's record. As a `GroupWatcher`, it passes each call on to `also`."""

    def __init__(self, session_id: str, rights: Rights, also: GroupWatcher) -> None:
        self.record = RightsRecord(
            session_id=session_id,
            rights=rights,
            pid=os.getpid(),
            start=processes.start_time(os.getpid()),
            scope=processes.pid_scope(),
        )
        self.level = Latest(rights.level)
        self._also = also
        self._path: Path | None = None

    @contextmanager
    def published(self) -> Iterator[None]:
        """Keep the record on disk until the block ends.

        If it cannot be written, a limited session gets a `Failure`: without the record, its
        commands would be taken for a person's.
        """
        _sweep()
        try:
            self._path = cache_dir(FOLDER) / f"{self.record.session_id}.json"
            self._write()
        except (OSError, Failure) as error:
            self.withdraw()
            if self.record.rights.flags:
                raise Failure(f"cannot record the session's limits: {error_text(error)}") from None
        try:
            yield
        finally:
            self.withdraw()

    def set_rights(self, rights: Rights) -> None:
        if rights != self.record.rights:
            self._save(replace(self.record, rights=rights))
            self.level.publish(rights.level)

    def started(self, pgid: int) -> None:
        self._save(replace(self.record, groups=(*self.record.groups, pgid)))
        self._also.started(pgid)

    def ended(self, pgid: int) -> None:
        self._save(replace(self.record, groups=tuple(g for g in self.record.groups if g != pgid)))
        self._also.ended(pgid)

    def _save(self, record: RightsRecord) -> None:
        self.record = record
        try:
            self._write()
        except OSError as error:
            log.warning("cannot record the session's rights: %s", os_error_text(error))

    def _write(self) -> None:
        if self._path:
            replace_file(self._path, encode(self.record) + b"\n", durable=False)

    def withdraw(self) -> None:
        path, self._path = self._path, None
        if path:
            with suppress(OSError):
                path.unlink()


def read_record(session_id: str, folder: Path | None = None) -> RightsRecord | None:
    """A session's record, or None if it is not running. Raises `Failure` if that is unknown."""
    return _if_running(_read((folder or cache_path(FOLDER)) / f"{session_id}.json"))


def running_records() -> list[RightsRecord]:
    """The records of all running sessions. Raises `Failure`."""
    return [record for path in _paths() if (record := _if_running(_read(path)))]


def records_with_groups(groups: Collection[int]) -> list[RightsRecord]:
    """The records of the running sessions that have any of these groups. Raises `Failure`.

    Most commands ask, so a record is decoded only if its text has one of the numbers.
    """
    numbers = {b"%d" % group for group in groups if group > 1}  # 0 and 1 are in any record.
    texts = (each for each in map(_read, _paths()) if numbers.intersection(_NUMBER.findall(each)))
    records = map(_if_running, texts)
    return [each for each in records if each and not set(groups).isdisjoint(each.groups)]


def _read(path: Path) -> bytes:
    try:
        return read_bytes(path, MIB)
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise Failure(f"cannot read a session's rights in {path}: {os_error_text(error)}") from None


def _if_running(data: bytes) -> RightsRecord | None:
    try:
        record = decode(RightsRecord, data)
    except DecodeError:  # A power cut can empty one.
        return None
    if record.scope != processes.pid_scope():
        return None
    return record if processes.may_still_run(record.pid, record.start) else None


def _sweep() -> None:
    """Remove what killed processes left. A recent record may be live in another container."""
    with suppress(OSError, Failure):
        for path in _paths():
            if time.time() - path.stat().st_mtime > _STALE_SECONDS and not read_record(path.stem):
                path.unlink()


def _paths() -> list[Path]:
    folder = cache_path(FOLDER)
    try:
        return [path for path in folder.iterdir() if path.suffix == ".json"]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise Failure(
            f"cannot read the sessions' rights in {folder}: {os_error_text(error)}"
        ) from None
