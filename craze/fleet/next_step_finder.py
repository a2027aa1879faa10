"""Gathers the facts for `next_step`, and keeps them until a file shows that they have changed.

A session's records cost a few small reads, and measuring its worktree costs several git processes.
So each is kept with the dates of the files that it depends on, and asking again only looks at those
dates. No such file shows an edit by hand in a worktree: for that, a caller uses `forget`.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import trio

from actors import fan_out
from craze.errors import Failure
from craze.fleet.next_step import NextStep, SessionRecords, WorkFacts, next_step
from craze.store.ci_records import PullState, pull_path, read_ci
from craze.store.landings import landing_of, landing_path
from craze.store.read_marks import read_count
from craze.store.turn_results import ResultStore
from craze.system.ids import is_session_id
from craze.workspace.git import Git
from craze.workspace.repository import branch_at, find_repository
from craze.workspace.worktrees.merged import has_reached_target
from craze.workspace.worktrees.own_work import work_size
from craze.workspace.worktrees.record import Worktree, record_path, worktree_of
from craze.workspace.worktrees.target import target_of
from protocol.transcript.results import as_host_died, summary_of

_Dates: TypeAlias = tuple[int, ...]


@dataclass
class _Followed:
    """What is known of one session."""

    record_files: tuple[str, ...]
    records_key: object = None
    """The dates of `record_files` when `records` was read, and whether a host ran then."""
    records: SessionRecords = SessionRecords()  # noqa: RUF009 - it is frozen
    worktree: Worktree | None = None
    git_files: tuple[str, ...] = ()
    work_key: object = None
    """The present state of all that `work` depends on."""
    measured_key: object = None
    work: WorkFacts | None = None


class NextStepFinder:
    """Call `read_records`, and then `measure`. Neither raises, and `step_of` works at any time."""

    def __init__(self) -> None:
        self._followed: dict[str, _Followed] = {}

    async def read_records(self, has_host: Mapping[str, bool]) -> None:
        """Follow just these sessions. `has_host` says for each id whether it is running."""
        self._followed = {
            each: self._followed.get(each) or _Followed(_record_files(each))
            for each in has_host
            if is_session_id(each)
        }

        def read_all() -> None:
            for session_id, followed in self._followed.items():
                _update(followed, session_id, has_host[session_id])

        await trio.to_thread.run_sync(read_all)

    def unmeasured(self) -> list[str]:
        """The sessions whose worktrees may have changed since they were last measured."""
        return [id for id, each in self._followed.items() if each.work_key != each.measured_key]

    async def measure(self, session_ids: Iterable[str], *, at_once: int) -> None:
        async def measure_one(followed: _Followed) -> None:
            key, worktree = followed.work_key, followed.worktree
            followed.work = await _measure(worktree, followed.records) if worktree else None
            followed.measured_key = key

        await fan_out(measure_one, [self._followed[each] for each in session_ids], limit=at_once)

    def forget(self, session_id: str) -> None:
        """Have the session's worktree measured again, although nothing shows that it changed."""
        if followed := self._followed.get(session_id):
            followed.measured_key = None

    def step_of(self, session_id: str, *, is_busy: bool) -> NextStep:
        if (followed := self._followed.get(session_id)) is None:
            return NextStep()
        return next_step(followed.records, followed.work, is_busy=is_busy)

    def pull_of(self, session_id: str) -> PullState | None:
        followed = self._followed.get(session_id)
        return followed.records.pull if followed else None


def _record_files(session_id: str) -> tuple[str, ...]:
    """List the files of a session's records. A folder's date covers the files renamed into it."""
    results = ResultStore(session_id).folder
    paths = pull_path(session_id), results, landing_path(session_id), record_path(session_id)
    return tuple(map(str, paths))


def _update(followed: _Followed, session_id: str, has_host: bool) -> None:
    dates = _dates_of(followed.record_files)
    if followed.records_key != (dates, has_host):
        followed.records_key = dates, has_host
        followed.records = _read(session_id, has_host, pull_changed_at=dates[0] / 1e9)
        followed.worktree = None
        with suppress(Failure):
            followed.worktree = worktree_of(session_id)
        followed.git_files = _git_files(followed.worktree, followed.records)
    records = followed.records
    inputs = followed.worktree, records.last, records.landing, records.merged_pull
    followed.work_key = (inputs, _dates_of(followed.git_files)) if followed.worktree else None


def _read(session_id: str, has_host: bool, pull_changed_at: float) -> SessionRecords:
    """Read the stores. One that is damaged is left out, so that a listing can go on."""
    last, is_read, landing, ci = None, True, None, None
    with suppress(Failure):
        state = ResultStore(session_id).state()
        cut_off = None if has_host else state.running
        last = summary_of(as_host_died(cut_off)) if cut_off else state.last
        is_read = read_count(session_id) >= state.count + (cut_off is not None)
    with suppress(Failure):
        landing = landing_of(session_id)
    with suppress(Failure):
        ci = read_ci(session_id)
    return SessionRecords(
        last=last,
        is_read=is_read,
        landing=landing,
        pull=ci.pull if ci else None,
        pull_changed_at=pull_changed_at,
    )


def _git_files(worktree: Worktree | None, records: SessionRecords) -> tuple[str, ...]:
    """The files that change when the worktree commits or stages, or when its target moves."""
    if worktree is None:
        return ()
    common, checkout = Path(worktree.git_dir), find_repository(worktree.path)
    target = worktree.target or branch_at(common)
    branches = worktree.branch, target, records.landing.target if records.landing else ""
    files = [Path(worktree.path), common / "reftable"]
    files += [remote / target for remote in common.glob("refs/remotes/*")]
    files += [common / "refs" / "heads" / branch for branch in branches if branch]
    files += [checkout.git_dir / "HEAD", checkout.git_dir / "index"] if checkout else []
    return tuple(map(str, files))


def _dates_of(paths: Iterable[str]) -> _Dates:
    return tuple(map(_date_of, paths))


def _date_of(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns  # noqa: PTH116 - this runs hundreds of times a second
    except OSError:
        return 0


async def _measure(worktree: Worktree, records: SessionRecords) -> WorkFacts | None:
    """Ask git about the worktree. None if it is gone, or cannot be read."""
    with suppress(Failure, OSError):
        into = await _landed_elsewhere(worktree, records)
        size = await work_size(worktree, into)
        with suppress(Failure):
            if size.files or await _has_committed(worktree):
                return WorkFacts(size, await has_reached_target(worktree, into))
        return WorkFacts(size)
    return None


async def _landed_elsewhere(worktree: Worktree, records: SessionRecords) -> str:
    """The branch that `land --into` put the work on, if it is still there. Otherwise ""."""
    if records.landing and records.landing.target != worktree.target:
        with suppress(Failure):
            return (await target_of(worktree, records.landing.target)).name
    return ""


async def _has_committed(worktree: Worktree) -> bool:
    """Tell a branch that was merged by hand from one that has only followed its target."""
    search = ("rev-list", "-1", "--walk-reflogs", "--grep-reflog=^commit")
    return bool(await Git(Path(worktree.git_dir)).line(*search, f"refs/heads/{worktree.branch}"))
