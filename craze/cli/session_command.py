"""What the commands that follow one session share: signals, the deadline and the output."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import trio

from craze.cli.output.json_lines import json_line
from craze.cli.output.live_block import can_redraw
from craze.cli.output.live_line import live_line
from craze.cli.signals import count_signals
from craze.cli.stderr import say
from craze.client.follow.context import (
    Deadline,
    FollowContext,
    FollowFailed,
    TimedOutOrInterrupted,
    activity_of,
)
from craze.client.follow.results import EXIT_CODES, Receipt, Result
from craze.client.follow.text import plain_receipt, plain_result, truncate_result
from craze.client.locator import SessionLocator
from craze.errors import UsageError
from craze.store.read_marks import mark_read
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from protocol.errors import ExpectedError
from protocol.frozen import frozen


@frozen
class CommandError:
    message: str
    handle: str = ""
    session: str = ""


@frozen
class CommandFailed:
    error: CommandError


@frozen
class SessionOutcome:
    """What `cancel`, `stop` or `recover` did to a session."""

    status: str
    session: str
    short: str
    turn: str = ""
    """The turn that was cancelled."""


@asynccontextmanager
async def open_follow_context(
    locator: SessionLocator, seconds: float, *, json: bool = False
) -> AsyncIterator[FollowContext]:
    """Open a context whose deadline comes after `seconds`, or at a signal.

    With `json`, any failure but a usage error is also printed as a JSON object.
    """
    started = trio.current_time() - time.process_time()  # The imports count against the timeout.
    async with count_signals() as signals:
        context = FollowContext(locator, Deadline(signals, started + seconds))
        try:
            yield context
        except ExpectedError as failure:
            if json and not isinstance(failure, UsageError):
                await print_out(context, failure_json(failure))
            raise


@asynccontextmanager
async def failures_as_json(json: bool) -> AsyncIterator[None]:
    """The same JSON for a failure, in a command that follows no session."""
    try:
        yield
    except ExpectedError as failure:
        if json and not isinstance(failure, UsageError):
            await write_stdout(failure_json(failure))
        raise


def failure_json(failure: ExpectedError, session_id: str = "") -> str:
    handle = failure.handle if isinstance(failure, FollowFailed) else ""
    return json_line(CommandFailed(CommandError(str(failure), handle, session_id)))


async def print_result(
    context: FollowContext,
    outcome: Callable[[], Awaitable[Result]],
    characters: int | None,
    *,
    json: bool,
    prefix: str,
) -> int:
    """Wait for `outcome`, print it, and return its exit code."""
    if not (json or can_redraw()):  # A log or a pipe would show nothing for as long as it waits.
        context.on_hold = lambda why: say(why, prefix)
    async with live_line(lambda: activity_of(context)):
        whole = await outcome()
    return await print_known_result(context, whole, characters, json=json, prefix=prefix)


async def print_known_result(
    context: FollowContext, whole: Result, characters: int | None, *, json: bool, prefix: str
) -> int:
    """Print a result, mark it as read, and return its exit code."""
    cut = truncate_result(whole, context.followed, characters)
    if cut.trouble:
        say(cut.trouble, prefix)
    text = json_line(cut.result) if json else plain_result(cut.result, context.followed, cut.mark)
    await print_out(context, text)
    if whole.number and whole.status not in ("running", "needs_input"):
        await _mark_read(context.locator, whole.session, whole.number)
    return EXIT_CODES[whole.status]


async def _mark_read(locator: SessionLocator, session_id: str, turn: int) -> None:
    if not locator.flags:
        mark_read(session_id, turn=turn)
        return
    from craze.client.machines.remote_sessions import RemoteLocator  # These load git.
    from craze.fleet.any_machine import mark_read_on

    assert isinstance(locator, RemoteLocator)
    await mark_read_on(locator.machine, session_id, turn=turn)


async def print_receipt(context: FollowContext, receipt: Receipt, *, json: bool) -> int:
    await print_out(
        context, json_line(receipt) if json else plain_receipt(receipt, context.followed)
    )
    return 0


async def print_start(context: FollowContext, receipt: Receipt, *, json: bool) -> int:
    """Print a new session's id, and the receipt for its prompt."""
    if not json:
        await print_out(context, f"session {row_text(receipt.short)}\n")
    return await print_receipt(context, receipt, json=json)


async def print_out(context: FollowContext, text: str) -> None:
    """Write to stdout. The wait for a slow reader has no time limit, but a new signal ends it."""
    signals = context.deadline.signals
    try:
        async with Deadline(signals, tolerated=signals.value).enforce():
            await write_stdout(text)
    except TimedOutOrInterrupted:
        raise InterruptedError(0, "interrupted while writing the result") from None
