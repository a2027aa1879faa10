"""`EventSink`: how a conversation sends its events and asks up to the session."""

from dataclasses import replace

from actors import Reply
from craze.agents.interface import AskOpened, AskWithdrawn
from craze.agents.report_batch import ReportBatch
from protocol.control.asks import Answer, Ask, Plan
from protocol.control.events import Event, Notice, NoticeEvent, TextEvent, ThoughtEvent
from protocol.frozen import frozen


@frozen
class EventSink:
    """Marks what it sends with `agent`: a sub-agent's id, or empty for the main conversation."""

    reports: ReportBatch
    agent: str = ""

    def emit(self, event: Event) -> None:
        if isinstance(event, TextEvent | ThoughtEvent):
            self.reports.stream(type(event), event.text, self.agent)
        else:
            self.reports.add(replace(event, agent=self.agent) if self.agent else event)

    def notice(self, text: str) -> None:
        self.emit(NoticeEvent(Notice(text, "warning")))

    async def ask(self, ask: Ask) -> Answer | None:
        """Wait for a person's answer; None if the ask was cancelled. Cancelling withdraws it."""
        answer = Reply[Answer | None]()
        is_plan = isinstance(ask, Plan)
        self.reports.add(AskOpened(ask, answer, self.agent, is_plan, carries_words=_is_a_result))
        try:
            return await answer.wait()
        finally:
            if not answer.answered:
                self.reports.add(AskWithdrawn(answer))


def _is_a_result(answer: Answer) -> bool:
    """Whether the model gets the user's words. The tool's result has them, unless cancelled."""
    return not answer.cancel
