"""The frame of the commands that deal with one session: signals, deadline and output."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import trio

from craze.cli.output.json_lines import json_line
from craze.cli.output.live_line import live_line
from craze.cli.report import say
from craze.cli.signals import count_signals
from craze.client.follow.activity import activity_of
from craze.client.follow.errand import Errand, Unfollowed
from craze.client.follow.patience import GaveUp, Patience
from craze.client.follow.results import EXIT_CODES, Receipt, Result
from craze.client.follow.shortening import shorten
from craze.client.follow.wording import plain_receipt, plain_result
from craze.client.place import Place
from craze.errors import Failure, UsageError
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from protocol.control.errors import Refusal
from protocol.frozen import frozen


@frozen
class _Error:
    message: str
    handle: str = ""


@frozen
class _Failed:
    error: _Error


@asynccontextmanager
async def open_errand(place: Place, seconds: float, *, json: bool = False) -> AsyncIterator[Errand]:
    """Hold the signals. With `json`, any failure but a usage error is printed as an object too."""
    started = trio.current_time() - time.process_time()  # The imports count against the timeout.
    async with count_signals() as signals:
        errand = Errand(place, Patience(signals, started + seconds))
        try:
            yield errand
        except (Failure, Refusal) as failure:
            if json and not isinstance(failure, UsageError):
                handle = failure.handle if isinstance(failure, Unfollowed) else ""
                await print_out(errand, json_line(_Failed(_Error(str(failure), handle))))
            raise


async def print_result(
    errand: Errand,
    outcome: Callable[[], Awaitable[Result]],
    characters: int | None,
    *,
    json: bool,
    prefix: str,
) -> int:
    """Wait for `outcome`, print it, and return its exit code."""
    async with live_line(lambda: activity_of(errand)):
        whole = await outcome()
    cut = shorten(whole, errand.subject, characters)
    if cut.trouble:
        say(cut.trouble, prefix)
    text = json_line(cut.result) if json else plain_result(cut.result, errand.subject, cut.mark)
    await print_out(errand, text)
    return EXIT_CODES[whole.status]


async def print_receipt(errand: Errand, receipt: Receipt, *, json: bool) -> int:
    await print_out(errand, json_line(receipt) if json else plain_receipt(receipt, errand.subject))
    return 0


async def print_start(errand: Errand, receipt: Receipt, *, json: bool) -> int:
    """For a new session, whose id is news too."""
    if not json:
        await print_out(errand, f"session {row_text(receipt.short)}\n")
    return await print_receipt(errand, receipt, json=json)


async def print_out(errand: Errand, text: str) -> None:
    """A reader may take its time, and a further signal ends the wait for it."""
    signals = errand.patience.signals
    try:
        async with Patience(signals, tolerated=signals.value).guard():
            await write_stdout(text)
    except GaveUp:
        raise InterruptedError(0, "interrupted while writing the result") from None
