"""The plain output of `craze prompt`: the agent's own words, in paragraphs. No I/O."""

from collections.abc import Iterable

from craze.system.terminal_text import ControlStripper
from protocol.control.events import (
    Event,
    ForeignTurnEvent,
    NoticeEvent,
    PlanEvent,
    TextEvent,
    ThoughtEvent,
    ToolEvent,
    TurnEvent,
)

_BETWEEN_RUNS = (ToolEvent, ThoughtEvent, TurnEvent, ForeignTurnEvent)


class TextOutput:
    """Writes each unbroken run of the agent's text as a paragraph.

    A pipe gets the text unchanged. A terminal gets it without control codes, and with its last line
    ended.
    """

    def __init__(self, *, for_terminal: bool) -> None:
        self._filter = ControlStripper() if for_terminal else None
        self._tail = ""
        """The last two characters written."""
        self._run_ended = False

    def render(self, events: Iterable[tuple[int, Event]]) -> bytes:
        text = "".join(self._text_of(event) for _, event in events if not event.agent)
        return text.encode("utf-8", "replace")

    def end_line(self) -> bytes:
        if self._filter is None:
            return b""
        rest = self._written(self._filter.flush())
        if self._tail[-1:] not in ("", "\n"):
            rest, self._tail = rest + "\n", self._tail[-1] + "\n"
        return rest.encode()

    def own_error(self, message: str) -> bytes:
        return b""  # Errors go to stderr alone.

    def _text_of(self, event: Event) -> str:
        if isinstance(event, TextEvent):
            return self._written(self._filter.feed(event.text) if self._filter else event.text)
        if isinstance(event, PlanEvent) and not event.plan.accepted:  # The plan is the reply.
            return self._end_run() + self._text_of(TextEvent(event.plan.plan)) + self._end_run()
        starts_over = isinstance(event, NoticeEvent) and event.notice.retracts > 0
        return self._end_run() if starts_over or isinstance(event, _BETWEEN_RUNS) else ""

    def _end_run(self) -> str:
        held = self._written(self._filter.flush()) if self._filter else ""
        self._run_ended = True
        return held

    def _written(self, text: str) -> str:
        """Return `text` as it is to be written: after a blank line, if it starts a new run."""
        if not text:
            return ""
        if self._run_ended and self._tail:
            ending = len(self._tail) - len(self._tail.rstrip("\n"))
            opening = len(text) - len(text.lstrip("\n"))
            text = "\n" * (2 - ending - opening) + text
        self._run_ended, self._tail = False, (self._tail + text[-2:])[-2:]
        return text
