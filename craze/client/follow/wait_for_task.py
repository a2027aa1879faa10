"""Waiting for what the hub does for a session: its start, and its landing."""

from contextlib import suppress
from dataclasses import replace

import trio

from craze.client.dependencies import read_turns
from craze.client.follow.context import FollowContext, TimedOutOrInterrupted
from craze.client.follow.results import Result, bare_result
from craze.client.waiting import NotStarted
from craze.errors import Failure
from craze.store.deferred import Deferred, DeferredStore, limit_id, recovery_id, task_id
from craze.store.holds import saved_hold
from craze.store.landings import Landing, landing_of
from craze.store.turn_results import ResultStore
from protocol.control.session_info import Hold
from protocol.times import parse_time

_POLL_SECONDS = 0.25
_REMOTE_POLL_SECONDS = 2


async def wait_for_start(context: FollowContext, waiting: NotStarted) -> Result | None:
    """None once the session has its prompt. Otherwise it is blocked, or the deadline has come."""
    context.note_session(waiting.session_id)
    try:
        async with context.deadline.enforce():
            if waiting.hold.state != "blocked":
                await _ensure_hub(context)
            while waiting.hold.state != "blocked":
                context.waits_for = f"Waiting: {waiting.hold.reason}"
                await trio.sleep(_REMOTE_POLL_SECONDS if context.locator.flags else _POLL_SECONDS)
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


async def with_landing(context: FollowContext, result: Result) -> Result:
    """Wait for the landing of a session that has `--land`, and add how it went to `result`."""
    if context.locator.flags or result.status != "completed":
        return result
    if _task_of(result.session):
        context.waits_for = "Landing"
        try:
            async with context.deadline.enforce():
                await _ensure_hub(context)
                while (task := _task_of(result.session)) and task.is_pending:  # noqa: ASYNC110
                    await trio.sleep(_POLL_SECONDS)
        except TimedOutOrInterrupted as cut_off:
            return _unfinished(context, result, cut_off, "it has not landed yet")
        if task:
            return replace(result, status="failed", error=f"it did not land: {task.error}")
    if landing := final_landing(context):
        note = f"landed on {landing.target} as {landing.commit[:10]}"
        return replace(result, notes=(*result.notes, note))
    return result


def final_landing(context: FollowContext) -> Landing | None:
    """The landing of a session of this machine, if it has had no turn since."""
    with suppress(Failure, ValueError):
        if not context.locator.flags and (landing := landing_of(context.followed.session)):
            state = ResultStore(context.followed.session).state()
            if state.last and not state.running:
                return (
                    landing if parse_time(state.last.ended_at) <= parse_time(landing.at) else None
                )
    return None


def limit_awaited_by_hub(context: FollowContext) -> Hold | None:
    """The hold of a limited session of this machine whose host died, if the hub will load it."""
    session_id = context.followed.session
    hold = None if context.locator.flags else saved_hold(session_id)
    record = hold and hold.state == "limited" and DeferredStore().find(limit_id(session_id))
    return hold if record and record.is_pending else None


def refuse_if_queued_to_recover(context: FollowContext) -> None:
    """Raises `NotStarted` if the hub will recover this machine's session once it has a slot."""
    session_id = context.followed.session
    record = None if context.locator.flags else DeferredStore().find(recovery_id(session_id))
    if record and record.is_pending and read_turns(session_id, has_host=False).is_cut_off:
        raise NotStarted(session_id, Hold("interrupted", "it goes on when a slot is free"))


def _task_of(session_id: str) -> Deferred | None:
    task = DeferredStore().find(task_id(session_id))
    return task if task and task.lands and not task.withdrawn else None


async def _ensure_hub(context: FollowContext) -> None:
    """After a reboot, nothing else may have started the hub that is waited for."""
    if not context.locator.flags:
        from craze.client.hub_finder import reach_hub

        await reach_hub(start=True)


def _unfinished(
    context: FollowContext, result: Result, cut_off: TimedOutOrInterrupted, why: str
) -> Result:
    if cut_off.interrupted:
        raise Failure(f"interrupted; {context.followed.wait()} follows it")
    return replace(result, status="running", notes=(*result.notes, why))
