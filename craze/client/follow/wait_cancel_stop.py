"""Waiting for, reading the result of, cancelling and stopping a session that already exists."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from craze.client.follow.context import (
    DeadlineScope,
    FollowContext,
    FollowFailed,
    TimedOutOrInterrupted,
)
from craze.client.follow.handles import Handle
from craze.client.follow.live_follower import LiveFollower
from craze.client.follow.results import Result, result_from_stored, unfinished
from craze.client.follow.send import send_and_follow
from craze.client.follow.wait_for_result import UNOBSERVED, follow_to_result
from craze.client.follow.wait_for_task import (
    has_landed,
    limit_awaited_by_hub,
    refuse_if_queued_to_recover,
    wait_for_start,
    with_landing,
)
from craze.client.locator import NotRunning
from craze.client.session import SessionOver
from craze.client.transport import Unreachable
from craze.client.waiting import NotStarted
from craze.errors import Failure
from craze.store.callers import is_descendant, own_session_id, why_cannot_direct
from craze.store.holds import abandon_open_turn
from protocol.control.commands import AddCheck, Cancel, Stop
from protocol.control.errors import Refusal
from protocol.control.results import NEWEST, Check, ResultQuery
from protocol.errors import ExpectedError


class _HasEnded(FollowFailed):
    """The session has no host, or its host is stopping."""


async def wait_for_result(context: FollowContext, wanted: str, handle: Handle | None) -> Result:
    """Wait for `handle`, or else for the latest turn. A signal cancels only a handle's turn.

    The wait also covers a start and a landing that the hub sees to.
    """
    while True:
        try:
            return await with_landing(context, await _wait_for_turn(context, wanted, handle))
        except NotStarted as waiting:
            if result := await wait_for_start(context, waiting):
                return result
            wanted = waiting.session_id
            if waiting.hold.state in ("limited", "interrupted"):  # It goes on in a new turn.
                handle = None


async def _wait_for_turn(context: FollowContext, wanted: str, handle: Handle | None) -> Result:
    context.repeats_check, has_check = True, False
    try:
        async with _connect_to_running(context, wanted, handle) as (live, scope):
            refuse_if_queued_to_recover(context)
            if handle and handle.incarnation != live.followed.incarnation:
                result = await _of_earlier_run(live, handle)
            else:
                await (live.attach_from(handle) if handle else live.attach_to_latest())
                has_check = context.check is not None and await _add_check(live, context.check)
                await scope.lift()
                result = await follow_to_result(context, live, owned=handle is not None)
    except _HasEnded as ended:
        refuse_if_queued_to_recover(context)
        if hold := limit_awaited_by_hub(context):
            raise NotStarted(context.followed.session, hold) from None
        result = await _stored(context, handle, ended)
    except FollowFailed as failed:
        # A landing stops its session, perhaps under this wait.
        was_reached = context.address is not None or not context.is_remote
        if context.deadline.is_interrupted or not (was_reached and await has_landed(context)):
            raise
        result = await _stored(context, handle, failed)
    if (check := context.check) and not has_check and needs_check(result, check, bool(handle)):
        context.check = replace(check, alone=True)
        return await send_and_follow(context, result.session, f"check: {check.command}")
    return result


def needs_check(result: Result, check: Check, by_handle: bool) -> bool:
    """Whether `check` must run now, on its own, after a turn that has ended.

    A wait by handle accepts the verdict that this same check gave on that turn.
    """
    report = result.check
    if report is None or not report.rounds:
        return result.status in ("completed", "idle")
    if report.command == check.command and not by_handle:
        return result.stop_reason == "end_turn"
    return report.command != check.command and result.status == "completed"


async def read_result(context: FollowContext, wanted: str, number: int) -> Result | None:
    """The result of a turn, or of the newest, as it stands now. None if there is none."""
    query = ResultQuery(number=number)
    try:
        async with _connect_to_running(context, wanted) as (live, _):
            found, followed = await live.result(query), live.followed
            if found is None or found.status != "running":
                return result_from_stored(followed, found) if found else None
            ask = live.session.row.head_ask
            return unfinished(followed, result_from_stored(followed, found), Handle.of(found), ask)
    except _HasEnded:
        found = (await context.locator.stored_result(context.followed.session, query)).result
        return result_from_stored(context.followed, found) if found else None


async def _add_check(live: LiveFollower, check: Check) -> bool:
    """Give `check` to the prompt that is being followed. False if it can take none."""
    follower = live.follower
    await live.until(lambda _: follower.caught_up and follower.phase != "unsure")
    while not follower.ending and follower.handle.foreign is None:
        turn = follower.turn
        call = AddCheck(check, turn, "" if turn else follower.handle.row)
        try:
            await live.session.call(call, incarnation=follower.handle.incarnation)
        except Refusal as refusal:
            if refusal.reason not in ("stale_turn", "unknown_row"):
                raise
            await _until_past(live, turn)
        else:
            return True
    return False


async def _until_past(live: LiveFollower, turn: str) -> None:
    await live.until(lambda follower: follower.turn != turn)


async def _of_earlier_run(live: LiveFollower, handle: Handle) -> Result:
    """The stored result of a turn that an earlier host of the session ran."""
    if (found := await live.result(handle.query)) is None:
        raise Failure(UNOBSERVED)
    return result_from_stored(live.followed, found)


async def _stored(context: FollowContext, handle: Handle | None, ended: FollowFailed) -> Result:
    """The stored result of a session that has ended, unless a person stopped it.

    Then there is nothing to wait for, though `craze result` still shows the result.
    """
    query = handle.query if handle else NEWEST
    try:
        found = await context.locator.stored_result(context.followed.session, query)
    except Failure as failure:
        raise FollowFailed(str(failure), handle) from None
    is_hidden = found.stopped and not (context.reports_stopped or await has_landed(context))
    if found.result is None or is_hidden:
        raise ended
    return result_from_stored(context.followed, found.result)


async def cancel_turn(context: FollowContext, wanted: str) -> str | None:
    """Cancel the running turn, and return its id: `""` for the agent's own, None if none ran."""
    async with _connect_to_running(context, wanted) as (live, _):
        try:
            return (await live.session.call(Cancel())).turn
        except Refusal as refusal:
            if refusal.code != "not_accepting":
                raise
            return None


async def stop_session(context: FollowContext, wanted: str) -> None:
    """End the session's host, and call off whatever the hub would do for the session."""
    locator = context.locator
    try:
        async with _connect_to_running(context, wanted) as (live, _):
            if not live.session.row.capabilities.stop:
                short = live.followed.short
                raise Failure(f"session {short} runs inside a craze TUI: close it there")
            await live.session.call(Stop())
    except NotStarted as waiting:
        await withdraw_unstarted(context, waiting)
    except _HasEnded:
        if locator.flags:
            raise
        had_work = await _withdraw(context)
        if not (abandon_open_turn(context.followed.session) or had_work):
            raise
    else:
        if not locator.flags:
            await locator.withdraw(context.followed.session)


async def withdraw_unstarted(context: FollowContext, waiting: NotStarted) -> None:
    """Stop a session that is waiting or blocked. Raises `Failure`."""
    context.note_session(waiting.session_id)
    if not await _withdraw(context):
        raise Failure(f"session {context.followed.short} is stopped already")
    with suppress(Failure):  # It may have got its prompt just before.
        async with _connect_to_running(context, waiting.session_id) as (live, _):
            await live.session.call(Stop())


async def _withdraw(context: FollowContext) -> bool:
    """No host is there to judge the caller, so the same rule is applied here."""
    session_id = context.followed.session
    caller = "" if context.is_remote else own_session_id()
    if (why := why_cannot_direct(caller, session_id)) and not is_descendant(session_id, caller):
        raise Failure(why)
    return await context.locator.withdraw(session_id)


@asynccontextmanager
async def _connect_to_running(
    context: FollowContext, wanted: str, handle: Handle | None = None
) -> AsyncIterator[tuple[LiveFollower, DeadlineScope]]:
    """Connect to a running session, under the deadline. Each error becomes `FollowFailed`."""
    context.note_session(wanted)
    try:
        async with (
            context.deadline.enforce() as scope,
            context.connect(await context.locator.find(wanted)) as live,
        ):
            yield live, scope
    except (FollowFailed, NotStarted):
        raise
    except (ExpectedError, TimedOutOrInterrupted) as error:
        if isinstance(error, NotRunning):
            context.note_session(error.session_id)
        if await _has_ended(context, error):
            said = f"the session has ended ({context.followed.send} reloads it)"
            raise _HasEnded(said, handle) from None
        raise FollowFailed(_error_text(context.followed.short, error), handle) from None


async def _has_ended(context: FollowContext, error: Exception) -> bool:
    match error:
        case NotRunning() | Refusal(reason="closing"):
            return True
        case Unreachable() | SessionOver():
            return await context.host_has_died()
    return False


def _error_text(short: str, error: Exception) -> str:
    match error:
        case TimedOutOrInterrupted():
            return f"{error} before session {short} answered"
        case Refusal(reason="start_failed"):
            return f"session {short} did not start: {error.cause or error}"
        case Unreachable() | SessionOver():
            return f"cannot reach session {short}: {error}"
    return str(error)
