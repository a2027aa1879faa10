"""Finding the few items that make a whole set fail, with few tries."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


async def find_culprits(items: Sequence[T], fails: Callable[[list[T]], Awaitable[bool]]) -> list[T]:
    """A part of `items` that fails, and that passes without any one of its members.

    All of `items` together must fail, and none must pass. `fails` gets the items in their order,
    and never the same ones twice. Each culprit takes one bisection.
    """
    verdicts = {frozenset(range(len(items))): True, frozenset[int](): False}

    async def is_failing(chosen: set[int]) -> bool:
        if (key := frozenset(chosen)) not in verdicts:
            verdicts[key] = await fails([items[at] for at in sorted(chosen)])
        return verdicts[key]

    culprits, high = set[int](), len(items)
    while not await is_failing(culprits):
        low = 0  # The culprits fail with the first `high` items, and pass with the first `low`.
        while high - low > 1:
            middle = (low + high) // 2
            if await is_failing({*range(middle), *culprits}):
                high = middle
            else:
                low = middle
        culprits.add(high := high - 1)
    # One item can hide another's failure, so bisection alone may blame too many.
    unproven = sorted(culprits)
    while unproven:
        if await is_failing(fewer := culprits - {unproven.pop()}):
            culprits, unproven = fewer, sorted(fewer)
    return [items[at] for at in sorted(culprits)]
