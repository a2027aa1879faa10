"""The one ordered path from the agent's tasks up to the session."""

from dataclasses import replace
from typing import NoReturn

from actors import Latest, Reply
from craze.agents.interface import AskOpened, AskWithdrawn, Report, Reporter
from protocol.control.asks import Answer, Ask, Plan
from protocol.control.events import Event, Notice, NoticeEvent, TextEvent, ThoughtEvent
from protocol.frozen import frozen

BATCH = 256


class Outbox:
    """Posting never waits, so clean-up can post too. Whoever could flood it awaits `room`."""

    def __init__(self) -> None:
        self._reports: list[Report] = []
        self._posted, self._sent = Latest(0), Latest(0)

    def post(self, report: Report) -> None:
        self._reports.append(report)
        self._posted.publish(self._posted.value + 1)

    async def room(self) -> None:
        await self._sent.wait_for(lambda sent: self._posted.value - sent < BATCH)

    async def flushed(self) -> None:
        """Return once the session has all that was posted before this call."""
        posted = self._posted.value
        await self._sent.wait_for(lambda sent: sent >= posted)

    async def deliver(self, report: Reporter) -> NoReturn:
        while True:
            await self._posted.wait_past(self._sent.value)
            batch, self._reports = self._reports[:BATCH], self._reports[BATCH:]
            await report(_joined(batch))
            self._sent.publish(self._sent.value + len(batch))


@frozen
class Voice:
    """The outbox as the main conversation uses it, or the sub-agent named `agent`."""

    outbox: Outbox
    agent: str = ""

    def say(self, event: Event) -> None:
        self.outbox.post(replace(event, agent=self.agent) if self.agent else event)

    def notice(self, text: str) -> None:
        self.say(NoticeEvent(Notice(text, "warning")))

    async def ask(self, ask: Ask) -> Answer | None:
        """Wait for a person's answer; None if the ask was cancelled. Cancelling withdraws it."""
        answer = Reply[Answer | None]()
        is_plan = isinstance(ask, Plan)
        self.outbox.post(AskOpened(ask, answer, self.agent, is_plan, carries_words=_is_a_result))
        try:
            return await answer.wait()
        finally:
            if not answer.answered:
                self.outbox.post(AskWithdrawn(answer))


def _is_a_result(answer: Answer) -> bool:
    """A tool's result holds the user's words, but a cancelled ask has no result."""
    return not answer.cancel


def _joined(batch: list[Report]) -> list[Report]:
    joined: list[Report] = []
    for report in batch:
        last = joined[-1] if joined else None
        if (
            isinstance(report, TextEvent | ThoughtEvent)
            and isinstance(last, type(report))
            and last.agent == report.agent
        ):
            joined[-1] = replace(last, text=last.text + report.text)
        else:
            joined.append(report)
    return joined
