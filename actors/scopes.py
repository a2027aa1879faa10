"""A nursery for background work."""

from collections.abc import AsyncIterator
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
