"""Turning the signals that end a command into a cancellation, so that its clean-up runs."""

import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from actors import Latest, open_tasks

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@asynccontextmanager
async def count_signals() -> AsyncIterator[Latest[int]]:
    """How many of SIGINT, SIGTERM and SIGHUP have come. One that `nohup` ignores stays ignored."""
    count = Latest(0)
    heard = [number for number in _ENDING if signal.getsignal(number) is not signal.SIG_IGN]

    async def drain(signals: AsyncIterator[int]) -> None:
        async for _ in signals:
            count.publish(count.value + 1)

    with trio.open_signal_receiver(*heard or _ENDING) as signals:
        async with open_tasks() as tasks:
            tasks.start_soon(drain, signals)
            yield count


@asynccontextmanager
async def cancel_on_signal() -> AsyncIterator[trio.CancelScope]:
    """The first signal cancels the block. Later ones do not cut its clean-up short."""

    async def cancel_at_first() -> None:
        await count.wait_past(0)
        scope.cancel()

    scope = trio.CancelScope()
    async with count_signals() as count, open_tasks() as tasks:
        tasks.start_soon(cancel_at_first)
        with scope:
            yield scope
