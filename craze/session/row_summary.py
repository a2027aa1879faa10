"""What a session's row in a list shows beyond its transcript, folded from the events."""

from craze.session.turns import Phase
from craze.system.terminal_text import row_text
from protocol.control.events import Event, ForeignTurnEvent, NoticeEvent, ToolEvent, Turn, TurnEvent
from protocol.control.session_info import Checkpoint, LastTurn, RowStatus
from protocol.control.tools import RUNNING_STATUSES, Tool
from protocol.times import Time
from protocol.transcript.model import SessionModel
from protocol.transcript.results import status_of


class RowSummary:
    def __init__(self, model: SessionModel, now: Time) -> None:
        self.prompted = False
        self.last_turn: LastTurn | None = None
        self.last_checkpoint: Checkpoint | None = None
        self.running_tools: dict[str, Tool] = {}
        """The current turn's unfinished tool calls, in the order in which they started."""
        self.journal_err = ""
        self.since = now
        """When the session's status, such as `working` or `idle`, last changed."""
        self.phase: Phase | None = None
        self._status: RowStatus | None = None
        self._model = model

    def fold(self, event: Event) -> None:
        match event:
            case ToolEvent(tool=tool, agent=""):
                if tool.status in RUNNING_STATUSES:
                    self.running_tools[tool.id] = tool
                else:
                    self.running_tools.pop(tool.id, None)
            case NoticeEvent(notice) if notice.kind == "journal_off":
                self.journal_err = notice.text
            case TurnEvent(turn=turn):
                ended = _last_turn(turn, event.at)
                self._on_turn_boundary(None if turn.phase == "started" else ended)
                self.last_checkpoint = Checkpoint.of(turn)
            case ForeignTurnEvent(foreign_turn=foreign):
                self._on_turn_boundary(
                    None if foreign.running else LastTurn("done", event.at, foreign.id)
                )

    def note_status(self, status: RowStatus, phase: Phase, now: Time) -> None:
        self.since = self.since if status == self._status else now
        self._status, self.phase = status, phase

    @property
    def doing(self) -> str:
        """The newest running tool call, or else whether the agent responds or thinks."""
        if not self._model.running:
            return ""
        for tool in reversed(self.running_tools.values()):
            return row_text(tool.title or tool.name or tool.tool_name)
        entries = self._model.main.entries
        responding = len(entries) and entries[-1].streaming and entries[-1].kind == "assistant"
        return "Responding" if responding else "Thinking"

    @property
    def last_reply(self) -> str:
        replies = (
            e
            for e in reversed(self._model.main.entries)
            if e.kind == "assistant" and not e.streaming
        )
        return next((row_text(entry.text) for entry in replies), "")

    def _on_turn_boundary(self, ended: LastTurn | None) -> None:
        self.prompted, self.last_turn, self.last_checkpoint = True, ended, None
        self.running_tools.clear()


def _last_turn(turn: Turn, at: Time) -> LastTurn:
    status = status_of(turn)
    error = turn.err or (f"the agent stopped: {turn.stop_reason}" if status == "failed" else "")
    return LastTurn("done" if status == "completed" else status, at, turn.id, error)
