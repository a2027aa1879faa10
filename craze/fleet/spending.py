"""What a session has used over all its runs, and what is not known of that. No I/O."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from craze.fleet.journal_probe import RunSpend
from protocol.control.settings import Spend
from protocol.times import Time

_PICO = 10**12


@dataclass(frozen=True)
class Tokens:
    """The four counts do not overlap. Reasoning is part of `output`."""

    SNAKE_CASE: ClassVar[bool] = True
    input: int
    output: int
    cache_read: int
    cache_creation: int
    total: int
    counted_at: Time


@dataclass(frozen=True)
class Cost:
    usd: float
    partial: bool
    """Some of the work has no price, so the true cost is higher."""


def tokens_of(runs: Sequence[RunSpend]) -> Tokens | None:
    """None if the agent never named a count. `runs` are oldest first."""
    spends = _counting(runs, _total)
    if not (total := sum(map(_total, spends))):
        return None
    sent, received, read, written = map(sum, zip(*map(_counts, spends), strict=True))
    return Tokens(sent, received, read, written, total, runs[-1].at)


def cost_of(runs: Sequence[RunSpend]) -> Cost | None:
    """None if nothing that was used has a price."""
    spends = [
        spend
        for spend in _counting(runs, lambda spend: spend.cost_pico_usd)
        if spend.cost_pico_usd or _total(spend)
    ]
    pico = sum(spend.cost_pico_usd for spend in spends)
    if not pico and all(spend.unpriced for spend in spends):
        return None
    return Cost(pico / _PICO, partial=any(spend.unpriced for spend in spends))


def _counting(runs: Sequence[RunSpend], amount: Callable[[Spend], int]) -> list[Spend]:
    """Most agents count from zero after a load. One that opens with a total has kept the old."""
    spends: list[Spend] = []
    for run in runs:
        spends = [run.last] if run.opening and amount(run.opening) else [*spends, run.last]
    return spends


def _counts(spend: Spend) -> tuple[int, int, int, int]:
    return spend.input, spend.output, spend.cache_read, spend.cache_creation


def _total(spend: Spend) -> int:
    return sum(_counts(spend))
