"""The sessions of pools, as clients find them.

Such a session belongs to this machine, which keeps its copy. While it has a job, that job is one
more machine. Once the job has ended, loading the session gets it a new one.
"""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import trio

from craze.client.hub import HubRefusal, reopen_session
from craze.client.hub_finder import reach_hub
from craze.client.locator import HostAddress, NotRunning
from craze.client.machines.link import run_craze
from craze.client.machines.machine import LOCAL, Machine
from craze.client.machines.remote_sessions import RemoteLocator
from craze.client.machines.transfer import is_reachable
from craze.client.waiting import WaitingSession
from craze.errors import Failure
from craze.store.callers import require_no_limit
from craze.store.copies import SessionCopy, all_copies, copy_of
from craze.store.deferred import (
    Condition,
    Deferred,
    DeferredStore,
    FollowJob,
    StartSession,
    job_id,
    resume_id,
)
from craze.store.paths import cache_path
from craze.store.private_records import read_private
from craze.store.turn_results import ResultStore
from craze.system.ids import best_matches, short_id
from craze.system.terminal_text import row_text
from protocol.codec import member
from protocol.control.hub import RosterRow
from protocol.control.results import FoundResult, ResultQuery
from protocol.control.session_info import Hold
from protocol.frozen import frozen
from protocol.times import format_time

_NOTICE_SECONDS = 30
"""How long the hub is given to find out that a job has ended."""
_POLL_SECONDS = 0.25


@frozen(kw_only=True)
class SeenRow:
    """A job's roster row as the hub last saw it, so that `ps` need not ask every job."""

    version: int = member(1, always=True)
    row: RosterRow


def seen_row_path(job: str) -> Path:
    return cache_path("jobs") / f"{job}.json"


def pool_session(wanted: str) -> SessionCopy | None:
    """The one session of a pool that has this id, whole or in part, or this name."""
    if copy := copy_of(wanted):
        return copy if copy.job else None
    found = best_matches(
        [each for each in all_copies() if each.job],
        wanted,
        lambda each: each.session_id == wanted,
        ending=lambda each: each.session_id,
        beginnings=(lambda each: each.session_id,),
        is_called=lambda each: wanted in (each.title, each.worktree),
    )
    if len(found) > 1:
        ids = ", ".join(short_id(each.session_id) for each in found)
        raise Failure(f"{len(found)} sessions match {row_text(wanted)}: {ids}")
    return found[0] if found else None


def job_machines() -> list[Machine]:
    return [machine_of_job(each) for each in all_copies() if each.job and not each.is_gone]


def machine_of_job(copy: SessionCopy) -> Machine:
    return Machine(copy.machine, copy.route)


def job_rows() -> list[RosterRow]:
    """A row for each session that runs in a job, or waits for its next one."""
    store, rows = DeferredStore(), {}
    for record in store.listing(resume_id("*")).records:
        if record.is_pending:
            rows[record.session_id] = resuming_row(record)
    for record in store.listing(job_id("*")).records:
        with suppress(Failure):
            job = record.action
            if isinstance(job, FollowJob) and (
                seen := read_private(SeenRow, seen_row_path(job.name), 1)
            ):
                rows[job.session_id] = seen.row
    return [*rows.values()]


def pending_jobs() -> dict[str, list[str]]:
    """The short ids of the sessions whose jobs do not run yet, by the engine's reason."""
    found: dict[str, list[str]] = {}
    for record in sorted(DeferredStore().listing().records, key=lambda each: each.created_at):
        if record.is_pending and record.job_pending:
            found.setdefault(record.job_pending, []).append(short_id(record.session_id))
    return found


def resume_record(copy: SessionCopy) -> Deferred:
    """The record that gives the session a host again, and for that a new job if need be."""
    start = StartSession(workspace=copy.workspace, spec=copy.launch, prompt="", title=copy.title)
    return Deferred(
        id=resume_id(copy.session_id),
        session_id=copy.session_id,
        created_at=format_time(time.time()),
        when=Condition(),
        action=start,
    )


def resuming_row(record: Deferred) -> RosterRow:
    assert isinstance(record.action, StartSession)
    hold = Hold("waiting", record.job_pending or "it is about to start")
    return WaitingSession(record, record.action, hold).roster_row()


async def find_in_job(copy: SessionCopy) -> HostAddress:
    """Raises `NotRunning` if the session has no host, and `Failure` if its job is silent."""
    if copy.is_gone:
        raise NotRunning(copy.session_id)
    try:
        return await RemoteLocator(machine_of_job(copy)).find(copy.session_id)
    except NotRunning:
        raise
    except Failure:
        if await has_job_ended(copy):
            raise NotRunning(copy.session_id) from None
        raise


async def has_job_ended(copy: SessionCopy) -> bool:
    """Wait a little for the hub, which asks the engine about a job that does not answer."""
    require_no_limit("reach another machine")
    await reach_hub(start=True)
    with trio.move_on_after(_NOTICE_SECONDS):
        while (now := copy_of(copy.session_id)) and not now.is_gone and now.job == copy.job:  # noqa: ASYNC110
            await trio.sleep(_POLL_SECONDS)
        return True
    return False


async def stop_in_job(session_id: str) -> None:
    """Stop the session, and wait a little for its last work to come home and its job to end."""
    await trio.to_thread.run_sync(DeferredStore().remove, resume_id(session_id))
    if (copy := copy_of(session_id)) and is_reachable(copy):
        with trio.move_on_after(_NOTICE_SECONDS), suppress(Failure):
            await run_craze(copy.route, ["stop", session_id])
        await has_job_ended(copy)


async def result_in_job(copy: SessionCopy, query: ResultQuery) -> FoundResult:
    if not copy.is_gone:
        try:
            return await RemoteLocator(machine_of_job(copy)).stored_result(copy.session_id, query)
        except Failure:
            if not await has_job_ended(copy):
                raise
    return ResultStore(copy.session_id).find(query)


async def load_in_job(session_id: str) -> HostAddress:
    """Have the hub give the session a host, and wait for as long as the engine queues its job."""
    require_no_limit("reach another machine")
    try:
        await reopen_session(
            LOCAL.hub_dialer(), session_id, environment=LOCAL.environment_to_send()
        )
    except HubRefusal as refusal:
        raise Failure(refusal.advice) from None
    await wait_for_job(resume_id(session_id))
    if (copy := copy_of(session_id)) is None:
        raise Failure("the session was purged meanwhile")
    return await find_in_job(copy)


async def wait_for_job(record_id: str) -> None:
    """Wait until the record has started its session. Raises `Failure` if it will not."""
    store = DeferredStore()
    await reach_hub(start=True)
    while (record := store.find(record_id)) and isinstance(record.action, StartSession):
        if not record.is_pending:
            raise Failure(record.error if record.has_failed else "it was stopped meanwhile")
        await trio.sleep(_POLL_SECONDS)


def with_local_workspace(row: RosterRow, copy: SessionCopy) -> RosterRow:
    return replace(row, host=replace(row.host, workspace=copy.workspace))
