"""The same job for many items, a few at a time."""

from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import trio

T = TypeVar("T")
R = TypeVar("R")


async def fan_out(job: Callable[[T], Awaitable[R]], items: Iterable[T], *, limit: int) -> list[R]:
    """The results, in the order of `items`. An error cancels the rest and is raised in a group."""
    if limit < 1:
        raise ValueError("the limit must be at least 1")
    pending = enumerate(items)
    results: dict[int, R] = {}

    async def work() -> None:
        for index, item in pending:
            results[index] = await job(item)

    async with trio.open_nursery() as nursery:
        for _ in range(limit):
            nursery.start_soon(work)
    return [results[index] for index in range(len(results))]
