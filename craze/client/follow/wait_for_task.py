"""Waiting for what the hub does for a session: its start, and its landing."""

from contextlib import suppress
from dataclasses import replace

import trio

from craze.client.dependencies import read_turns
from craze.client.follow.context import FollowContext, TimedOutOrInterrupted
from craze.client.follow.results import Result, bare_result
from craze.client.waiting import NotStarted
from craze.errors import Failure
from craze.store.deferred import DeferredStore, limit_id, recovery_id, resume_id, task_id
from craze.store.holds import saved_hold
from craze.store.landings import Landing, landing_of
from craze.store.turn_results import ResultStore
from protocol.control.session_info import Hold
from protocol.frozen import frozen
from protocol.times import parse_time
from protocol.transfer import GetLanding

_POLL_SECONDS = 0.25
_REMOTE_POLL_SECONDS = 2
_ANSWER_SECONDS = 20


async def wait_for_start(context: FollowContext, waiting: NotStarted) -> Result | None:
    """Wait until the session has its prompt. A result means that it is blocked, or time ran out."""
    context.note_session(waiting.session_id)
    try:
        async with context.deadline.enforce():
            if waiting.hold.state != "blocked" and not context.is_remote:
                await _start_hub()
            while waiting.hold.state != "blocked":
                _show_hold(context, waiting)
                await trio.sleep(_REMOTE_POLL_SECONDS if context.is_remote else _POLL_SECONDS)
                try:
                    await context.locator.find(waiting.session_id)
                except NotStarted as still:
                    waiting = still
                    continue
                except Failure:  # The wait for its result meets this too, and reports it.
                    pass
                return None
    except TimedOutOrInterrupted as cut_off:
        return _unfinished(context, bare_result(context.followed, "running"), cut_off, str(waiting))
    finally:
        context.waits_for = ""
    return bare_result(context.followed, "blocked", waiting.hold.reason)


async def show_wait_for_job(context: FollowContext) -> None:
    """Say why a session of a pool has no new job yet, until this is cancelled."""
    session_id = context.followed.session
    try:
        while True:
            await trio.sleep(_POLL_SECONDS)
            with suppress(Failure):  # The load reports a record that cannot be read.
                if (record := DeferredStore().find(resume_id(session_id))) and record.job_pending:
                    _show_hold(context, NotStarted(session_id, Hold("waiting", record.job_pending)))
    finally:
        context.waits_for = ""


def _show_hold(context: FollowContext, waiting: NotStarted) -> None:
    words = f"Waiting: {waiting.hold.reason}"
    if context.on_hold and words != context.waits_for:
        context.on_hold(str(waiting))
    context.waits_for = words


@frozen
class LandingProgress:
    """What one machine knows of a session's landing."""

    is_pending: bool = False
    error: str | None = None
    """Why its `--land` was given up."""
    landing: Landing | None = None
    """Its landing, if no turn is known to have come after that."""
    turn: int = 0
    """The number of its latest known turn."""


def read_landing_progress(session_id: str) -> LandingProgress:
    task = DeferredStore().find(task_id(session_id))
    if task and task.lands and not task.withdrawn:
        return LandingProgress(task.is_pending, None if task.is_pending else task.error)
    with suppress(Failure, ValueError):
        landing = landing_of(session_id)
        state = ResultStore(session_id).state()
        last = None if state.running else state.last
        if landing and last and parse_time(last.ended_at) <= parse_time(landing.at):
            return LandingProgress(landing=landing, turn=last.number)
    return LandingProgress()


async def with_landing(context: FollowContext, result: Result) -> Result:
    """Wait for the landing of a session that has `--land`, and add how it went to `result`."""
    if result.status != "completed":
        return result
    progress, is_here = await _landing_progress(context)
    if progress.is_pending:
        context.waits_for = "Landing"
        try:
            async with context.deadline.enforce():
                if is_here:
                    await _start_hub()
                while progress.is_pending:
                    await trio.sleep(_POLL_SECONDS if is_here else _REMOTE_POLL_SECONDS)
                    if is_here:
                        progress = read_landing_progress(context.followed.session)
                    else:
                        progress = await _progress_there(context) or progress
        except TimedOutOrInterrupted as cut_off:
            return _unfinished(context, result, cut_off, "it has not landed yet")
    if progress.error is not None:
        return replace(result, status="failed", error=f"it did not land: {progress.error}")
    if (landing := progress.landing) and (result.number or 0) <= progress.turn:
        note = f"landed on {landing.target} as {landing.commit[:10]}"
        return replace(result, notes=(*result.notes, note))
    return result


async def has_landed(context: FollowContext) -> bool:
    """Whether the session has landed, and has had no turn since."""
    with suppress(Failure):
        return (await _landing_progress(context))[0].landing is not None
    return False


async def _landing_progress(context: FollowContext) -> tuple[LandingProgress, bool]:
    """The progress, and whether it is this machine's. Carried work lands here."""
    here = read_landing_progress(context.followed.session)
    if not context.is_remote or here != LandingProgress():
        return here, True
    return await _progress_there(context) or here, False


async def _progress_there(context: FollowContext) -> LandingProgress | None:
    """Ask another machine for the session's progress. An older craze may not say."""
    from craze.client.machines.remote_sessions import RemoteLocator
    from craze.client.machines.transfer import ask_machine  # It loads git.

    assert isinstance(context.locator, RemoteLocator)
    with trio.move_on_after(_ANSWER_SECONDS), suppress(Failure):
        request = GetLanding(context.followed.session)
        return await ask_machine(context.locator.machine, request, LandingProgress)
    return None


def limit_awaited_by_hub(context: FollowContext) -> Hold | None:
    """The hold of a limited session of this machine whose host died, if the hub will load it."""
    session_id = context.followed.session
    hold = None if context.is_remote else saved_hold(session_id)
    record = hold and hold.state == "limited" and DeferredStore().find(limit_id(session_id))
    return hold if record and record.is_pending else None


def refuse_if_queued_to_recover(context: FollowContext) -> None:
    """Raises `NotStarted` if the hub will recover this machine's session once it has a slot."""
    session_id = context.followed.session
    record = None if context.is_remote else DeferredStore().find(recovery_id(session_id))
    if record and record.is_pending and read_turns(session_id, has_host=False).is_cut_off:
        raise NotStarted(session_id, Hold("interrupted", "it goes on when a slot is free"))


async def _start_hub() -> None:
    """After a reboot, nothing else may have started the hub that is waited for."""
    from craze.client.hub_finder import reach_hub

    await reach_hub(start=True)


def _unfinished(
    context: FollowContext, result: Result, cut_off: TimedOutOrInterrupted, why: str
) -> Result:
    if cut_off.interrupted:
        raise Failure(f"interrupted; {context.followed.wait()} follows it")
    return replace(result, status="running", notes=(*result.notes, why))
