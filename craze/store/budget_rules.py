"""What a budget allows, how use is added to it, and amounts as people type them. No I/O."""

from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from typing import Literal, Protocol, TypeAlias

from craze.system.ids import short_id
from craze.system.units import dollars, duration, parse_duration, tokens
from protocol.control.launch import UsageBudget
from protocol.control.settings import PICO_PER_USD, Spend
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern

Measure: TypeAlias = Literal["cost", "tokens", "time"]
"""Amounts of these are in picodollars, tokens and seconds."""
TODAY = "today"
"""The owner of the allowances that all sessions share."""
PURGED = "purged-"
"""It begins the name that a budget's owner gets in place of its id, once it is purged."""

_DOLLARS = lazy_pattern(r"\$?(\d{1,6}(?:\.\d{0,9})?|\.\d{1,9})")
_TOKENS = lazy_pattern(r"(\d{1,12}(?:\.\d{1,6})?)([kmb]?)")
_SCALES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}


@frozen
class Allowance:
    """One limit of one budget, and how much of it is used."""

    owner: str
    """The session that was given the budget, or `TODAY`."""
    measure: Measure
    used: float
    limit: float
    given: float
    """The limit before anybody raised it."""

    @property
    def is_used_up(self) -> bool:
        return self.used >= self.limit


@frozen(kw_only=True)
class LedgerEntry:
    """What a session has used since it last wrote to the ledger, and the limits that it raises."""

    spend: Spend = field(default_factory=Spend)
    """What the agent reported."""
    tokens: int = 0
    """The tokens that budgets count, which include those of a turn that has not reported yet."""
    seconds: float = 0
    raised: tuple[Allowance, ...] = ()

    @property
    def amounts(self) -> Mapping[Measure, float]:
        return {"cost": self.spend.cost_pico_usd, "tokens": self.tokens, "time": self.seconds}

    def __add__(self, other: "LedgerEntry") -> "LedgerEntry":
        return LedgerEntry(
            spend=self.spend + other.spend,
            tokens=self.tokens + other.tokens,
            seconds=self.seconds + other.seconds,
            raised=self.raised + other.raised,
        )


class Ledger(Protocol):
    """One session's access to the usage of all."""

    def __call__(self, entry: LedgerEntry, now: float, /) -> tuple[Allowance, ...]:
        """Write `entry`, and return all that limits the session. Blocks, and raises `Failure`."""


def with_entry(allowances: Iterable[Allowance], entry: LedgerEntry) -> list[Allowance]:
    """The allowances as they will be once the ledger has `entry`."""
    raised = {(each.owner, each.measure): each.limit for each in entry.raised}
    return [
        replace(
            each,
            used=each.used + entry.amounts[each.measure],
            limit=max(each.limit, raised.get((each.owner, each.measure), 0)),
        )
        for each in allowances
    ]


def budget_name(owner: str) -> str:
    if owner == TODAY:
        return "the daily cap"
    whose = "a purged session" if owner.startswith(PURGED) else f"session {short_id(owner)}"
    return f"the budget of {whose}"


def limits_in(budget: UsageBudget | None) -> dict[Measure, float]:
    budget = budget or UsageBudget()
    limits: dict[Measure, float | None] = {
        "cost": budget.cost_pico_usd,
        "tokens": budget.tokens,
        "time": budget.seconds,
    }
    return {measure: float(limit) for measure, limit in limits.items() if limit is not None}


def parse_amount(measure: Measure, text: str) -> float:
    """Read an amount above zero. The `ValueError` is worded to follow a setting's name."""
    text = text.strip().lower()
    if measure == "time":
        amount = parse_duration(text)
    elif measure == "cost":
        if not (found := _DOLLARS.fullmatch(text)):
            raise ValueError("must be an amount of US dollars such as 5 or 0.50")
        amount = round(float(found[1]) * PICO_PER_USD)
    elif found := _TOKENS.fullmatch(text):
        amount = round(float(found[1]) * _SCALES[found[2]])
    else:
        raise ValueError("must be a number of tokens such as 80000, 500k or 2M")
    if not amount:
        raise ValueError("must be more than zero")
    return amount


def amount_text(measure: Measure, amount: float) -> str:
    if measure == "time":
        return duration(amount)
    if measure == "tokens":
        return f"{tokens(round(amount))} tokens"
    is_tiny = 0 < amount < PICO_PER_USD / 100
    return f"${amount / PICO_PER_USD:.6f}".rstrip("0") if is_tiny else dollars(round(amount))
