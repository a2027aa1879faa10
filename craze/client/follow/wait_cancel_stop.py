"""Dealings with a session that must be running already: waiting, cancelling and stopping."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from craze.client.follow.context import FollowContext, FollowFailed
from craze.client.follow.deadline import DeadlineScope, TimedOutOrInterrupted
from craze.client.follow.handles import Handle
from craze.client.follow.live_follower import LiveFollower
from craze.client.follow.results import Result, reported, unfinished
from craze.client.follow.sending import send_and_follow
from craze.client.follow.wait_for_result import UNOBSERVED, see_through
from craze.client.locator import NotRunning
from craze.client.session import SessionOver
from craze.client.transport import Unreachable
from craze.errors import Failure
from protocol.control.commands import AddCheck, Cancel, Stop
from protocol.control.errors import Refusal
from protocol.control.results import NEWEST, Check, ResultQuery
from protocol.errors import ExpectedError


class _HasEnded(FollowFailed):
    """The session has no host, or none for long."""


async def wait_for_result(errand: FollowContext, wanted: str, handle: Handle | None) -> Result:
    """Follow `handle`, which the caller then owns, or else the latest turn."""
    errand.repeats_check, has_check = True, False
    try:
        async with _visit(errand, wanted, handle) as (watch, guard):
            if handle and handle.incarnation != watch.subject.incarnation:
                result = await _of_earlier_run(watch, handle)
            else:
                await (watch.attach_from(handle) if handle else watch.attach_to_latest())
                has_check = errand.check is not None and await _add_check(watch, errand.check)
                await guard.lift()
                result = await see_through(errand, watch, owned=handle is not None)
    except _HasEnded as ended:
        result = await _stored(errand, handle, ended)
    if (check := errand.check) and not has_check and needs_check(result, check, bool(handle)):
        errand.check = replace(check, alone=True)
        return await send_and_follow(errand, result.session, f"check: {check.command}")
    return result


def needs_check(result: Result, check: Check, by_handle: bool) -> bool:
    """Whether `check` is to run now, after a turn that has ended. A handle's verdict stands."""
    report = result.check
    if report is None or not report.rounds:
        return result.status in ("completed", "idle")
    if report.command == check.command and not by_handle:
        return result.stop_reason == "end_turn"
    return report.command != check.command and result.status == "completed"


async def read_result(errand: FollowContext, wanted: str, number: int) -> Result | None:
    """The result of a turn, or of the newest, as it stands now. None if there is none."""
    query = ResultQuery(number=number)
    try:
        async with _visit(errand, wanted) as (watch, _):
            found, subject = await watch.result(query), watch.subject
            if found is None or found.status != "running":
                return reported(subject, found) if found else None
            ask = watch.session.row.head_ask
            return unfinished(subject, reported(subject, found), Handle.of(found), ask)
    except _HasEnded:
        found = (await errand.place.stored_result(errand.subject.session, query)).result
        return reported(errand.subject, found) if found else None


async def _add_check(watch: LiveFollower, check: Check) -> bool:
    """Give `check` to the prompt that is being followed. False if it can take none."""
    follower = watch.follower
    await watch.until(lambda _: follower.caught_up and follower.stage != "unsure")
    while not follower.ending and follower.handle.foreign is None:
        turn = follower.turn
        call = AddCheck(check, turn, "" if turn else follower.handle.row)
        try:
            await watch.session.call(call, incarnation=follower.handle.incarnation)
        except Refusal as refusal:
            if refusal.reason not in ("stale_turn", "unknown_row"):
                raise
            await _until_past(watch, turn)
        else:
            return True
    return False


async def _until_past(watch: LiveFollower, turn: str) -> None:
    await watch.until(lambda follower: follower.turn != turn)


async def _of_earlier_run(watch: LiveFollower, handle: Handle) -> Result:
    if (found := await watch.result(handle.query)) is None:
        raise Failure(UNOBSERVED)
    return reported(watch.subject, found)


async def _stored(errand: FollowContext, handle: Handle | None, ended: _HasEnded) -> Result:
    """A person's stop leaves nothing to wait for. `craze result` still has the result."""
    query = handle.query if handle else NEWEST
    try:
        found = await errand.place.stored_result(errand.subject.session, query)
    except Failure as failure:
        raise FollowFailed(str(failure), handle) from None
    if found.result is None or found.stopped:
        raise ended
    return reported(errand.subject, found.result)


async def cancel_turn(errand: FollowContext, wanted: str) -> str | None:
    """The turn that was cancelled: `""` if it was not one of craze's, and None for nothing."""
    async with _visit(errand, wanted) as (watch, _):
        try:
            return (await watch.session.call(Cancel())).turn
        except Refusal as refusal:
            if refusal.code != "not_accepting":
                raise
            return None


async def stop_session(errand: FollowContext, wanted: str) -> None:
    async with _visit(errand, wanted) as (watch, _):
        if not watch.session.row.capabilities.stop:
            raise Failure(f"session {watch.subject.short} runs inside a craze TUI: close it there")
        await watch.session.call(Stop())


@asynccontextmanager
async def _visit(
    errand: FollowContext, wanted: str, handle: Handle | None = None
) -> AsyncIterator[tuple[LiveFollower, DeadlineScope]]:
    """Whatever goes wrong comes out as `FollowFailed`."""
    errand.note_session(wanted)
    try:
        async with (
            errand.patience.guard() as guard,
            errand.connect(await errand.place.find(wanted)) as watch,
        ):
            yield watch, guard
    except FollowFailed:
        raise
    except (ExpectedError, TimedOutOrInterrupted) as error:
        if isinstance(error, NotRunning):
            errand.note_session(error.session_id)
        if await _has_ended(errand, error):
            said = f"the session has ended ({errand.subject.send} reloads it)"
            raise _HasEnded(said, handle) from None
        raise FollowFailed(_explained(errand.subject.short, error), handle) from None


async def _has_ended(errand: FollowContext, error: Exception) -> bool:
    match error:
        case NotRunning() | Refusal(reason="closing"):
            return True
        case Unreachable() | SessionOver():
            return await errand.host_has_died()
    return False


def _explained(short: str, error: Exception) -> str:
    match error:
        case TimedOutOrInterrupted():
            return f"{error} before session {short} answered"
        case Refusal(reason="start_failed"):
            return f"session {short} did not start: {error.cause or error}"
        case Unreachable() | SessionOver():
            return f"cannot reach session {short}: {error}"
    return str(error)
