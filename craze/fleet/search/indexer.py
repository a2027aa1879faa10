"""Finding what the search index lacks of the journals, and having it added. It blocks."""

import os
import sqlite3
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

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
"""Hears how many bytes of journals are done, and of how many."""
BATCH_BYTES = 8 * MIB


@dataclass
class PendingJournal:
    path: str
    """From the journals' folder."""
    status: os.stat_result
    done_to: int = 0


def update_index(on_progress: OnProgress) -> list[str]:
    """A line for each journal that cannot be read. The caller has the index's turn.

    Each batch is one transaction, so a build that is cut short goes on where it stopped.
    """
    problems: list[str] = []
    jobs = _plan()
    total = _bytes_left(jobs)
    while jobs:
        on_progress(total - _bytes_left(jobs), total)
        problems += index_batch(jobs)
    return problems


def _bytes_left(jobs: deque[PendingJournal]) -> int:
    return sum(max(0, job.status.st_size - job.done_to) for job in jobs)


def _plan() -> deque[PendingJournal]:
    """What is new, oldest first. A session with a journal that is gone or edited starts over."""
    files = _journals()
    with SEARCH.reading() as db:
        runs = db.execute("SELECT path, id, session, inode, modified, read_to FROM runs").fetchall()
    spoiled = {run[2] for run in runs if not _only_grew(files.get(run[0]), *run[3:])}
    if spoiled:
        with SEARCH.writing() as db:
            for run in runs:
                if run[2] in spoiled:
                    drop_run(db, run[1])
    read_to = {run[0]: run[5] for run in runs if run[2] not in spoiled}
    jobs = (PendingJournal(path, status, read_to.get(path, 0)) for path, status in files.items())
    wanted = (job for job in jobs if job.done_to < job.status.st_size)
    return deque(sorted(wanted, key=_place))


def _place(job: PendingJournal) -> tuple[int, bool, str]:
    """A session's runs come in order, since the first decides whether a later replay counts."""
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


def _only_grew(status: os.stat_result | None, inode: str, modified: int, read_to: int) -> bool:
    if status is None or str(status.st_ino) != inode:
        return False
    return status.st_size > read_to or (status.st_size, status.st_mtime_ns) == (read_to, modified)


def index_batch(jobs: deque[PendingJournal]) -> list[str]:
    """Take the jobs that it finishes off `jobs`, and say which journals cannot be read."""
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
    """Fold from the last point of rest, so that a phrase across chunks is whole, and once."""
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
    # Lines that came meanwhile must count as growth, or the new time would pass for an edit.
    read_to = min(job.done_to, job.status.st_size)
    db.execute(
        "UPDATE runs SET modified = ?, read_to = ?, resume_at = ?, damaged = ? WHERE id = ?",
        (job.status.st_mtime_ns, read_to, resume_at, damaged or reader.damaged > 0, run),
    )


def _add_run(db: sqlite3.Connection, job: PendingJournal) -> tuple[int, int, bool, bool] | None:
    """A replay counts only where no earlier run has the conversation that it repeats."""
    if (run := read_run(journal_root() / job.path)) is None:
        return None
    was_told = db.execute(
        """SELECT 1 FROM runs JOIN passages ON run = runs.id
        WHERE session = ? AND kind != 'context' LIMIT 1""",
        (run.session_id,),
    ).fetchone()
    # A run with a number has a replay only if it counts, and may still be writing it.
    with_replay = bool(run.number) or (not was_told and has_conversation(run))
    of_file = job.path, str(job.status.st_ino), with_replay
    added = db.execute(
        "INSERT INTO runs VALUES (NULL, ?, ?, 0, 0, 0, ?, ?, ?, ?, ?, ?, 0)",
        (*of_file, run.session_id, run.incarnation, run.provider, run.workspace, run.started_at),
    )
    return added.lastrowid or 0, 0, with_replay, False


def _is_at_rest(model: SessionModel) -> bool:
    """Whether a new fold could begin here, and give the entries that this one would."""
    if model.main.open_kind or model.asks or model.replaying:
        return False
    return not any(child.open_kind for child in model.subs.values())
