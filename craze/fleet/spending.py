"""Adds up a session's tokens and cost over all its runs. No I/O."""

from collections.abc import Sequence
from typing import ClassVar

from craze.agents.usage import CarriedTotals
from craze.fleet.journal_scan import RunSpend
from protocol.control.settings import Spend
from protocol.frozen import frozen
from protocol.times import Time

_PICO = 10**12


@frozen
class TokenTotals:
    """A session's tokens. The four counts do not overlap, and `output` includes reasoning."""

    SNAKE_CASE: ClassVar[bool] = True
    input: int
    output: int
    cache_read: int
    cache_creation: int
    total: int
    counted_at: Time


@frozen
class CostTotal:
    usd: float
    partial: bool
    """Some of the work has no price, so the true cost is higher."""


def tokens_of(runs: Sequence[RunSpend], counting: CarriedTotals) -> TokenTotals | None:
    """Add up the tokens of `runs`, oldest first. Return None if the agent reported no count.

    Most agents count from zero after a load, so their runs are summed. If an agent carried its
    total over, that run replaces the earlier ones.
    """
    spends: list[Spend] = []
    for run in runs:
        goes_on = counting.keeps_tokens and run.last.tokens > _tokens(spends)
        has_kept = goes_on or (run.opening and run.opening.tokens)
        spends = [run.last] if has_kept else [*spends, run.last]
    if not (total := _tokens(spends)):
        return None
    sent, received, read, written = map(sum, zip(*map(_counts, spends), strict=True))
    return TokenTotals(sent, received, read, written, total, runs[-1].at)


def cost_of(runs: Sequence[RunSpend], counting: CarriedTotals) -> CostTotal | None:
    """Add up the cost of `runs`, oldest first. Return None if nothing that was used has a price.

    An agent that usually carries its cost over a load is believed to have done so only if its first
    cost after the load is above the total before.
    """
    spends: list[Spend] = []
    for run in (run for run in runs if run.last.cost_pico_usd or run.last.tokens):
        goes_on = counting.keeps_cost and run.first_cost > _pico(spends) > 0
        has_kept = goes_on or (run.opening and run.opening.cost_pico_usd)
        spends = [run.last] if has_kept else [*spends, run.last]
    if not _pico(spends) and all(spend.unpriced for spend in spends):
        return None
    return CostTotal(_pico(spends) / _PICO, partial=any(spend.unpriced for spend in spends))


def with_ledger(
    tokens: TokenTotals | None, cost: CostTotal | None, ledger: Spend, at: Time
) -> tuple[TokenTotals | None, CostTotal | None]:
    """Take the ledger's totals where they are above the journals'.

    A journal's totals are those of its run's last agent, so they lack what was used before a
    fallback or a restart. The ledger has that, but may lack whole runs, such as another machine's.
    """
    if ledger.tokens > (tokens.total if tokens else 0):
        tokens = TokenTotals(*_counts(ledger), ledger.tokens, at)
    if (usd := ledger.cost_pico_usd / _PICO) > (cost.usd if cost else 0):
        cost = CostTotal(usd, partial=ledger.unpriced)
    return tokens, cost


def _tokens(spends: Sequence[Spend]) -> int:
    return sum(spend.tokens for spend in spends)


def _pico(spends: Sequence[Spend]) -> int:
    return sum(spend.cost_pico_usd for spend in spends)


def _counts(spend: Spend) -> tuple[int, int, int, int]:
    return spend.input, spend.output, spend.cache_read, spend.cache_creation
