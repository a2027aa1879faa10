"""The signals that ask a host or the hub to stop."""

import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from actors import StopRequest, open_tasks


@asynccontextmanager
async def stop_on_signals() -> AsyncIterator[StopRequest]:
    """Yield a stop request that SIGTERM and SIGINT make. SIGHUP is ignored.

    Hold it to the very end: a second signal that nobody reads would kill the process mid-stop.
    """
    stop = StopRequest()

    async def drain(signals: AsyncIterator[int]) -> None:
        async for number in signals:
            if number != signal.SIGHUP:
                stop.make(signal.Signals(number).name)

    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        async with open_tasks() as tasks:
            tasks.start_soon(drain, signals)
            yield stop
