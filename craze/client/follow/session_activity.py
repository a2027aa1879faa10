"""What goes on around a followed prompt: who holds the session, who waits, and what is asked."""

from dataclasses import dataclass, field

from protocol.control import events as ev
from protocol.control.asks import Ask, kind_of, label_of, summary_of
from protocol.control.session_info import HeadAsk
from protocol.control.tools import RUNNING_STATUSES


@dataclass
class SessionActivity:
    turn: str = ""
    foreign: str | None = None
    queue: set[str] = field(default_factory=set)
    asks: dict[str, HeadAsk] = field(default_factory=dict)
    """Those that wait for a person, oldest first."""
    running_tools: set[str] = field(default_factory=set)
    error: str = ""
    """Why the latest turn failed."""

    def take(self, event: ev.Event) -> None:
        match event:
            case ev.TurnEvent(turn):
                self.turn, self.error = turn.id if turn.phase == "started" else "", ""
            case ev.ForeignTurnEvent(foreign):
                self.foreign = foreign.id if foreign.running else None
            case ev.ErrorEvent(err):
                self.error = err.message
            case ev.QueueEvent(row, "queued"):
                self.queue.add(row.id)
            case ev.QueueEvent(row, "sent" | "removed"):
                self.queue.discard(row.id)
            case ev.PermissionEvent(ask) | ev.QuestionEvent(ask) | ev.PlanEvent(ask):
                self.open_ask(ask)
            case ev.AskEndEvent(end):
                self.asks.pop(end.id, None)
            case ev.ToolEvent(tool, agent="") if tool.id and tool.status in RUNNING_STATUSES:
                self.running_tools.add(tool.id)
            case ev.ToolEvent(tool, agent=""):
                self.running_tools.discard(tool.id)

    def open_ask(self, ask: Ask) -> None:
        if not getattr(ask, "auto", False):
            self.asks[ask.id] = HeadAsk(ask.id, kind_of(ask), label_of(ask), summary_of(ask))
