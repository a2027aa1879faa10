"""Following one prompt through a session's updates, as a state machine with no I/O.

A prompt is `queued`, `running` or `ended`, and a turn that the agent refuses goes back to
`queued`. Where the stream has a gap the follower is `unsure`, and asks for a `Recap`.
"""

from dataclasses import replace
from typing import Literal, TypeAlias

from craze.client.follow.handles import Handle
from craze.client.follow.session_activity import SessionActivity
from craze.client.follow.turn_snapshot import TurnSnapshot
from craze.client.mirror import Reconnecting, SessionEnded, SessionLost
from protocol.control import events as ev
from protocol.control.asks import Ask
from protocol.control.notifications import EventArrived, Synchronized
from protocol.control.results import CheckReport
from protocol.control.session_info import Checkpoint, LastTurn
from protocol.frozen import frozen
from protocol.times import Time
from protocol.transcript.results import status_of
from protocol.transcript.turn_output import TurnOutput

Stage: TypeAlias = Literal["queued", "running", "unsure", "ended"]
Status: TypeAlias = Literal[
    "completed", "idle", "failed", "cancelled", "dropped", "needs_input", "running"
]
Trouble: TypeAlias = Literal["session_ended", "lost", "unobserved"]
_STATUS_OF_OUTCOME: dict[str, Status] = {"done": "completed", "cancelled": "cancelled"}


@frozen
class Ending:
    status: Status | Trouble
    stop_reason: str = ""
    error: str = ""
    at: Time = ""
    checkpoint: Checkpoint | None = None
    check: CheckReport | None = None


@frozen
class Ambiguity:
    """What the stream left open: how the last turn ended, and what these asks said."""

    asks: tuple[str, ...] = ()


@frozen
class Recap:
    """The session's answer to a doubt. All events from before it was read come ahead of it."""

    doubt: Ambiguity
    last_turn: LastTurn | None
    asks: tuple[Ask, ...] = ()
    last_checkpoint: Checkpoint | None = None


News: TypeAlias = (
    EventArrived | Synchronized | Reconnecting | SessionEnded | SessionLost | TurnSnapshot | Recap
)


class PromptFollower:
    """A handle with no target stands for whichever turn is the latest."""

    def __init__(self, handle: Handle, scene: SessionActivity) -> None:
        self.handle, self.scene = handle, scene
        self.turn = handle.turn
        self.stage: Stage = "queued" if handle.row and not handle.turn else "running"
        self.work = TurnOutput()
        self.partial = self.stage == "running"
        self.doubt: Ambiguity | None = None
        self.caught_up = False
        self._ending: Ending | None = None
        self._session_end: Ending | None = None
        self._glimpse: TurnSnapshot | None = None
        self._next_turn_is_ours = False
        self._takes_late_text = False

    @property
    def ending(self) -> Ending | None:
        """How it ended, once nothing more is to be learnt."""
        if self._session_end:
            return self._ending or self._session_end
        return self._ending if self._is_current else None

    @property
    def needs_input(self) -> bool:
        return self._is_current and self.stage != "ended" and bool(self.scene.asks)

    @property
    def _is_current(self) -> bool:
        return self.caught_up and self.doubt is None

    def take(self, news: News) -> None:
        match news:
            case EventArrived(seq=seq, event=event):
                self._take_event(seq, event)
                self.scene.take(event)
            case TurnSnapshot() if self.stage != "ended":
                self._take_glimpse(news)
            case Recap() if news.doubt is self.doubt:
                self._take_recap(news)
            case Synchronized():
                self.caught_up, self._takes_late_text = True, False
                self._look_for_target()
            case Reconnecting():
                self.caught_up &= self.stage == "ended"
            case SessionEnded():
                self._session_end = Ending("session_ended")
            case SessionLost(reason):
                self._session_end = Ending("lost", error=reason)

    def _take_event(self, seq: int, event: ev.Event) -> None:
        if self.stage == "ended":
            return self._take_late(event)
        match event:
            case ev.QueueEvent(row, change) if row.id == self.handle.row:
                self._take_row(seq, change)
            case ev.TurnEvent(turn) if turn.phase == "started":
                self._take_start(seq, event.at, turn=turn.id)
            case ev.TurnEvent(turn) if turn.id == self.turn:
                status = "session_ended" if turn.stop_reason == "closing" else status_of(turn)
                recorded = Checkpoint.of(turn)
                self._end(
                    Ending(status, turn.stop_reason, turn.err, event.at, recorded, turn.check)
                )
            case ev.ForeignTurnEvent(foreign) if foreign.running:
                self._take_start(seq, event.at, foreign=foreign.id)
            case ev.ForeignTurnEvent(foreign) if foreign.id == self.handle.foreign:
                self._end(Ending("completed", at=event.at))
            case _ if self.stage == "running" and not self._is_upstaged:
                self.work.take(event)

    def _take_late(self, event: ev.Event) -> None:
        """A reply's last chunk can trail its turn. It counts if it is already in the log."""
        if isinstance(event, ev.TurnEvent | ev.ForeignTurnEvent):
            self._takes_late_text = False
        elif self._takes_late_text and isinstance(event, ev.TextEvent):
            self.work.take(event)

    def _take_row(self, seq: int, change: str) -> None:
        if change in ("queued", "sent"):
            self._wait_in_queue(seq - 1)
            self._next_turn_is_ours = change == "sent"
        elif change == "removed":
            why = self.scene.error and f"the turn ahead of it failed: {self.scene.error}"
            self._end(Ending("dropped", error=why))

    def _take_start(self, seq: int, at: Time, turn: str = "", foreign: str | None = None) -> None:
        self._glimpse = None  # Its turn is no longer the latest.
        if self._next_turn_is_ours and turn:
            self._next_turn_is_ours = False
        elif not self.handle.has_target or (turn, foreign) == self._named:
            self.handle = replace(self.handle, seq=seq - 1, turn=turn, foreign=foreign)
        else:
            return
        self.stage, self.turn, self.partial, self.doubt = "running", turn, False, None
        self.work = TurnOutput(at, self.scene.running_tools)

    def _take_glimpse(self, glimpse: TurnSnapshot) -> None:
        self.scene, self._glimpse, self._next_turn_is_ours = glimpse.scene, glimpse, False
        self.caught_up, self.doubt = False, None
        if glimpse.incarnation != self.handle.incarnation:  # Its ids mean other turns.
            return self._end(Ending("unobserved"))
        if self.handle.row in self.scene.queue:
            return self._wait_in_queue(glimpse.seq)
        if not self.handle.has_target:
            self.turn = self.scene.turn
            self.handle = replace(self.handle, foreign=None if self.turn else self.scene.foreign)
        self.handle, self.partial = replace(self.handle, turn=self.turn), True
        self.stage = "running" if self._holds_session else "unsure"
        if self.stage == "running":
            self.handle, self.work = replace(self.handle, seq=glimpse.seq), glimpse.work
        if self.stage == "unsure" or glimpse.automatic_asks:
            self.doubt = Ambiguity(glimpse.automatic_asks)

    def _look_for_target(self) -> None:
        """A handle may be from after its turn, and then no event would ever end the wait."""
        is_queued = self._next_turn_is_ours or self.handle.row in self.scene.queue
        if self.stage in ("queued", "running") and not (is_queued or self._holds_session):
            self.stage, self.doubt = "unsure", Ambiguity()

    def _take_recap(self, recap: Recap) -> None:
        self.doubt, last = None, recap.last_turn
        if self.stage == "unsure":
            if last and not self.handle.has_target:
                self._name_after(last)
            if not self.handle.has_target:
                self.partial = False
                return self._end(Ending("idle"))
            if not (last and self._glimpse and last.turn_id == (self.turn or self.handle.foreign)):
                return self._end(Ending("unobserved"))
            self.work = self._glimpse.work
            status = _STATUS_OF_OUTCOME.get(last.outcome, "failed")
            self._end(Ending(status, "", last.err, last.ended_at, recap.last_checkpoint))
        for ask in recap.asks:
            self.work.take_ask(ask)

    def _name_after(self, last: LastTurn) -> None:
        self.turn = last.turn_id if last.turn_id.startswith("turn-") else ""
        foreign = None if self.turn else last.turn_id
        self.handle = replace(self.handle, turn=self.turn, foreign=foreign)

    def _wait_in_queue(self, seq: int) -> None:
        self.handle = replace(self.handle, seq=seq, turn="")
        self.stage, self.turn, self.partial, self.doubt = "queued", "", False, None
        self.work = TurnOutput()

    def _end(self, ending: Ending) -> None:
        self.stage, self._ending = "ended", ending
        self._takes_late_text = not self.caught_up and ending.status != "dropped"

    @property
    def _named(self) -> tuple[str, str | None]:
        return self.handle.turn, self.handle.foreign

    @property
    def _is_upstaged(self) -> bool:
        """The agent is in a turn of its own, so what it says is no answer to this prompt."""
        return self.handle.foreign is None and self.scene.foreign is not None

    @property
    def _holds_session(self) -> bool:
        if self.handle.foreign is not None:
            return self.scene.foreign == self.handle.foreign
        return bool(self.turn) and self.scene.turn == self.turn
