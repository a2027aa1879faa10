"""Sending a prompt, to an existing session or to a new one.

A prompt is sent at most once. A send is tried again only while it is certain that nothing ran. A
new session that never gets its prompt is stopped again.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import trio

from actors import move_on_when, open_tasks
from craze.client.connection import HostBusy
from craze.client.find import NoSession
from craze.client.follow.context import (
    GRACE_SECONDS,
    DeadlineScope,
    FollowContext,
    FollowFailed,
    TimedOutOrInterrupted,
)
from craze.client.follow.live_follower import LiveFollower
from craze.client.follow.results import FollowedSession, Receipt, Result, bare_result
from craze.client.follow.wait_for_result import follow_to_result
from craze.client.follow.wait_for_task import show_wait_for_job
from craze.client.locator import HostAddress, NotRunning
from craze.client.session import OutcomeUnknown, SessionOver, open_session
from craze.client.transport import Unreachable
from craze.errors import Failure
from protocol.control.commands import Prompt, PromptResult, Stop
from protocol.control.errors import Refusal
from protocol.control.hello import SENDER
from protocol.control.launch import LaunchSpec
from protocol.errors import ExpectedError
from protocol.frozen import frozen

HANDOVER_SECONDS = 10
_RETRY_SECONDS = 0.05


class MayHaveArrived(Failure):
    """The reply to the prompt was lost. It may be running, so it is neither resent nor stopped."""


async def send_only(context: FollowContext, wanted: str, text: str) -> Receipt:
    """Send `text` to the session `wanted`, and say where it went."""
    try:
        async with _send_with_retries(context, wanted, text, SENDER) as live:
            return receipt_of(live)
    except TimedOutOrInterrupted as cut_off:
        raise Failure(_unsent_text(context, cut_off)) from None


async def send_and_follow(context: FollowContext, wanted: str, text: str) -> Result:
    """Send `text` to the session `wanted`, and wait for its result."""
    try:
        async with _send_with_retries(context, wanted, text, "cli") as live:
            return await follow_to_result(context, live, owned=True)
    except TimedOutOrInterrupted as cut_off:
        if cut_off.interrupted:
            return bare_result(context.followed, "cancelled", _unsent_text(context, cut_off))
        raise Failure(_unsent_text(context, cut_off)) from None


@asynccontextmanager
async def _send_with_retries(
    context: FollowContext, wanted: str, text: str, kind: str
) -> AsyncIterator[LiveFollower]:
    """Send `text`, loading the session if need be, and yield its follower.

    Raises `TimedOutOrInterrupted` only if nothing was sent.
    """
    context.note_session(wanted)
    give_up = None
    while True:
        async with AsyncExitStack() as stack:
            try:
                live = await stack.enter_async_context(_attempt(context, text, kind))
            except (Unreachable, SessionOver, Refusal) as error:
                if await _reload_after_failed_start(context, error):
                    continue
                give_up = give_up or trio.current_time() + HANDOVER_SECONDS
                is_late = trio.current_time() > give_up
                if is_late or not (context.address and _is_transient(error)):
                    raise _send_failure(context, error) from None
                context.retry_reason = str(error)
            else:
                yield live
                return
        await trio.sleep(_RETRY_SECONDS)


@asynccontextmanager
async def _connect_and_send(
    context: FollowContext, scope: DeadlineScope, address: HostAddress, text: str, kind: str
) -> AsyncIterator[LiveFollower]:
    """Connect and send. The deadline is lifted just before, so it never cuts a send in half."""
    async with context.connect(address, kind) as live:
        await live.attach_for_prompt()
        await scope.lift()
        answer = await _call_prompt(context, live, text)
        live.follow_prompt(answer.turn, answer.queued.id if answer.queued else "")
        yield live


def receipt_of(live: LiveFollower) -> Receipt:
    followed, handle = live.followed, live.follower.handle
    queue = [row.id for row in live.session.mirror.model.queue]
    return Receipt(
        status="queued" if handle.row else "started",
        session=followed.session,
        short=followed.short,
        provider=followed.provider,
        turn="" if handle.row else handle.turn,
        row=handle.row,
        position=queue.index(handle.row) + 1 if handle.row in queue else 0,
        handle=str(handle),
        attach=followed.attach,
    )


def _unsent_text(context: FollowContext, cut_off: TimedOutOrInterrupted) -> str:
    cause = f" ({context.retry_reason})" if context.retry_reason else ""
    return f"{cut_off} before the prompt was sent{cause}"


def _send_failure(context: FollowContext, error: ExpectedError) -> Failure:
    """The error that tells the user why the prompt was not sent."""
    short = context.followed.short
    match error:
        case Refusal(reason="start_failed"):
            return Failure(f"session {short} did not start: {error.cause or error}")
        case Refusal() if context.live:
            return Failure(f"session {short} refused the prompt: {error}")
        case Unreachable() | SessionOver() if context.address:
            return Failure(f"cannot reach session {short}: {error}")
    return Failure(str(error))


@asynccontextmanager
async def _attempt(context: FollowContext, text: str, kind: str) -> AsyncIterator[LiveFollower]:
    async with context.deadline.enforce() as scope:
        address = await _locate(context, context.followed.session)
        async with _connect_and_send(context, scope, address, text, kind) as live:
            yield live


async def _locate(context: FollowContext, wanted: str) -> HostAddress:
    try:
        return await context.locator.find(wanted)
    except NotRunning as saved:
        context.note_session(saved.session_id)
        context.has_loaded = True
        async with open_tasks() as tasks:
            tasks.start_soon(show_wait_for_job, context)
            return await context.locator.load(saved.session_id)


async def _reload_after_failed_start(context: FollowContext, error: Exception) -> bool:
    """Give the session a new host, once, if its start had failed before this command began."""
    is_failed_start = isinstance(error, Refusal) and error.reason == "start_failed"
    if context.has_loaded or not (is_failed_start and context.live and context.live.found_failed):
        return False
    context.has_loaded = True
    with suppress(NoSession):  # A session that never ran is not saved.
        async with context.deadline.enforce():
            await context.locator.load(context.followed.session)
        return True
    return False


def _is_transient(error: Exception) -> bool:
    """Whether another try is safe and may work, as when the host was about to idle out."""
    return not isinstance(error, Refusal) or (error.nothing_ran and error.reason != "start_failed")


async def _call_prompt(context: FollowContext, live: LiveFollower, text: str) -> PromptResult:
    """Send the prompt, and wait for the reply even a little past the deadline.

    Only the reply says which turn or row there is to cancel.
    """

    async def deadline_and_grace() -> None:
        await context.deadline.run_out()
        await context.deadline.grace().run_out()

    first_connection = live.session.welcome
    async with move_on_when(deadline_and_grace):
        with suppress(OutcomeUnknown):
            try:
                return await live.session.call(Prompt("queue", text, check=context.check))
            except Refusal as refusal:
                # After a redial, "nothing ran" is true of the second copy only.
                if live.session.welcome is first_connection or not refusal.nothing_ran:
                    raise
    raise MayHaveArrived(
        f"the prompt may not have reached it; {live.followed.wait()} follows the session"
    )


@frozen
class NewTask:
    """Where and how a new session starts."""

    directory: str | None
    spec: LaunchSpec
    title: str = ""


async def start_and_follow(context: FollowContext, new: NewTask, text: str) -> Result:
    """Start a session, send it `text`, and wait for the result."""
    try:
        async with _start_and_send(context, new, text, "cli") as live:
            return await follow_to_result(context, live, owned=True)
    except _Interrupted as interrupted:
        return bare_result(context.followed, "cancelled", str(interrupted))


async def start_only(context: FollowContext, new: NewTask, text: str) -> Receipt:
    """Start a session, send it `text`, and say where the prompt went."""
    async with _start_and_send(context, new, text, SENDER) as live:
        return receipt_of(live)


class _Interrupted(Failure):
    """A signal came before the prompt was sent."""


@asynccontextmanager
async def _start_and_send(
    context: FollowContext, new: NewTask, text: str, kind: str
) -> AsyncIterator[LiveFollower]:
    context.known = FollowedSession(provider=new.spec.provider, model=new.spec.model)
    try:
        async with context.deadline.enforce() as scope:
            address = await context.locator.start(new.directory, new.spec, new.title, text)
            async with _connect_and_send(context, scope, address, text, kind) as live:
                yield live
    except (FollowFailed, MayHaveArrived):
        raise
    except TimedOutOrInterrupted as cut_off:
        why = f"{cut_off} before the prompt was sent; {await _stop_unused(context)}"
        raise (_Interrupted if cut_off.interrupted else Failure)(why) from None
    except ExpectedError as error:
        if context.address is None:
            raise
        raise Failure(f"{_send_failure(context, error)}; {await _stop_unused(context)}") from None


async def _stop_unused(context: FollowContext) -> str:
    """Stop a new session that got no prompt, and return the words that say how that went.

    Cancelling a start ends a host on this machine, but another machine's hub carries on with it.
    """
    if context.address is None and context.is_remote:
        return "a session may still start there, and will idle out"
    try:
        is_gone = context.address is None or await _stop(context, context.address)
    except HostBusy:
        return "the session it started could not be stopped, and will idle out"
    return f"the session it started was {'stopped' if is_gone else 'told to stop'}"


async def _stop(context: FollowContext, address: HostAddress) -> bool:
    """Tell a host to stop, and return whether it is known to be gone. Raises `HostBusy`."""
    grace = context.deadline.grace()
    with trio.move_on_after(GRACE_SECONDS), suppress(TimedOutOrInterrupted):
        try:
            async with open_session(address.dialer, "cli", redial_pauses=()) as session:
                await session.call(Stop())
                async with grace.enforce():
                    await session.over()
        except HostBusy:
            raise
        except ExpectedError:
            pass  # A host that cannot start leaves by itself.
        return True
    return False
