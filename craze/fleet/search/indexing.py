"""Finding what the search index lacks of the journals, and having it added. It blocks."""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from craze.fleet.search.index import SEARCH, drop_run
from craze.store.runs import journal_root, read_runs, run_order

OnProgress: TypeAlias = Callable[[int, int], object]
"""Hears how many bytes of journals are done, and of how many."""


@dataclass
class Job:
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
        from craze.fleet.search.folding import index_batch

        on_progress(total - _bytes_left(jobs), total)
        problems += index_batch(jobs)
    return problems


def _bytes_left(jobs: deque[Job]) -> int:
    return sum(max(0, job.status.st_size - job.done_to) for job in jobs)


def _plan() -> deque[Job]:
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
    jobs = (Job(path, status, read_to.get(path, 0)) for path, status in files.items())
    wanted = (job for job in jobs if job.done_to < job.status.st_size)
    return deque(sorted(wanted, key=_place))


def _place(job: Job) -> tuple[int, bool, str]:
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
