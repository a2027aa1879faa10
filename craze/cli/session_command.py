"""The frame of the commands that deal with one session: signals, deadline and output."""

import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import trio

from actors import open_tasks
from craze.cli.output.json_lines import json_line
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
from craze.system.stdio import STDERR, write_all, write_stdout
from craze.system.terminal_text import row_text
from craze.system.units import duration
from protocol.errors import ExpectedError
from protocol.frozen import frozen

_TICK_SECONDS = 0.25
_ERASE = "\r\x1b[K"
_ERASE_SECONDS = 0.5


@asynccontextmanager
async def live_line(activity: Callable[[], str]) -> AsyncIterator[None]:
    line = _Line(activity)
    try:
        async with open_tasks() as tasks:
            if os.isatty(STDERR) and os.environ.get("TERM") != "dumb":
                tasks.start_soon(line.keep_drawn)
            yield
    finally:
        with trio.move_on_after(_ERASE_SECONDS, shield=True), suppress(OSError):
            await line.show("")


class _Line:
    def __init__(self, activity: Callable[[], str]) -> None:
        self._activity = activity
        self._shown = ""

    async def keep_drawn(self) -> None:
        start = trio.current_time()
        with suppress(OSError):  # The terminal has gone, or is not ours.
            while True:
                await trio.sleep(_TICK_SECONDS)
                elapsed = int(trio.current_time() - start)
                text = f"{duration(elapsed) if elapsed else '0s'} · {self._activity()}"
                await self.show(row_text(text, (os.get_terminal_size(STDERR).columns or 80) - 1))

    async def show(self, text: str) -> None:
        """A background job must not write over the shell's prompt."""
        if text != self._shown and os.tcgetpgrp(STDERR) == os.getpgrp():
            self._shown = text
            await write_all(STDERR, _ERASE + text)


@frozen
class _Error:
    message: str
    handle: str = ""


@frozen
class _Failed:
    error: _Error


@asynccontextmanager
async def open_follow_context(
    place: SessionLocator, seconds: float, *, json: bool = False
) -> AsyncIterator[FollowContext]:
    """Hold the signals. With `json`, any failure but a usage error is printed as an object too."""
    started = trio.current_time() - time.process_time()  # The imports count against the timeout.
    async with count_signals() as signals:
        errand = FollowContext(place, Deadline(signals, started + seconds))
        try:
            yield errand
        except ExpectedError as failure:
            if json and not isinstance(failure, UsageError):
                handle = failure.handle if isinstance(failure, FollowFailed) else ""
                await print_out(errand, json_line(_Failed(_Error(str(failure), handle))))
            raise


async def print_result(
    errand: FollowContext,
    outcome: Callable[[], Awaitable[Result]],
    characters: int | None,
    *,
    json: bool,
    prefix: str,
) -> int:
    """Wait for `outcome`, print it, and return its exit code."""
    async with live_line(lambda: activity_of(errand)):
        whole = await outcome()
    cut = truncate_result(whole, errand.followed, characters)
    if cut.trouble:
        say(cut.trouble, prefix)
    text = json_line(cut.result) if json else plain_result(cut.result, errand.followed, cut.mark)
    await print_out(errand, text)
    return EXIT_CODES[whole.status]


async def print_receipt(errand: FollowContext, receipt: Receipt, *, json: bool) -> int:
    await print_out(errand, json_line(receipt) if json else plain_receipt(receipt, errand.followed))
    return 0


async def print_start(errand: FollowContext, receipt: Receipt, *, json: bool) -> int:
    """For a new session, whose id is news too."""
    if not json:
        await print_out(errand, f"session {row_text(receipt.short)}\n")
    return await print_receipt(errand, receipt, json=json)


async def print_out(errand: FollowContext, text: str) -> None:
    """A reader may take its time, and a further signal ends the wait for it."""
    signals = errand.deadline.signals
    try:
        async with Deadline(signals, tolerated=signals.value).enforce():
            await write_stdout(text)
    except TimedOutOrInterrupted:
        raise InterruptedError(0, "interrupted while writing the result") from None
