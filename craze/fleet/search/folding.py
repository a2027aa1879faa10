"""Folding the new part of journals into the search index, a batch at a time."""

import sqlite3
from collections import deque

from craze.fleet.search.index import SEARCH, put_passages
from craze.fleet.search.indexing import Job
from craze.fleet.search.passages import passages_of
from craze.store.earlier_runs import has_conversation
from craze.store.journal_events import EventReader
from craze.store.journal_reader import UnreadableJournal
from craze.store.runs import journal_root, read_run
from protocol.text import MIB
from protocol.transcript.model import SessionModel
from protocol.transcript.retention import KEEP_ALL

BATCH_BYTES = 8 * MIB


def index_batch(jobs: deque[Job]) -> list[str]:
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


def _index_part(db: sqlite3.Connection, job: Job, room: int) -> None:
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


def _add_run(db: sqlite3.Connection, job: Job) -> tuple[int, int, bool, bool] | None:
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
