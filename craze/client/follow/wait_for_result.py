"""Waiting for a followed prompt's result, and withdrawing the prompt on a signal."""

from contextlib import suppress
from dataclasses import replace

from craze.client.follow.context import FollowContext, FollowFailed, TimedOutOrInterrupted
from craze.client.follow.follower import Ending, PromptFollower
from craze.client.follow.live_follower import LiveFollower
from craze.client.follow.results import Result, result_from_events, result_from_stored
from craze.client.session import HostChanged, OutcomeUnknown, SessionOver
from protocol.control.commands import Cancel, QueueRemove
from protocol.control.errors import Refusal
from protocol.control.results import NEWEST, CheckReport

UNOBSERVED = "the turn's ending was not observed"
RESULT_SECONDS = 2


async def follow_to_result(context: FollowContext, live: LiveFollower, *, owned: bool) -> Result:
    """Wait for the turn and its check, an ask, or the deadline. Raises `FollowFailed`.

    A signal withdraws the prompt only if the caller `owned` it. Another's prompt runs on.
    """
    follower = live.follower
    try:
        async with context.deadline.enforce():
            await live.until(lambda follower: follower.needs_input)
    except TimedOutOrInterrupted as cut_off:
        if cut_off.interrupted and not follower.ending:
            await _on_signal(context, live, owned=owned)
        elif not follower.ending and (follower.phase == "unsure" or not follower.caught_up):
            raise _left_running("timed out before the turn could be followed", live) from None
    result = await _result(context, live, live.current_ending())
    if journal_err := live.session.row.journal_err:  # An earlier turn may have noted it.
        result = replace(result, notes=(*dict.fromkeys((journal_err, *result.notes)),))
    if context.check and not result.check:
        return replace(result, check=CheckReport(context.check.command, passed=False, rounds=0))
    return result


def withdrawal(follower: PromptFollower) -> Cancel | QueueRemove | None:
    """The command that would end this prompt and no other, if there is one just now."""
    if follower.caught_up and follower.phase == "queued":
        return QueueRemove(follower.handle.row)
    if follower.caught_up and follower.phase == "running" and follower.turn:
        return Cancel(follower.turn)
    return None


async def _result(context: FollowContext, live: LiveFollower, ending: Ending) -> Result:
    """The result that the session stored, or else one built from the events that were seen."""
    handle, found = live.follower.handle, None
    if ending.status not in ("running", "needs_input", "dropped", "lost", "session_ended"):
        # A prompt that went back to the queue has had several turns, so ask for the last.
        query = replace(handle, turn=live.follower.turn, row="") if live.follower.turn else handle
        with suppress(TimedOutOrInterrupted):
            async with context.deadline.at_least(RESULT_SECONDS).enforce():
                found = await live.result(query.query if handle.has_target else NEWEST)
    if found and found.status != "running":
        return result_from_stored(live.followed, found)
    if trouble := await _why_no_result(context, live, ending):
        raise FollowFailed(trouble, handle)
    return result_from_events(live.followed, live.follower, ending)


async def _on_signal(context: FollowContext, live: LiveFollower, *, owned: bool) -> None:
    handle = live.follower.handle
    if not owned or handle.foreign is not None:
        raise _left_running("interrupted", live)
    try:
        async with context.deadline.grace().enforce():
            await _withdraw(live)
    except (TimedOutOrInterrupted, OutcomeUnknown):
        if not live.follower.ending:
            raise _left_running("cancel sent, not confirmed", live) from None
    except HostChanged:
        changed = "the session's host changed before the cancel reached it"
        raise FollowFailed(f"{changed}; {UNOBSERVED}", handle) from None


async def _withdraw(live: LiveFollower) -> None:
    """Cancel or dequeue the prompt. If that is refused, the prompt has moved: try again there."""
    follower = live.follower
    while not follower.ending:
        if command := withdrawal(follower):
            with suppress(Refusal, SessionOver):
                await live.session.call(command, incarnation=follower.handle.incarnation)
        await _until_another(live, command)


async def _until_another(live: LiveFollower, tried: Cancel | QueueRemove | None) -> None:
    await live.until(lambda follower: withdrawal(follower) != tried)


async def _why_no_result(context: FollowContext, live: LiveFollower, ending: Ending) -> str | None:
    followed = live.followed
    reload = f"({followed.send} reloads it)"
    match ending.status:
        case "unobserved":
            return UNOBSERVED
        case "session_ended":
            return f"the session ended {reload}"
        case "lost":
            lost = f"lost the connection to session {followed.short}"
            if await context.host_has_died():
                return f"{lost}: its host died {reload}"
            return f"{lost}: {ending.error}; the turn runs on in its host{_wait_hint(live)}"
    return None


def _left_running(why: str, live: LiveFollower) -> FollowFailed:
    return FollowFailed(why + _wait_hint(live), live.follower.handle)


def _wait_hint(live: LiveFollower) -> str:
    handle = live.follower.handle
    return f"; {live.followed.wait(handle if handle.has_target else '')} follows it"
