"""A record of each host's process groups, so that those of a killed host can be ended later."""

import logging
import os
import signal
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from craze.errors import Failure
from craze.store.paths import cache_dir, existing_cache_dir
from craze.store.registry import is_host_alive
from craze.system import processes
from craze.system.files import error_text, read_bytes, replace_file
from protocol.codec import DecodeError, decode, encode, member
from protocol.frozen import frozen
from protocol.text import MIB

_VERSION = 1
_POLL_SECONDS = 0.02
_FOREIGN_RECORD_SECONDS = 7 * 24 * 3600
log = logging.getLogger(__name__)


@frozen(kw_only=True)
class ProcessGroup:
    pgid: int
    start: int | None = None
    """The leader's start time."""


@frozen(kw_only=True)
class GroupRecord:
    """The content of `<host id>.pgids`."""

    version: int = member(_VERSION, required=True)
    scope: str
    """The boot and namespace in which these ids were given out."""
    pid: int
    start: int | None = None
    mark: str
    """The value of `SPAWNER_VARIABLE` that the groups' members inherited."""
    groups: tuple[ProcessGroup, ...] = ()

    @property
    def is_sound(self) -> bool:
        """Whether the record is safe to act on. An empty mark would match unrelated processes."""
        ids = (group.pgid for group in self.groups)
        return bool(self.mark) and all(1 < pgid <= processes.MAX_PID for pgid in ids)


class GroupFile:
    """The `GroupWatcher` that keeps a host's record. The file exists only while a group runs."""

    def __init__(self, host_id: str) -> None:
        self._name = f"{host_id}.pgids"
        self._record = GroupRecord(
            scope=processes.pid_scope(),
            pid=os.getpid(),
            start=processes.start_time(os.getpid()),
            mark=processes.spawner_mark(),
        )

    def started(self, pgid: int) -> None:
        self._save(*self._record.groups, ProcessGroup(pgid=pgid, start=processes.start_time(pgid)))

    def ended(self, pgid: int) -> None:
        self._save(*(group for group in self._record.groups if group.pgid != pgid))

    def _save(self, *groups: ProcessGroup) -> None:
        self._record = replace(self._record, groups=groups)
        try:
            if groups:
                path = cache_dir("host-logs") / self._name
                replace_file(path, encode(self._record) + b"\n", durable=False)
            elif directory := existing_cache_dir("host-logs"):
                (directory / self._name).unlink(missing_ok=True)
        except (OSError, Failure) as error:  # The session goes on without the record.
            if groups:
                log.warning("cannot record the agent's process groups: %s", error_text(error))


def orphaned_groups() -> list[int]:
    """The groups that `reap_dead_hosts` would end. Never raises."""
    return [orphan.pgid for orphan in _orphans(_records_of_dead_hosts()) if orphan.remains()]


def reap_dead_hosts(grace: float = 2.0) -> list[int]:
    """End the groups of hosts that died, and return their ids. Never raises.

    With something to end it blocks for up to twice `grace`, so call it in a thread.
    """
    records = _records_of_dead_hosts()
    orphans = _orphans(records)
    reaped = [orphan.pgid for orphan in orphans if orphan.remains()]
    for number in (signal.SIGTERM, signal.SIGKILL):
        for orphan in orphans:
            if orphan.remains():
                processes.signal_group(orphan.pgid, number)
        deadline = time.monotonic() + grace
        while any(orphan.remains() for orphan in orphans) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
    for path in records:
        with suppress(OSError):
            path.unlink()
    return reaped


class _Orphan:
    """A dead host's group. An unrelated process may have been given its id since."""

    def __init__(self, group: ProcessGroup, mark: str) -> None:
        self.pgid = group.pgid
        self._mark = mark
        self._known = {(group.pgid, group.start)}

    def remains(self) -> bool:
        """Whether the group has members, and one of them proves that it is still the same group."""
        pids = processes.group_members(self.pgid)
        starts = {pid: processes.start_time(pid) for pid in (self.pgid, *pids)}
        present = {(pid, start) for pid, start in starts.items() if start is not None}
        if processes.exists(self.pgid):
            is_ours = (self.pgid, starts[self.pgid]) in present & self._known
        else:
            is_ours = bool(present & self._known) or self._mark in map(processes.spawner_of, pids)
        if is_ours:
            self._known |= present
        return is_ours and bool(pids)


def _orphans(records: dict[Path, GroupRecord]) -> list[_Orphan]:
    return [_Orphan(group, record.mark) for record in records.values() for group in record.groups]


def _records_of_dead_hosts() -> dict[Path, GroupRecord]:
    records = {}
    with suppress(OSError, Failure):
        directory = existing_cache_dir("host-logs")
        for path in directory.glob("*.pgids") if directory else ():
            with suppress(OSError, DecodeError):
                record = decode(GroupRecord, read_bytes(path, MIB))
                if record.version != _VERSION:
                    continue
                if record.scope != processes.pid_scope() or not record.is_sound:
                    _expire(path)
                elif _may_reap(path.stem, record):
                    records[path] = record
    return records


def _may_reap(host_id: str, record: GroupRecord) -> bool:
    """Whether a record's host is dead. Raises `OSError` if its lock cannot be examined."""
    # An orphaned agent may itself run craze, which must not end its own group halfway.
    if any(group.pgid == os.getpgrp() for group in record.groups):
        return False
    # `craze prompt` has no lock, and a stopping host gives its own up before its last step.
    return not is_host_alive(host_id) and not processes.may_still_run(record.pid, record.start)


def _expire(path: Path) -> None:
    """Remove a record from another boot or container once it is a week old.

    Its ids mean nothing here, but the other container may still need them.
    """
    if time.time() - path.stat().st_mtime > _FOREIGN_RECORD_SECONDS:
        path.unlink()
