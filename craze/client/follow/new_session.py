"""Handing a task to a new session, which is stopped again if it never gets the task."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from craze.client.connection import HostBusy
from craze.client.follow.context import FollowContext, FollowFailed
from craze.client.follow.deadline import GRACE_SECONDS, TimedOutOrInterrupted
from craze.client.follow.live_follower import LiveFollower
from craze.client.follow.results import FollowedSession, Receipt, Result, bare_result
from craze.client.follow.sending import MayHaveArrived, explained, prompted, receipt_of
from craze.client.follow.wait_for_result import see_through
from craze.client.locator import HostAddress
from craze.client.session import open_session
from craze.errors import Failure
from protocol.control.commands import Stop
from protocol.control.launch import LaunchSpec
from protocol.errors import ExpectedError
from protocol.frozen import frozen


@frozen
class NewTask:
    directory: str | None
    spec: LaunchSpec
    title: str = ""


async def start_and_follow(errand: FollowContext, new: NewTask, text: str) -> Result:
    try:
        async with _started(errand, new, text) as watch:
            return await see_through(errand, watch, owned=True)
    except _Interrupted as interrupted:
        return bare_result(errand.subject, "cancelled", str(interrupted))


async def start_only(errand: FollowContext, new: NewTask, text: str) -> Receipt:
    async with _started(errand, new, text) as watch:
        return receipt_of(watch)


class _Interrupted(Failure):
    """A signal came before the prompt was sent."""


@asynccontextmanager
async def _started(errand: FollowContext, new: NewTask, text: str) -> AsyncIterator[LiveFollower]:
    errand.known = FollowedSession(provider=new.spec.provider, model=new.spec.model)
    try:
        async with errand.patience.guard() as guard:
            located = await errand.place.start(new.directory, new.spec, new.title)
            async with prompted(errand, guard, located, text) as watch:
                yield watch
    except (FollowFailed, MayHaveArrived):
        raise
    except TimedOutOrInterrupted as gave_up:
        why = f"{gave_up} before the prompt was sent; {await _stop_again(errand)}"
        raise (_Interrupted if gave_up.interrupted else Failure)(why) from None
    except ExpectedError as error:
        if errand.located is None:
            raise
        raise Failure(f"{explained(errand, error)}; {await _stop_again(errand)}") from None


async def _stop_again(errand: FollowContext) -> str:
    """A cancelled start ends a host of this machine. Another machine's hub goes on without us."""
    if errand.located is None and errand.place.flags:
        return "a session may still start there, and will idle out"
    try:
        is_gone = errand.located is None or await _stop(errand, errand.located)
    except HostBusy:
        return "the session it started could not be stopped, and will idle out"
    return f"the session it started was {'stopped' if is_gone else 'told to stop'}"


async def _stop(errand: FollowContext, located: HostAddress) -> bool:
    grace = errand.patience.grace()
    with trio.move_on_after(GRACE_SECONDS), suppress(TimedOutOrInterrupted):
        try:
            async with open_session(located.dialer, "cli", redial_pauses=()) as session:
                await session.call(Stop())
                async with grace.guard():
                    await session.over()
        except HostBusy:
            raise
        except ExpectedError:
            pass  # A host that cannot start leaves by itself.
        return True
    return False
