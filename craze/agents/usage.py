"""Running totals of the tokens and cost that an agent reports, and which survive a load."""

from dataclasses import replace
from typing import Any

from craze.agents.provider import Kind, Provider
from craze.agents.provider_table import KNOWN
from craze.store.budget_rules import limits_in
from protocol.control.events import MetaEvent
from protocol.control.launch import UsageBudget
from protocol.control.settings import PICO_PER_USD, Delta, Spend, Usage
from protocol.frozen import frozen

_UNPRICED = Spend(unpriced=True)
_TOKENS = ("input", "output", "reasoning", "cache_read", "cache_creation")


class UsageMeter:
    """Adds up an agent's reports for the turn and the session. Cost is `unpriced` until one comes.

    `earlier` holds the totals from before a load. If the agent's first total is at least that, the
    agent has counted on from it, and that much is not charged to the turn.
    """

    def __init__(self, earlier: Spend | None = None) -> None:
        self._usage = Usage(0, 0, _UNPRICED, _UNPRICED)
        self._cost_before_turn = 0
        self._earlier = earlier or Spend()

    @property
    def event(self) -> MetaEvent:
        return MetaEvent(Delta(usage=self._usage))

    def begin_turn(self) -> None:
        self._cost_before_turn = self._usage.session.cost_pico_usd
        self._usage = replace(self._usage, turn=Spend(unpriced=self._usage.session.unpriced))

    def set_context(self, tokens: int, window: int) -> None:
        self._usage = replace(self._usage, context_tokens=tokens, context_window=window)

    def set_session_cost(self, dollars: float) -> None:
        total, earlier = _in_pico(dollars), self._earlier.cost_pico_usd
        if not self._usage.session.cost_pico_usd and total >= earlier:
            self._cost_before_turn = earlier
        self._set_cost(total)

    def add_cost(self, dollars: float) -> None:
        self._set_cost(self._usage.session.cost_pico_usd + _in_pico(dollars))

    def add_tokens(self, spent: Spend) -> None:
        usage = self._usage
        self._usage = replace(
            usage, turn=_sum(usage.turn, spent), session=_sum(usage.session, spent)
        )

    def set_session_tokens(self, total: Spend) -> None:
        """Record a total since the session's start. The turn gets the increase."""
        session = self._usage.session
        if not _tokens(session) and _tokens(total) >= _tokens(self._earlier):
            session = _sum(session, replace(self._earlier, cost_pico_usd=0))
            self._usage = replace(self._usage, session=session)
        more: dict[str, Any] = {
            name: max(0, getattr(total, name) - getattr(session, name)) for name in _TOKENS
        }
        self.add_tokens(Spend(**more))

    def _set_cost(self, total: int) -> None:
        turn = max(0, total - self._cost_before_turn)
        self._usage = replace(
            self._usage,
            turn=replace(self._usage.turn, cost_pico_usd=turn, unpriced=False),
            session=replace(self._usage.session, cost_pico_usd=total, unpriced=False),
        )


def _in_pico(dollars: float) -> int:
    return round(min(max(dollars, 0), 1e6) * PICO_PER_USD)


def _tokens(spend: Spend) -> int:
    return sum(getattr(spend, name) for name in _TOKENS)


def _sum(total: Spend, more: Spend) -> Spend:
    return replace(total + more, unpriced=total.unpriced)


@frozen
class CarriedTotals:
    """Which of its totals an agent goes on counting after a load, instead of starting at zero."""

    keeps_tokens: bool = False
    keeps_cost: bool = False


_BY_KIND: dict[Kind, CarriedTotals] = {
    "acp": CarriedTotals(keeps_cost=True),
    "claude-cli": CarriedTotals(keeps_cost=True),
    "codex-cli": CarriedTotals(keeps_tokens=True),
}


def carried_totals(kind: Kind) -> CarriedTotals:
    return _BY_KIND.get(kind, CarriedTotals())


_WITH_COST = ("claude", "claude-cli", "native", "opencode", "pi-cli")
_WITHOUT_TOKENS = ("demo", "pi")


def never_reported(provider: Provider, agent_bin: str = "") -> set[str]:
    """Which of `cost` and `tokens` no budget can count. A user's own agent shows it as it runs."""
    if provider.kind != "text" and (agent_bin or all(provider.id != each.id for each in KNOWN)):
        return set()
    if provider.kind == "text" or provider.id in _WITHOUT_TOKENS:
        return {"cost", "tokens"}
    return set() if provider.id in _WITH_COST else {"cost"}


def budget_obstacle(
    provider: Provider, budget: UsageBudget | None, agent_bin: str = ""
) -> str | None:
    """Why the agent cannot be given `budget`, or None if it can."""
    if uncounted := limits_in(budget).keys() & never_reported(provider, agent_bin):
        return f"{provider.id} reports no {min(uncounted)}, so it takes no --max-{min(uncounted)}"
    return None
