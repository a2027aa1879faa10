"""Checks and measures what is on disk: the index, journals, databases and worktrees."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path

import trio

from craze.client.hub_finder import reach_hub
from craze.errors import Failure
from craze.fleet.doctor.findings import DoctorFinding, DoctorReport
from craze.fleet.search.index import SEARCH, lock_index
from craze.store.copies import copied_sessions
from craze.store.database import DamagedDatabase, Database
from craze.store.deferred import DeferredStore, LandSession, StartSession
from craze.store.fleet_events import FLEET_EVENTS
from craze.store.index import read_index
from craze.store.index_file import UnreadableIndex, named_in_set_aside, set_aside_notice
from craze.store.index_selection import saved_sessions
from craze.store.journal_reader import UnreadableJournal, read_journal
from craze.store.messages import MESSAGES
from craze.store.notification_log import NOTIFICATION_LOG
from craze.store.paths import cache_path, craze_dir, display_path
from craze.store.registry import live_hosts
from craze.store.runs import all_journals, journal_paths
from craze.store.session_metadata import METADATA, deleted_rows
from craze.system.ids import short_id
from craze.system.units import counted, listed
from craze.workspace.checkpoints.removal import sessions_with_checkpoints
from craze.workspace.cleanup import find_leftovers
from craze.workspace.worktrees.record import kept_dir, sessions_with_worktrees
from protocol.frozen import frozen

_PRECIOUS, _DISPOSABLE = (METADATA, MESSAGES), (NOTIFICATION_LOG, FLEET_EVENTS)
_JOURNAL_FIX = "if it is damaged, delete that line or move the file away; else upgrade craze"
_NO_INDEX = DoctorReport("no index yet: the first search builds it")
_BLOCK_BYTES = 512


async def check_index() -> DoctorReport:
    try:
        rows = saved_sessions(read_index())
    except UnreadableIndex as error:
        fix = "make it a file that you can read; until then no session is saved or loaded"
        return DoctorReport("unreadable", [DoctorFinding(str(error), fix, "error")])
    findings = []
    if notice := set_aside_notice():
        fix = "add the corrected line to sessions.jsonl if you want it, and delete that file"
        findings.append(DoctorFinding(notice, fix))
    # A routine removes the worktrees of its own earlier runs.
    others = (r for r in rows if not any(e.startswith("routine-") for e in r.saved_launch.labels))
    if misplaced := [short_id(row.id) for row in others if not os.path.isdir(row.cwd)]:  # noqa: ASYNC240, PTH112
        text = f"{counted(len(misplaced), 'session')} whose directory is gone: {listed(misplaced)}"
        findings.append(
            DoctorFinding(text, "`craze send ID -C DIR` if it was moved, or `craze purge ID`")
        )
    return DoctorReport(counted(len(rows), "session"), findings)


async def check_journals(*, whole: bool) -> DoctorReport:
    """Check that the journals are private and readable.

    Unless `whole`, only their headers are read. A half-written last line is no fault.
    """
    paths = journal_paths()
    reading = _journal_findings(paths, whole)
    findings = await trio.to_thread.run_sync(lambda: list(reading), abandon_on_cancel=True)
    return DoctorReport(counted(len(paths), "file") + (", read whole" if whole else ""), findings)


async def check_databases() -> DoctorReport:
    present = [each for each in (*_PRECIOUS, *_DISPOSABLE) if each.path.exists()]
    findings = [await trio.to_thread.run_sync(_database_finding, each) for each in present]
    return DoctorReport(
        ", ".join(each.name for each in present) or "none", [*filter(None, findings)]
    )


async def check_deferred() -> DoctorReport:
    """Look for deferred work that cannot be read, has failed, or has no hub to carry it out."""
    listing = await trio.to_thread.run_sync(DeferredStore().listing)
    findings = [DoctorFinding(each, "mend the file, or remove it") for each in listing.problems]
    for record in listing.records:
        short = short_id(record.session_id)
        if not record.has_failed or record.withdrawn:
            continue
        match record.action:
            case StartSession():
                what, fix = f"session {short} could not start", f"`craze new --load {short}`"
            case LandSession():
                what, fix = f"session {short} did not land", f"`craze land {short}`"
            case _:
                findings.append(
                    DoctorFinding(f"{record.id} failed: {record.error}", "see the hub's log")
                )
                continue
        findings.append(DoctorFinding(f"{what}: {record.error}", f"put that right, and run {fix}"))
    if pending := sum(record.is_pending for record in listing.records):
        try:
            await reach_hub(start=False)
        except Failure:
            text, start = "work is waiting, and no hub runs", partial(reach_hub, start=True)
            findings.append(DoctorFinding(text, "start the hub", repair=start))
    return DoctorReport(f"{pending} waiting" if pending else "none", findings)


async def check_workspaces(*, force: bool) -> DoctorReport:
    """Look for worktrees and checkpoints that belong to no session.

    If any list of sessions cannot be read, the check fails, or their work would look stray.
    """
    worktrees, checkpoints = sessions_with_worktrees(), sessions_with_checkpoints()
    leftovers = (
        await find_leftovers(_known_sessions(), force=force) if worktrees or checkpoints else []
    )
    findings = [
        DoctorFinding(each.text, each.advice or _fix(bool(each.repair)), repair=each.repair)
        for each in leftovers
    ]
    sessions = counted(len(checkpoints), "session")
    summary = f"{counted(len(worktrees), 'worktree')}, checkpoints of {sessions}"
    if kept := len([*kept_dir().glob("*/")]):  # `purge_after` has nobody to tell of them.
        summary += f", ignored files of {counted(kept, 'purged worktree')}"
        summary += f" in {display_path(kept_dir())}"
    return DoctorReport(summary, findings)


def _fix(can_repair: bool) -> str:
    return "remove that" if can_repair else "correct or remove that file"


def _known_sessions() -> set[str]:
    """Collect the id of every session.

    The index is read twice, so that a session that is deleted or restored meanwhile is not missed.
    """
    waiting = {record.session_id for record in DeferredStore().tasks()}
    running = {host.craze_session_id for host in live_hosts(strict=True)}
    saved = {row.id for row in (*read_index(), *deleted_rows(), *read_index())}
    set_aside = named_in_set_aside({*sessions_with_worktrees(), *sessions_with_checkpoints()})
    return {*running, *saved, *set_aside, *all_journals(), *waiting, *copied_sessions()}


def _journal_findings(paths: Sequence[Path], whole: bool) -> Iterator[DoctorFinding]:
    exposed = []
    for path in paths:
        with suppress(FileNotFoundError):
            if path.stat().st_mode & 0o077:
                exposed.append(path)
            try:
                deque(islice(read_journal(path), None if whole else 1), maxlen=0)
            except UnreadableJournal as error:
                yield DoctorFinding(str(error), _JOURNAL_FIX)
    if exposed:
        text = f"{counted(len(exposed), 'journal')} not private, and journals can hold secrets"
        yield DoctorFinding(text, "set the mode to 0600", repair=partial(_make_private, exposed))


async def _make_private(paths: Sequence[Path]) -> None:
    for path in paths:
        await trio.Path(path).chmod(0o600)


def _database_finding(database: Database) -> DoctorFinding | None:
    try:
        with database.reading() as db:
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
        if verdict == "ok":
            return None
        text = f"{display_path(database.path)} is damaged: {' '.join(verdict.split())}"
    except DamagedDatabase as error:
        text = str(error)
    if database in _DISPOSABLE:
        discard = partial(trio.to_thread.run_sync, database.discard)
        return DoctorFinding(text, "delete it; it holds nothing to keep", "error", discard)
    return DoctorFinding(text, "restore it from a backup, or move it away to start afresh", "error")


async def check_search() -> DoctorReport:
    if not SEARCH.path.exists():
        return _NO_INDEX
    try:
        journals = await trio.to_thread.run_sync(_count_journals, abandon_on_cancel=True)
    except Failure as failure:
        fix = "remove it; the next search builds it again"
        return DoctorReport(
            "an index that cannot be used",
            [DoctorFinding(str(failure), fix, repair=_remove_search_index)],
        )
    if not SEARCH.path.exists():  # `lock_index` has discarded an earlier release's index.
        return _NO_INDEX
    return DoctorReport(
        f"{counted(journals, 'journal')} in {SEARCH.path.stat().st_size / 1e6:,.1f} MB"
    )


def _count_journals() -> int:
    with lock_index(trio.from_thread.check_cancelled), SEARCH.reading() as db:
        db.execute("SELECT rowid FROM trigrams WHERE trigrams MATCH 'the' LIMIT 1").fetchall()
        return len(db.execute("SELECT * FROM runs").fetchall())


async def _remove_search_index() -> None:
    def remove() -> None:
        with lock_index(trio.from_thread.check_cancelled):
            SEARCH.discard()

    await trio.to_thread.run_sync(remove)


@frozen
class DiskUsage:
    path: str
    bytes: int


def measure_disk() -> list[DiskUsage]:
    """Measure each entry of craze's directory and of its cache, largest first. It blocks."""
    roots = dict.fromkeys((craze_dir(), cache_path("hosts").parent))
    found = [DiskUsage(str(path), _bytes_under(path)) for root in roots for path in root.glob("*")]
    return sorted(found, key=lambda usage: (-usage.bytes, usage.path))


def _bytes_under(top: Path) -> int:
    """Measure as `du` does: count blocks, a hard link once, and follow no symbolic link."""
    blocks: dict[tuple[int, int], int] = {}
    walked = () if top.is_symlink() else os.walk(top)
    inside = (Path(folder, name) for folder, folders, files in walked for name in folders + files)
    for path in chain([top], inside):
        with suppress(OSError):
            status = path.lstat()
            blocks[status.st_dev, status.st_ino] = status.st_blocks
    return sum(blocks.values()) * _BLOCK_BYTES
