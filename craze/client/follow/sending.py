"""Giving a session a prompt exactly once: a prompt that may have arrived is never sent again."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import trio

from actors import open_tasks
from craze.client.find import NoSession
from craze.client.follow.context import FollowContext
from craze.client.follow.deadline import DeadlineScope, TimedOutOrInterrupted
from craze.client.follow.live_follower import LiveFollower
from craze.client.follow.results import Receipt, Result, bare_result
from craze.client.follow.wait_for_result import see_through
from craze.client.locator import HostAddress, NotRunning
from craze.client.session import OutcomeUnknown, SessionOver
from craze.client.transport import Unreachable
from craze.errors import Failure
from protocol.control.commands import Prompt, PromptResult
from protocol.control.errors import Refusal
from protocol.errors import ExpectedError

HANDOVER_SECONDS = 10
_RETRY_SECONDS = 0.05


class MayHaveArrived(Failure):
    """The prompt's answer was lost, so the session must be left as it is."""


async def send_only(errand: FollowContext, wanted: str, text: str) -> Receipt:
    try:
        async with _sent(errand, wanted, text) as watch:
            return receipt_of(watch)
    except TimedOutOrInterrupted as gave_up:
        raise Failure(_unsent(errand, gave_up)) from None


async def send_and_follow(errand: FollowContext, wanted: str, text: str) -> Result:
    try:
        async with _sent(errand, wanted, text) as watch:
            return await see_through(errand, watch, owned=True)
    except TimedOutOrInterrupted as gave_up:
        if gave_up.interrupted:
            return bare_result(errand.subject, "cancelled", _unsent(errand, gave_up))
        raise Failure(_unsent(errand, gave_up)) from None


@asynccontextmanager
async def _sent(errand: FollowContext, wanted: str, text: str) -> AsyncIterator[LiveFollower]:
    """Send `text`, loading the session if need be, and watch it.

    Raises `TimedOutOrInterrupted` only if nothing was sent.
    """
    errand.note_session(wanted)
    give_up = None
    while True:
        async with AsyncExitStack() as stack:
            try:
                watch = await stack.enter_async_context(_attempt(errand, text))
            except (Unreachable, SessionOver, Refusal) as error:
                if await _loads_afresh(errand, error):
                    continue
                give_up = give_up or trio.current_time() + HANDOVER_SECONDS
                is_late = trio.current_time() > give_up
                if is_late or not (errand.located and _is_passing(error)):
                    raise explained(errand, error) from None
                errand.hindrance = str(error)
            else:
                yield watch
                return
        await trio.sleep(_RETRY_SECONDS)


@asynccontextmanager
async def prompted(
    errand: FollowContext, guard: DeadlineScope, located: HostAddress, text: str
) -> AsyncIterator[LiveFollower]:
    """Connect and send. `guard` is lifted at the last moment at which nothing has been sent."""
    async with errand.connect(located) as watch:
        await watch.attach_for_prompt()
        await guard.lift()
        answer = await _answer(errand, watch, text)
        watch.follow_prompt(answer.turn, answer.queued.id if answer.queued else "")
        yield watch


def receipt_of(watch: LiveFollower) -> Receipt:
    subject, handle = watch.subject, watch.follower.handle
    queue = [row.id for row in watch.session.mirror.model.queue]
    return Receipt(
        status="queued" if handle.row else "started",
        session=subject.session,
        short=subject.short,
        provider=subject.provider,
        turn="" if handle.row else handle.turn,
        row=handle.row,
        position=queue.index(handle.row) + 1 if handle.row in queue else 0,
        handle=str(handle),
        attach=subject.attach,
    )


def _unsent(errand: FollowContext, gave_up: TimedOutOrInterrupted) -> str:
    cause = f" ({errand.hindrance})" if errand.hindrance else ""
    return f"{gave_up} before the prompt was sent{cause}"


def explained(errand: FollowContext, error: ExpectedError) -> Failure:
    """Why the prompt was not sent."""
    short = errand.subject.short
    match error:
        case Refusal(reason="start_failed"):
            return Failure(f"session {short} did not start: {error.cause or error}")
        case Refusal() if errand.watch:
            return Failure(f"session {short} refused the prompt: {error}")
        case Unreachable() | SessionOver() if errand.located:
            return Failure(f"cannot reach session {short}: {error}")
    return Failure(str(error))


@asynccontextmanager
async def _attempt(errand: FollowContext, text: str) -> AsyncIterator[LiveFollower]:
    async with errand.patience.guard() as guard:
        located = await _locate(errand, errand.subject.session)
        async with prompted(errand, guard, located, text) as watch:
            yield watch


async def _locate(errand: FollowContext, wanted: str) -> HostAddress:
    try:
        return await errand.place.find(wanted)
    except NotRunning as saved:
        errand.note_session(saved.session_id)
        errand.has_loaded = True
        return await errand.place.load(saved.session_id)


async def _loads_afresh(errand: FollowContext, error: Exception) -> bool:
    """If the start had failed before this command came, give the session a new host, once."""
    is_failed_start = isinstance(error, Refusal) and error.reason == "start_failed"
    if errand.has_loaded or not (is_failed_start and errand.watch and errand.watch.found_failed):
        return False
    errand.has_loaded = True
    with suppress(NoSession):  # It never ran, so there is nothing to load.
        async with errand.patience.guard():
            await errand.place.load(errand.subject.session)
        return True
    return False


def _is_passing(error: Exception) -> bool:
    """Whether the host is on its way out, or thought of it, and surely ran nothing."""
    return not isinstance(error, Refusal) or (error.nothing_ran and error.reason != "start_failed")


async def _answer(errand: FollowContext, watch: LiveFollower, text: str) -> PromptResult:
    """Even an impatient caller waits a moment for this, as only it says what to cancel."""

    async def give_up(scope: trio.CancelScope) -> None:
        await errand.patience.run_out()
        await errand.patience.grace().run_out()
        scope.cancel()

    first_connection = watch.session.welcome
    async with open_tasks() as tasks:
        with trio.CancelScope() as scope, suppress(OutcomeUnknown):
            tasks.start_soon(give_up, scope)
            try:
                return await watch.session.call(Prompt("queue", text, check=errand.check))
            except Refusal as refusal:
                # After a redial, it may be only the repeat that did not run.
                if watch.session.welcome is first_connection or not refusal.nothing_ran:
                    raise
    raise MayHaveArrived(
        f"the prompt may not have reached it; {watch.subject.wait()} follows the session"
    )
