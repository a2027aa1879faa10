"""Brings the search index up to date with the journals, a batch at a time. It blocks."""

import os
import sqlite3
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from craze.fleet.search.index import SEARCH, drop_run, put_passages
from craze.fleet.search.passages import passages_of
from craze.store.earlier_runs import has_conversation
from craze.store.journal_events import EventReader
from craze.store.journal_reader import UnreadableJournal
from craze.store.runs import journal_root, read_run, read_runs, run_order
from protocol.text import MIB
from protocol.transcript.model import SessionModel
from protocol.transcript.retention import KEEP_ALL

OnProgress: TypeAlias = Callable[[int, int], object]
"""Called with the bytes of journal that are indexed, and the total."""
BATCH_BYTES = 8 * MIB


@dataclass
class PendingJournal:
    """A journal that has lines left to index."""

    path: str
    """The path, relative to the folder of all journals."""
    status: os.stat_result
    done_to: int = 0


class _IndexedRun(NamedTuple):
    path: str
    id: int
    session: str
    inode: str
    modified: int
    read_to: int


def update_index(on_progress: OnProgress) -> list[str]:
    """Index what is new, and return a line for each journal that cannot be read.

    The caller holds `lock_index`. Each batch is one transaction, so a build that is cut short goes
    on where it stopped.
    """
    problems: list[str] = []
    jobs = _pending_journals()
    total = _bytes_left(jobs)
    while jobs:
        on_progress(total - _bytes_left(jobs), total)
        problems += index_batch(jobs)
    return problems


def _bytes_left(jobs: deque[PendingJournal]) -> int:
    return sum(max(0, job.status.st_size - job.done_to) for job in jobs)


def _pending_journals() -> deque[PendingJournal]:
    """List the journals with lines to index, oldest first.

    If a journal is gone or was edited, its whole session is indexed again.
    """
    files = _journals()
    with SEARCH.reading() as db:
        rows = db.execute("SELECT path, id, session, inode, modified, read_to FROM runs")
        runs = [_IndexedRun(*row) for row in rows]
    spoiled = {run.session for run in runs if not _only_grew(files.get(run.path), run)}
    if spoiled:
        with SEARCH.writing() as db:
            for run in runs:
                if run.session in spoiled:
                    drop_run(db, run.id)
    read_to = {run.path: run.read_to for run in runs if run.session not in spoiled}
    jobs = (PendingJournal(path, status, read_to.get(path, 0)) for path, status in files.items())
    wanted = (job for job in jobs if job.done_to < job.status.st_size)
    return deque(sorted(wanted, key=_run_order))


def _run_order(job: PendingJournal) -> tuple[int, bool, str]:
    """Give the key that sorts a session's runs in order.

    The first run decides whether a later one's replay is indexed.
    """
    runs = read_runs([journal_root() / job.path])
    return run_order(runs[0]) if runs else (0, False, job.path)


def _journals() -> dict[str, os.stat_result]:
    files = {}
    with suppress(FileNotFoundError), os.scandir(journal_root()) as folders:
        for folder in filter(os.DirEntry.is_dir, folders):
            with suppress(FileNotFoundError), os.scandir(folder) as entries:
                for entry in (entry for entry in entries if entry.name.endswith(".jsonl")):
                    with suppress(FileNotFoundError):
                        files[f"{folder.name}/{entry.name}"] = entry.stat()
    return files


def _only_grew(status: os.stat_result | None, run: _IndexedRun) -> bool:
    if status is None or str(status.st_ino) != run.inode:
        return False
    is_unchanged = (status.st_size, status.st_mtime_ns) == (run.read_to, run.modified)
    return is_unchanged or status.st_size > run.read_to


def index_batch(jobs: deque[PendingJournal]) -> list[str]:
    """Index up to `BATCH_BYTES`, and take the finished journals off `jobs`.

    Return a line for each journal that cannot be read.
    """
    room, problems = BATCH_BYTES, []
    with SEARCH.writing() as db:
        while jobs and room > 0:
            job, before = jobs[0], jobs[0].done_to
            try:
                _index_part(db, job, room)
            except UnreadableJournal as failure:
                problems.append(str(failure))
                job.done_to = job.status.st_size
            room -= job.done_to - before
            if job.done_to >= job.status.st_size:
                jobs.popleft()
    return problems


def _index_part(db: sqlite3.Connection, job: PendingJournal, room: int) -> None:
    """Index about `room` more bytes of a journal.

    The fold starts where no entry was open, so a phrase that was streamed in chunks is indexed
    whole, and once.
    """
    query = "SELECT id, resume_at, with_replay, damaged FROM runs WHERE path = ?"
    if not (known := db.execute(query, (job.path,)).fetchone() or _add_run(db, job)):
        job.done_to = job.status.st_size
        return
    run, resume_at, with_replay, damaged = known
    reader = EventReader(journal_root() / job.path, resume_at, with_replay=with_replay)
    model, goal = SessionModel(retention=KEEP_ALL), min(job.done_to + room, job.status.st_size)
    for seq, event in reader:
        model.fold(seq, event)
        if _is_at_rest(model):
            resume_at = reader.offset
        if reader.offset >= (goal if resume_at == reader.offset else job.status.st_size):
            job.done_to = reader.offset
            break
    else:
        job.done_to = job.status.st_size
    put_passages(db, run, passages_of(model))
    # Record no more than the size first seen, or lines added meanwhile would look like an edit.
    read_to = min(job.done_to, job.status.st_size)
    db.execute(
        "UPDATE runs SET modified = ?, read_to = ?, resume_at = ?, damaged = ? WHERE id = ?",
        (job.status.st_mtime_ns, read_to, resume_at, damaged or reader.damaged > 0, run),
    )


def _add_run(db: sqlite3.Connection, job: PendingJournal) -> tuple[int, int, bool, bool] | None:
    """Add a journal's row.

    A history that a load replayed is indexed only if no earlier run has that conversation.
    """
    if (run := read_run(journal_root() / job.path)) is None:
        return None
    has_passages = db.execute(
        """SELECT 1 FROM runs JOIN passages ON run = runs.id
        WHERE session = ? AND kind != 'context' LIMIT 1""",
        (run.session_id,),
    ).fetchone()
    # A numbered run journals a replay only if no earlier run has it, and may be writing it still.
    with_replay = bool(run.number) or (not has_passages and has_conversation(run))
    of_file = job.path, str(job.status.st_ino), with_replay
    added = db.execute(
        "INSERT INTO runs VALUES (NULL, ?, ?, 0, 0, 0, ?, ?, ?, ?, ?, ?, 0)",
        (*of_file, run.session_id, run.incarnation, run.provider, run.workspace, run.started_at),
    )
    return added.lastrowid or 0, 0, with_replay, False


def _is_at_rest(model: SessionModel) -> bool:
    """Say whether a new fold could start here, and give the same entries as this one."""
    if model.main.open_kind or model.asks or model.replaying:
        return False
    return not any(child.open_kind for child in model.subs.values())
