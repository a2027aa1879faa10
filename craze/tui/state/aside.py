"""`Aside`: a thread of `/btw` side questions, which only this terminal keeps."""

from dataclasses import dataclass, field, replace

from craze.system.units import tokens
from craze.tui.state.draft import Draft
from craze.tui.state.viewport import Viewport
from protocol.control import limits
from protocol.control.queries import AsideAnswer, Exchange
from protocol.control.snapshot import Entry
from protocol.text import MIB, head, size

_NOTICE = "Side question — not saved. Esc returns to the session."
_CONTEXT_BYTES = MIB


@dataclass
class Aside:
    entries: list[Entry] = field(default_factory=lambda: [Entry("1.0", "note", _NOTICE)])
    exchanges: list[Exchange] = field(default_factory=list)
    draft: Draft = field(default_factory=Draft)
    viewport: Viewport = field(default_factory=Viewport)
    asking: str = ""
    """The id of the question that is being answered."""
    asked_at: float = 0.0

    @property
    def is_full(self) -> bool:
        return len(self.exchanges) > limits.ASIDE_HISTORY

    def prior(self) -> tuple[Exchange, ...]:
        """Return the latest exchanges that fit the size limit, as context for the next question."""
        kept = self.exchanges
        while sum(size(each.question) + size(each.answer) for each in kept) > _CONTEXT_BYTES:
            kept = kept[1:]
        return tuple(kept)

    def ask(self, aside_id: str, question: str, now: float) -> None:
        self.asking, self.asked_at = aside_id, now
        self._add("user", question)
        self._add("assistant", "")
        self.viewport.follow()

    def extend(self, text: str) -> None:
        """Add streamed text to the answer."""
        self.entries[-1] = replace(self.entries[-1], text=self.entries[-1].text + text)

    def answer(self, answer: AsideAnswer) -> None:
        self.asking, self.entries[-1] = "", replace(self.entries[-1], text=answer.text)
        self.exchanges.append(
            Exchange(self.entries[-2].text, head(answer.text, limits.ASIDE_ANSWER))
        )
        usage = answer.usage
        spent = f"{tokens(usage.input + usage.cache_read + usage.output)} tok" if usage else ""
        if footer := " · ".join(filter(None, (answer.model, spent))):
            self._add("note", footer)

    def fail(self, why: str) -> None:
        self.asking = ""
        if self.entries[-1].text:
            self._add("note", "(incomplete)")
        self._add("error", why)

    def _add(self, kind: str, text: str) -> None:
        self.entries.append(Entry(f"{len(self.entries) + 1}.0", kind, text))
