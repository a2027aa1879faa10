"""Checks of what is on disk: the index, journals, databases, worktrees and checkpoints."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import trio

from craze.fleet.doctor.findings import Checked, Finding
from craze.store.database import DamagedDatabase, Database
from craze.store.fleet_events import FLEET_EVENTS
from craze.store.index import read_index
from craze.store.index_file import UnreadableIndex, named_in_set_aside, set_aside_notice
from craze.store.index_selection import saved_sessions
from craze.store.journal_reader import UnreadableJournal, read_journal
from craze.store.messages import MESSAGES
from craze.store.notification_log import NOTIFICATION_LOG
from craze.store.paths import display_path
from craze.store.registry import live_hosts
from craze.store.runs import all_journals, journal_paths
from craze.store.session_metadata import METADATA, deleted_rows
from craze.system.ids import short_id
from craze.system.units import counted, listed
from craze.workspace.checkpoints.removal import sessions_with_checkpoints
from craze.workspace.cleanup import find_leftovers
from craze.workspace.worktrees.record import sessions_with_worktrees

_PRECIOUS, _DISPOSABLE = (METADATA, MESSAGES), (NOTIFICATION_LOG, FLEET_EVENTS)
_JOURNAL_FIX = "if it is damaged, delete that line or move the file away; else upgrade craze"


async def check_index() -> Checked:
    try:
        rows = saved_sessions(read_index())
    except UnreadableIndex as error:
        fix = "make it a file that you can read; until then no session is saved or loaded"
        return Checked("unreadable", [Finding(str(error), fix, "error")])
    findings = []
    if notice := set_aside_notice():
        fix = "add the corrected line to sessions.jsonl if you want it, and delete that file"
        findings.append(Finding(notice, fix))
    if homeless := [short_id(row.id) for row in rows if not os.path.isdir(row.cwd)]:  # noqa: ASYNC240, PTH112
        text = f"{counted(len(homeless), 'session')} whose directory is gone: {listed(homeless)}"
        findings.append(
            Finding(text, "`craze send ID -C DIR` if it was moved, or `craze purge ID`")
        )
    return Checked(counted(len(rows), "session"), findings)


async def check_journals(*, whole: bool) -> Checked:
    """Unless `whole`, only each header is read. A torn last line is no fault."""
    paths = journal_paths()
    reading = _of_journals(paths, whole)
    findings = await trio.to_thread.run_sync(lambda: list(reading), abandon_on_cancel=True)
    return Checked(counted(len(paths), "file") + (", read whole" if whole else ""), findings)


async def check_databases() -> Checked:
    present = [each for each in (*_PRECIOUS, *_DISPOSABLE) if each.path.exists()]
    findings = [await trio.to_thread.run_sync(_of_database, each) for each in present]
    return Checked(", ".join(each.name for each in present) or "none", [*filter(None, findings)])


async def check_workspaces(*, force: bool) -> Checked:
    """Any list of sessions that cannot be read ends the check, or their work would look stray."""
    worktrees, checkpoints = sessions_with_worktrees(), sessions_with_checkpoints()
    leftovers = (
        await find_leftovers(_known_sessions(), force=force) if worktrees or checkpoints else []
    )
    findings = [
        Finding(each.text, each.advice or _fix(bool(each.repair)), repair=each.repair)
        for each in leftovers
    ]
    counts = counted(len(worktrees), "worktree"), counted(len(checkpoints), "session")
    return Checked(", checkpoints of ".join(counts), findings)


def _fix(can_repair: bool) -> str:
    return "remove that" if can_repair else "correct or remove that file"


def _known_sessions() -> set[str]:
    """The index is read twice, so that neither a delete nor a restore slips between reads."""
    running = {host.craze_session_id for host in live_hosts(strict=True)}
    saved = {row.id for row in (*read_index(), *deleted_rows(), *read_index())}
    set_aside = named_in_set_aside({*sessions_with_worktrees(), *sessions_with_checkpoints()})
    return {*running, *saved, *set_aside, *all_journals()}


def _of_journals(paths: Sequence[Path], whole: bool) -> Iterator[Finding]:
    exposed = []
    for path in paths:
        with suppress(FileNotFoundError):
            if path.stat().st_mode & 0o077:
                exposed.append(path)
            try:
                deque(islice(read_journal(path), None if whole else 1), maxlen=0)
            except UnreadableJournal as error:
                yield Finding(str(error), _JOURNAL_FIX)
    if exposed:
        text = f"{counted(len(exposed), 'journal')} not private, and journals can hold secrets"
        yield Finding(text, "set the mode to 0600", repair=partial(_make_private, exposed))


async def _make_private(paths: Sequence[Path]) -> None:
    for path in paths:
        await trio.Path(path).chmod(0o600)


def _of_database(database: Database) -> Finding | None:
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
        return Finding(text, "delete it; it holds nothing to keep", "error", discard)
    return Finding(text, "restore it from a backup, or move it away to start afresh", "error")
