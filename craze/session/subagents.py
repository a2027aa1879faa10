"""One actor for each running sub-agent of any provider, which times it and ensures its end."""

from dataclasses import replace
from typing import TypeAlias, assert_never

from actors import Mailbox, Ref, Reply, Started, Supervisor
from craze.session.event_log import EventLog
from protocol.control.events import SubagentEvent
from protocol.control.tools import EndStatus, Subagent
from protocol.frozen import frozen
from protocol.times import Time, parse_time


@frozen
class Track:
    """The provider's latest event about the sub-agent. The answer has the times filled in."""

    reply: Reply[SubagentEvent]
    event: SubagentEvent
    now: Time


@frozen
class Abandon:
    """The provider is gone, and will never report the sub-agent's end."""

    reply: Reply[SubagentEvent]
    status: EndStatus
    error: str
    now: Time


SubagentMessage: TypeAlias = Track | Abandon


async def run_subagent(
    started: Started[Ref[SubagentMessage]], row: Subagent, started_at: Time
) -> None:
    with Mailbox[SubagentMessage](1) as mailbox:
        started(mailbox.ref)
        async for message in mailbox:
            match message:
                case Track(event=event):
                    pass
                case Abandon(status=status, error=error):
                    event = SubagentEvent(replace(row, status=status, error=error), "finished")
                case _:
                    assert_never(message)
            finished = event.subagent_change == "finished"
            row = _timed(event.subagent, started_at, message.now if finished else "")
            message.reply.send(replace(event, subagent=row))
            if finished:
                return


def _timed(row: Subagent, started_at: Time, ended: Time) -> Subagent:
    lived_ms = round((parse_time(ended) - parse_time(started_at)) * 1000) if ended else 0
    return replace(
        row,
        started_at=row.started_at or started_at,
        ended_at=row.ended_at or ended,
        duration_ms=row.duration_ms or max(0, lived_ms),
    )


class Subagents:
    """The session's side: it starts those actors, and logs the events that they return."""

    def __init__(self, log: EventLog, children: Supervisor) -> None:
        self.running: dict[str, Ref[SubagentMessage]] = {}
        self._log, self._children = log, children

    async def on_event(self, event: SubagentEvent) -> None:
        child = event.subagent.id
        if child not in self.running:
            if event.subagent_change != "spawned" or self._log.model.replaying:
                self._log.append(self._keeping_times(event))
                return
            actor = await self._children.start(
                f"sub-agent {child}", run_subagent, event.subagent, self._log.now
            )
            self.running[child] = actor.value
        self._log.append(await self.running[child].ask(Track, event, self._log.now))
        if event.subagent_change == "finished":
            del self.running[child]

    def _keeping_times(self, event: SubagentEvent) -> SubagentEvent:
        """`event` with the known times, since a provider may report an end twice."""
        row, known = event.subagent, self._log.model.agents.get(event.subagent.id)
        if known is None or event.subagent_change != "finished":
            return event
        timed = replace(
            row,
            started_at=row.started_at or known.info.started_at,
            ended_at=row.ended_at or known.info.ended_at,
            duration_ms=row.duration_ms or known.info.duration_ms,
        )
        return replace(event, subagent=timed)

    async def abandon(self, status: EndStatus, error: str = "") -> None:
        """End every running sub-agent, because the agent will report no more."""
        running, self.running = self.running, {}
        for actor in running.values():
            self._log.append(await actor.ask(Abandon, status, error, self._log.now))
