"""Giving a loaded session the transcript of its earlier runs, in place of its agent's replay."""

import trio

from craze.session.config import SessionConfig
from craze.session.event_log import EventLog
from protocol.control.events import Event, MetaEvent, Notice, NoticeEvent, Replay, ReplayEvent


async def begin_history(plan: SessionConfig, log: EventLog) -> None:
    """Before any client can attach, so that every snapshot has it. The agent starts meanwhile."""
    if plan.launch.replay:
        return
    history, problems = await trio.to_thread.run_sync(plan.earlier.history, abandon_on_cancel=True)
    log.append(ReplayEvent(Replay("start")))
    log.take_history(history)
    log.append(*(NoticeEvent(Notice(problem, "history")) for problem in problems))


def end_history(plan: SessionConfig, log: EventLog) -> None:
    """When the agent is ready, and so has reported its settings."""
    if not plan.launch.replay:
        log.append(ReplayEvent(Replay("end")))


def is_told_again(plan: SessionConfig, log: EventLog, event: Event) -> bool:
    """Whether an event belongs to a replay that nobody asked for, as some agents' extensions do."""
    is_loading = log.model.replaying and not plan.launch.replay
    return is_loading and not isinstance(event, MetaEvent | NoticeEvent)
