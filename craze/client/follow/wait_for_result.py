"""Staying with a prompt until it has a result, and withdrawing one's own on a signal."""

from contextlib import suppress
from dataclasses import replace

from craze.client.follow.context import FollowContext, FollowFailed
from craze.client.follow.deadline import TimedOutOrInterrupted
from craze.client.follow.follower import Ending, PromptFollower
from craze.client.follow.live_follower import LiveFollower
from craze.client.follow.results import Result, reported, result_of
from craze.client.session import HostChanged, OutcomeUnknown, SessionOver
from protocol.control.commands import Cancel, QueueRemove
from protocol.control.errors import Refusal
from protocol.control.results import NEWEST, CheckReport

UNOBSERVED = "the turn's ending was not observed"
RESULT_SECONDS = 2


async def see_through(errand: FollowContext, watch: LiveFollower, *, owned: bool) -> Result:
    """Wait for the turn, which includes its check. Raises `FollowFailed`."""
    follower = watch.follower
    try:
        async with errand.patience.guard():
            await watch.until(lambda follower: follower.needs_input)
    except TimedOutOrInterrupted as gave_up:
        if gave_up.interrupted and not follower.ending:
            await _answer_signal(errand, watch, owned=owned)
        elif not follower.ending and (follower.stage == "unsure" or not follower.caught_up):
            raise _left("timed out before the turn could be followed", watch) from None
    result = await _result(errand, watch, watch.standing())
    if journal_err := watch.session.row.journal_err:  # Its notice may be from an earlier turn.
        result = replace(result, notes=(*dict.fromkeys((journal_err, *result.notes)),))
    if errand.check and not result.check:
        return replace(result, check=CheckReport(errand.check.command, passed=False, rounds=0))
    return result


def withdrawal(follower: PromptFollower) -> Cancel | QueueRemove | None:
    """The command that would end this prompt and no other, if there is one just now."""
    if follower.caught_up and follower.stage == "queued":
        return QueueRemove(follower.handle.row)
    if follower.caught_up and follower.stage == "running" and follower.turn:
        return Cancel(follower.turn)
    return None


async def _result(errand: FollowContext, watch: LiveFollower, ending: Ending) -> Result:
    """The session's own result. The follower's is for a prompt that has none, or none yet."""
    handle, found = watch.follower.handle, None
    if ending.status not in ("running", "needs_input", "dropped", "lost", "session_ended"):
        # By its turn, since a prompt that was put back can have had several.
        query = replace(handle, turn=watch.follower.turn, row="") if watch.follower.turn else handle
        with suppress(TimedOutOrInterrupted):
            async with errand.patience.at_least(RESULT_SECONDS).guard():
                found = await watch.result(query.query if handle.has_target else NEWEST)
    if found and found.status != "running":
        return reported(watch.subject, found)
    if trouble := await _trouble(errand, watch, ending):
        raise FollowFailed(trouble, handle)
    return result_of(watch.subject, watch.follower, ending)


async def _answer_signal(errand: FollowContext, watch: LiveFollower, *, owned: bool) -> None:
    handle = watch.follower.handle
    if not owned or handle.foreign is not None:
        raise _left("interrupted", watch)
    try:
        async with errand.patience.grace().guard():
            await _withdraw(watch)
    except (TimedOutOrInterrupted, OutcomeUnknown):
        if not watch.follower.ending:
            raise _left("cancel sent, not confirmed", watch) from None
    except HostChanged:
        changed = "the session's host changed before the cancel reached it"
        raise FollowFailed(f"{changed}; {UNOBSERVED}", handle) from None


async def _withdraw(watch: LiveFollower) -> None:
    """A refusal means that the prompt has moved on, and the stream says where to."""
    follower = watch.follower
    while not follower.ending:
        if command := withdrawal(follower):
            with suppress(Refusal, SessionOver):
                await watch.session.call(command, incarnation=follower.handle.incarnation)
        await _until_another(watch, command)


async def _until_another(watch: LiveFollower, tried: Cancel | QueueRemove | None) -> None:
    await watch.until(lambda follower: withdrawal(follower) != tried)


async def _trouble(errand: FollowContext, watch: LiveFollower, ending: Ending) -> str:
    subject = watch.subject
    reload = f"({subject.send} reloads it)"
    match ending.status:
        case "unobserved":
            return UNOBSERVED
        case "session_ended":
            return f"the session ended {reload}"
        case "lost":
            lost = f"lost the connection to session {subject.short}"
            if await errand.host_has_died():
                return f"{lost}: its host died {reload}"
            return f"{lost}: {ending.error}; the turn runs on in its host{_way_back(watch)}"
    return ""


def _left(why: str, watch: LiveFollower) -> FollowFailed:
    return FollowFailed(why + _way_back(watch), watch.follower.handle)


def _way_back(watch: LiveFollower) -> str:
    handle = watch.follower.handle
    return f"; {watch.subject.wait(handle if handle.has_target else '')} follows it"
