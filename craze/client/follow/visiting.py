"""Dealings with a session that must be running already: waiting, cancelling and stopping."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from craze.client.follow.errand import Errand, Unfollowed
from craze.client.follow.handles import Handle
from craze.client.follow.patience import GaveUp, Guard
from craze.client.follow.results import Result
from craze.client.follow.seeing_through import UNOBSERVED, see_through
from craze.client.follow.sending import further_rounds
from craze.client.follow.watch import Watch
from craze.client.place import NotRunning
from craze.client.session import SessionOver
from craze.client.transport import Unreachable
from craze.errors import Failure
from protocol.control.commands import Cancel, Stop
from protocol.control.errors import Refusal


async def wait_for_result(errand: Errand, wanted: str, handle: Handle | None) -> Result:
    """Follow `handle`, which the caller then owns, or else the latest turn."""
    async with _visit(errand, wanted, handle) as (watch, guard):
        if handle is None:
            await watch.attach_to_latest()
        elif handle.incarnation == watch.subject.incarnation:
            await watch.attach_from(handle)
        else:
            raise Failure(UNOBSERVED)
        await guard.lift()
        result = await see_through(errand, watch, owned=handle is not None)
    return await further_rounds(errand, result)


async def cancel_turn(errand: Errand, wanted: str) -> str | None:
    """The turn that was cancelled: `""` if it was not one of craze's, and None for nothing."""
    async with _visit(errand, wanted) as (watch, _):
        try:
            return (await watch.session.call(Cancel())).turn
        except Refusal as refusal:
            if refusal.code != "not_accepting":
                raise
            return None


async def stop_session(errand: Errand, wanted: str) -> None:
    async with _visit(errand, wanted) as (watch, _):
        if not watch.session.row.capabilities.stop:
            raise Failure(f"session {watch.subject.short} runs inside a craze TUI: close it there")
        await watch.session.call(Stop())


@asynccontextmanager
async def _visit(
    errand: Errand, wanted: str, handle: Handle | None = None
) -> AsyncIterator[tuple[Watch, Guard]]:
    """Whatever goes wrong comes out as `Unfollowed`."""
    errand.note_session(wanted)
    try:
        async with (
            errand.patience.guard() as guard,
            errand.connect(await errand.place.find(wanted)) as watch,
        ):
            yield watch, guard
    except Unfollowed:
        raise
    except (Failure, Refusal, GaveUp) as error:
        raise Unfollowed(await _explained(errand, error), handle) from None


async def _explained(errand: Errand, error: Exception) -> str:
    if isinstance(error, NotRunning):
        errand.note_session(error.session_id)
    subject = errand.subject
    has_ended = f"the session has ended ({subject.send} reloads it)"
    match error:
        case GaveUp():
            return f"{error} before session {subject.short} answered"
        case NotRunning() | Refusal(reason="closing"):
            return has_ended
        case Refusal(reason="start_failed"):
            return f"session {subject.short} did not start: {error.cause or error}"
        case Unreachable() | SessionOver():
            unreachable = f"cannot reach session {subject.short}: {error}"
            return has_ended if await errand.host_has_died() else unreachable
    return str(error)
