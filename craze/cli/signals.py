"""Catches the signals that end a command, so that the command's clean-up can run."""

import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from actors import Latest, move_on_when, open_tasks
from craze.errors import Failure

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@asynccontextmanager
async def count_signals() -> AsyncIterator[Latest[int]]:
    """Count each SIGINT, SIGTERM and SIGHUP. A signal that `nohup` ignores stays ignored."""
    count = Latest(0)
    handled = [number for number in _ENDING if signal.getsignal(number) is not signal.SIG_IGN]

    async def drain(signals: AsyncIterator[int]) -> None:
        async for _ in signals:
            count.publish(count.value + 1)

    with trio.open_signal_receiver(*handled or _ENDING) as signals:
        async with open_tasks() as tasks:
            tasks.start_soon(drain, signals)
            yield count


@asynccontextmanager
async def cancel_on_signal() -> AsyncIterator[trio.CancelScope]:
    """Cancel the block at the first signal. Later signals do not cut its clean-up short."""
    async with count_signals() as count, move_on_when(lambda: count.wait_past(0)) as scope:
        yield scope


@asynccontextmanager
async def fail_on_signal(failure: Failure | None = None) -> AsyncIterator[None]:
    """Cancel the block at the first signal, and then raise `failure`, by default "interrupted"."""
    async with cancel_on_signal() as scope:
        yield
    if scope.cancelled_caught:
        raise failure or Failure("interrupted")
