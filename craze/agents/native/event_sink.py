"""The one ordered path from the agent's tasks up to the session."""

from dataclasses import replace

from actors import Reply
from craze.agents.interface import AskOpened, AskWithdrawn
from craze.agents.report_batch import ReportBatch
from protocol.control.asks import Answer, Ask, Plan
from protocol.control.events import Event, Notice, NoticeEvent, TextEvent, ThoughtEvent
from protocol.frozen import frozen


@frozen
class EventSink:
    """The outbox as the main conversation uses it, or the sub-agent named `agent`."""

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
    """A tool's result holds the user's words, but a cancelled ask has no result."""
    return not answer.cancel
