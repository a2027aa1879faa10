"""Two blocks that bound background work, and an `acquire` that yields only if it must wait."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import trio


@asynccontextmanager
async def open_tasks() -> AsyncIterator[trio.Nursery]:
    """A nursery whose tasks are cancelled when the body ends.

    A lone error comes out bare and not in a group, so a plain `except` still catches it. A
    cancellation that came at the same instant is left to the next checkpoint to raise again.
    """
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        lone: BaseException = group.split(trio.Cancelled)[1] or group
        while isinstance(lone, BaseExceptionGroup):
            if len(lone.exceptions) > 1:
                raise
            lone = lone.exceptions[0]
    else:
        return
    raise lone  # Outside the `except`, so that the group does not become its context.


@asynccontextmanager
async def move_on_when(wait: Callable[[], Awaitable[object]]) -> AsyncIterator[trio.CancelScope]:
    """Cancel the block when `wait()` returns, as `trio.move_on_after` does when time is up.

    The scope's `cancelled_caught` says whether that cut the block short. An error from `wait`
    cancels the block too, and is raised.
    """

    async def cancel_after_wait(scope: trio.CancelScope) -> None:
        await wait()
        scope.cancel()

    async with open_tasks() as tasks:
        with trio.CancelScope() as scope:
            tasks.start_soon(cancel_after_wait, scope)
            yield scope


async def acquire(gate: trio.Semaphore) -> None:
    """Acquire without yielding if that is possible. Trio always yields, which slows every chunk.

    A semaphore of one serves as a lock here. It is as fair, and skips the cost of noting its owner.
    """
    try:
        gate.acquire_nowait()
    except trio.WouldBlock:
        await gate.acquire()
