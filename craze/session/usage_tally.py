"""Turns an agent's running totals into what is new in each report. No I/O."""

from typing import Any

from craze.store.budget_rules import LedgerEntry, Measure
from protocol.control.settings import SPEND_COUNTS, Spend, Usage


class UsageTally:
    """Follows one run of an agent.

    Most agents give their tokens only when a turn ends, which is too late to stop it. But they
    report the size of their context with each request to the model, and a request takes at least
    that many tokens. So a turn counts as the sum of those sizes until the agent reports more.
    """

    def __init__(self) -> None:
        self.unreported: set[Measure] = set()
        """The measures that the agent has turned out not to report."""
        self._totals, self._context = Spend(), 0
        self.begin_turn()

    def begin_turn(self) -> None:
        self._reported = self._counted = 0
        self._earlier_requests = self._latest_request = 0

    def begin_request(self) -> None:
        """A tool call has ended, so the next size of the context is that of another request."""
        self._earlier_requests += self._latest_request
        self._latest_request = 0

    def start_from(self, usage: Usage) -> None:
        """Note totals that the agent has restored from its earlier runs."""
        self._totals, self._context = usage.session, usage.context_tokens

    def add(self, usage: Usage, *, in_turn: bool) -> LedgerEntry:
        more: dict[str, Any] = {name: self._increase(usage, name) for name in SPEND_COUNTS}
        has_tokens = bool(Spend(**more).tokens)
        spend = Spend(**more, unpriced=has_tokens and usage.turn.unpriced)
        # A report that only adds the turn's tokens or its cost repeats the size of the context.
        if in_turn and (spend == Spend() or usage.context_tokens != self._context):
            self._latest_request = 0 if has_tokens else usage.context_tokens
        self._totals, self._context = usage.session, usage.context_tokens

        self._reported += spend.tokens
        requests = self._earlier_requests + self._latest_request
        counted, self._counted = self._counted, max(self._counted, self._reported, requests)
        if spend.unpriced:
            self.unreported.add("cost")
        elif spend.cost_pico_usd:
            self.unreported.discard("cost")
        if self._counted:
            self.unreported.discard("tokens")
        return LedgerEntry(spend=spend, tokens=self._counted - counted)

    def end_turn(self) -> None:
        """The model has done a whole turn, so whatever is still zero goes unreported."""
        if not self._totals.cost_pico_usd:
            self.unreported.add("cost")
        if not (self._totals.tokens or self._counted):
            self.unreported.add("tokens")

    def _increase(self, usage: Usage, name: str) -> int:
        before: int = getattr(self._totals, name)
        increase: int = max(0, getattr(usage.session, name) - before)
        # An agent's first total may include its earlier runs, which the turn's share does not.
        return increase if before else max(0, min(increase, getattr(usage.turn, name)))
