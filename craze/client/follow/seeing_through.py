"""Staying with a prompt until it has a result, and withdrawing one's own on a signal."""

from contextlib import suppress
from dataclasses import replace

from craze.client.follow.checks import Check, judged, unchecked
from craze.client.follow.errand import Errand, Unfollowed
from craze.client.follow.follower import Ending, Follower
from craze.client.follow.patience import GaveUp
from craze.client.follow.results import EXIT_CODES, Result, result_of
from craze.client.follow.watch import Watch
from craze.client.session import HostChanged, OutcomeUnknown, SessionOver
from protocol.control.commands import Cancel, QueueRemove
from protocol.control.errors import Refusal
from protocol.control.workspace import RunCheck

UNOBSERVED = "the turn's ending was not observed"


async def see_through(errand: Errand, watch: Watch, *, owned: bool) -> Result:
    """One round: the turn, and then the check if there is one. Raises `Unfollowed`."""
    follower = watch.follower
    try:
        async with errand.patience.guard():
            await watch.until(lambda follower: follower.needs_input)
    except GaveUp as gave_up:
        if gave_up.interrupted and not follower.ending:
            await _answer_signal(errand, watch, owned=owned)
        elif not follower.ending and (follower.stage == "unsure" or not follower.caught_up):
            raise _left("timed out before the turn could be followed", watch) from None
    ending = watch.standing()
    if trouble := await _trouble(errand, watch, ending):
        raise Unfollowed(trouble, follower.handle)
    result = result_of(watch.subject, follower, ending)
    if journal_err := watch.session.row.journal_err:  # Its notice may be from an earlier turn.
        result = replace(result, notes=(*dict.fromkeys((journal_err, *result.notes)),))
    if errand.check is None:
        return result
    result = unchecked(result, errand.check)
    if EXIT_CODES[result.status]:
        return result
    return await _checked(errand, watch, errand.check, result)


def cut_short(result: Result, watch: Watch, gave_up: GaveUp) -> Result:
    """For a turn whose check has not passed yet. Waiting for that turn again checks it again."""
    if gave_up.interrupted:
        return replace(result, status="cancelled", error="interrupted before the check passed")
    handle = watch.follower.handle
    return replace(
        result, status="running", error="", handle=str(handle) if handle.has_target else ""
    )


def withdrawal(follower: Follower) -> Cancel | QueueRemove | None:
    """The command that would end this prompt and no other, if there is one just now."""
    if follower.caught_up and follower.stage == "queued":
        return QueueRemove(follower.handle.row)
    if follower.caught_up and follower.stage == "running" and follower.turn:
        return Cancel(follower.turn)
    return None


async def _checked(errand: Errand, watch: Watch, check: Check, result: Result) -> Result:
    """The host ends a check whose connection closes, so giving up needs no message."""
    errand.is_checking = True
    try:
        async with errand.patience.guard():
            call = RunCheck(check.command)
            ran = await watch.session.call(call, incarnation=watch.follower.handle.incarnation)
    except GaveUp as gave_up:
        return cut_short(result, watch, gave_up)
    except (Refusal, SessionOver, HostChanged) as error:
        why = f"the turn ended, and its check could not be run: {error}"
        raise Unfollowed(why, watch.follower.handle) from None
    finally:
        errand.is_checking = False
    return judged(result, check, ran)


async def _answer_signal(errand: Errand, watch: Watch, *, owned: bool) -> None:
    handle = watch.follower.handle
    if not owned or handle.foreign is not None:
        raise _left("interrupted", watch)
    try:
        async with errand.patience.grace().guard():
            await _withdraw(watch)
    except (GaveUp, OutcomeUnknown):
        if not watch.follower.ending:
            raise _left("cancel sent, not confirmed", watch) from None
    except HostChanged:
        changed = "the session's host changed before the cancel reached it"
        raise Unfollowed(f"{changed}; {UNOBSERVED}", handle) from None


async def _withdraw(watch: Watch) -> None:
    """A refusal means that the prompt has moved on, and the stream says where to."""
    follower = watch.follower
    while not follower.ending:
        if command := withdrawal(follower):
            with suppress(Refusal, SessionOver):
                await watch.session.call(command, incarnation=follower.handle.incarnation)
        await _until_another(watch, command)


async def _until_another(watch: Watch, tried: Cancel | QueueRemove | None) -> None:
    await watch.until(lambda follower: withdrawal(follower) != tried)


async def _trouble(errand: Errand, watch: Watch, ending: Ending) -> str:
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


def _left(why: str, watch: Watch) -> Unfollowed:
    return Unfollowed(why + _way_back(watch), watch.follower.handle)


def _way_back(watch: Watch) -> str:
    handle = watch.follower.handle
    return f"; {watch.subject.wait(handle if handle.has_target else '')} follows it"
