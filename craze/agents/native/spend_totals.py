"""What a session has spent: in its present turn, and in all."""

from collections.abc import Callable, Iterable

from craze.agents.native.transcript.entries import CompactionEntry, Entry, MessageEntry
from craze.llm.api.messages import TokenUsage
from craze.llm.models.model import ModelSpec
from protocol.control.settings import Spend


class SpendTotals:
    def __init__(self) -> None:
        self.turn = self.session = Spend()

    def begin_turn(self) -> None:
        self.turn = Spend()

    def add(self, model: ModelSpec | None, usage: TokenUsage, *, to_turn: bool = True) -> None:
        cost = model.cost(usage) if model else None
        self.session = _plus(self.session, usage, cost)
        if to_turn:
            self.turn = _plus(self.turn, usage, cost)

    def restore(
        self, entries: Iterable[Entry], find: Callable[[str, str, str], ModelSpec | None]
    ) -> None:
        """Count a transcript again, at today's prices."""
        turn = 0
        for entry in entries:
            if not isinstance(entry, MessageEntry | CompactionEntry):
                continue
            if entry.turn > turn:
                turn = entry.turn
                self.begin_turn()
            for row in (entry, *(entry.subagent_usage if isinstance(entry, MessageEntry) else ())):
                if row.usage:
                    self.add(find(*row.identity, row.model), row.usage)


def _plus(spend: Spend, usage: TokenUsage, cost: int | None) -> Spend:
    return Spend(
        input=spend.input + usage.input,
        output=spend.output + usage.output,
        reasoning=spend.reasoning + usage.reasoning,
        cache_read=spend.cache_read + usage.cache_read,
        cache_creation=spend.cache_creation + usage.cache_creation,
        cost_pico_usd=spend.cost_pico_usd + (cost or 0),
        unpriced=spend.unpriced or (cost is None and usage.context > 0),
    )
