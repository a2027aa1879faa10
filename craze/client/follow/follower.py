"""Following one prompt through a session's updates, as a state machine with no I/O.

A prompt is `queued`, then `running`, then `ended`. If the agent refuses its turn, it goes back to
`queued`.

A client that joins late, or falls behind, gets a snapshot in place of the events that it missed. If
the prompt is neither queued nor running there, the follower is `unsure`. It then sets an
`Ambiguity`, and its driver asks the session and feeds it the `Clarification`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from craze.client.follow.handles import Handle
from craze.client.mirror import Reconnecting, SessionEnded, SessionLost
from protocol.control import events as ev
from protocol.control.asks import Ask, kind_of, label_of, summary_of
from protocol.control.events import ForeignTurn
from protocol.control.notifications import EventArrived, Synchronized
from protocol.control.results import CheckReport
from protocol.control.session_info import Checkpoint, HeadAsk, LastTurn
from protocol.control.snapshot import EndedAsk, Entry
from protocol.control.tools import RUNNING_STATUSES
from protocol.frozen import frozen
from protocol.times import Time, parse_time
from protocol.transcript.model import SessionModel
from protocol.transcript.notes import foreign_turn_note
from protocol.transcript.results import status_of
from protocol.transcript.turn_output import TurnOutput


@dataclass
class SessionActivity:
    """What goes on around the followed prompt: the running turn, the queue and the open asks."""

    turn: str = ""
    foreign: str | None = None
    """The id, perhaps empty, of a running turn that the agent began by itself."""
    queue: set[str] = field(default_factory=set)
    asks: dict[str, HeadAsk] = field(default_factory=dict)
    """The asks that wait for a person, oldest first."""
    running_tools: set[str] = field(default_factory=set)
    error: str = ""
    """Why the latest turn failed."""

    def on_event(self, event: ev.Event) -> None:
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
        if not ask.auto:
            self.asks[ask.id] = HeadAsk(ask.id, kind_of(ask), label_of(ask), summary_of(ask))


@frozen
class TurnSnapshot:
    """What a snapshot tells a follower. It is a copy, because the model goes on changing."""

    incarnation: str
    seq: int
    """The event that began the latest turn, or the newest if the snapshot lacks that one."""
    activity: SessionActivity
    output: TurnOutput
    """The output of the latest turn, whether or not it still runs."""
    automatic_asks: tuple[str, ...]
    """The asks that craze answered in that turn. A snapshot holds only their ids."""


def snapshot_of(model: SessionModel) -> TurnSnapshot:
    entries, foreign = model.main.entries[:], model.turn.foreign
    start = _turn_start(entries, foreign)
    activity = SessionActivity(
        model.turn.id,
        foreign.id if foreign and foreign.running else None,
        {row.id for row in model.queue},
        running_tools=_running_tools(entries),
    )
    for each in model.asks.values():
        activity.open_ask(each.body.ask)
    if start is None:
        seq, output = model.seq, TurnOutput(model.turn.at)
    else:
        seq = int(entries[start].id.partition(".")[0])
        output = TurnOutput(entries[start].at, _running_tools(entries[:start]))
    for entry in entries[start:]:
        output.fold_entry(entry)
    automatic = [ask.id for ask in model.ended if _was_answered_since(ask, output.started_at)]
    return TurnSnapshot(model.incarnation, seq, activity, output, tuple(automatic))


def _turn_start(entries: Sequence[Entry], foreign: ForeignTurn | None) -> int | None:
    """The index of the entry that began the latest turn: a prompt, or a foreign turn's note."""
    marks = {foreign_turn_note(foreign.reason)} if foreign else set()
    for index in reversed(range(len(entries))):
        entry = entries[index]
        is_prompt = entry.kind == "user" and not entry.interject
        if is_prompt or (entry.kind == "note" and entry.text in marks):
            return index
    return None


def _running_tools(entries: Sequence[Entry]) -> set[str]:
    tools = (entry.tool for entry in entries if entry.tool)
    return {tool.id for tool in tools if tool.id and tool.status in RUNNING_STATUSES}


def _was_answered_since(ask: EndedAsk, start: Time) -> bool:
    if ask.outcome != "automatic" or ask.kind == "permission" or not (ask.at and start):
        return False
    return parse_time(ask.at) >= parse_time(start)


PromptPhase: TypeAlias = Literal["queued", "running", "unsure", "ended"]
Status: TypeAlias = Literal[
    "completed", "idle", "failed", "cancelled", "dropped", "needs_input", "running"
]
FollowTrouble: TypeAlias = Literal["session_ended", "lost", "unobserved"]
_STATUS_OF_OUTCOME: dict[str, Status] = {"done": "completed", "cancelled": "cancelled"}


@frozen
class Ending:
    """How a prompt ended, or why it can no longer be followed."""

    status: Status | FollowTrouble
    stop_reason: str = ""
    error: str = ""
    at: Time = ""
    checkpoint: Checkpoint | None = None
    check: CheckReport | None = None


@frozen
class Ambiguity:
    """What the follower needs to be told: how the last turn ended, and what `asks` said."""

    asks: tuple[str, ...] = ()


@frozen
class Clarification:
    """The session's answer to an `Ambiguity`. All earlier events are fed in before it."""

    ambiguity: Ambiguity
    last_turn: LastTurn | None
    asks: tuple[Ask, ...] = ()
    last_checkpoint: Checkpoint | None = None


FollowerInput: TypeAlias = (
    EventArrived
    | Synchronized
    | Reconnecting
    | SessionEnded
    | SessionLost
    | TurnSnapshot
    | Clarification
)


class PromptFollower:
    """Follows the prompt that `handle` names, or the latest turn if it names none."""

    def __init__(self, handle: Handle, activity: SessionActivity) -> None:
        self.handle, self.activity = handle, activity
        self.turn = handle.turn
        self.phase: PromptPhase = "queued" if handle.row and not handle.turn else "running"
        self.output = TurnOutput()
        self.partial = self.phase == "running"
        """Whether the turn began before this follower did, so that `output` may lack its start."""
        self.ambiguity: Ambiguity | None = None
        self.caught_up = False
        self._ending: Ending | None = None
        self._session_end: Ending | None = None
        self._snapshot: TurnSnapshot | None = None
        self._next_turn_is_ours = False
        self._accepts_late_text = False

    @property
    def ending(self) -> Ending | None:
        """How the prompt ended, or None while there is more to learn."""
        if self._session_end:
            return self._ending or self._session_end
        return self._ending if self._is_current else None

    @property
    def needs_input(self) -> bool:
        return self._is_current and self.phase != "ended" and bool(self.activity.asks)

    @property
    def _is_current(self) -> bool:
        return self.caught_up and self.ambiguity is None

    def handle_update(self, update: FollowerInput) -> None:
        match update:
            case EventArrived(seq=seq, event=event):
                self._on_event(seq, event)
                self.activity.on_event(event)
            case TurnSnapshot() if self.phase != "ended":
                self._on_snapshot(update)
            case Clarification() if update.ambiguity is self.ambiguity:
                self._on_clarification(update)
            case Synchronized():
                self.caught_up, self._accepts_late_text = True, False
                self._check_target_exists()
            case Reconnecting():
                self.caught_up = self.caught_up and self.phase == "ended"
            case SessionEnded():
                self._session_end = Ending("session_ended")
            case SessionLost(reason):
                self._session_end = Ending("lost", error=reason)

    def _on_event(self, seq: int, event: ev.Event) -> None:
        if self.phase == "ended":
            self._on_late(event)
            return
        match event:
            case ev.QueueEvent(row, change) if row.id == self.handle.row:
                self._on_row(seq, change)
            case ev.TurnEvent(turn) if turn.phase == "started":
                self._on_start(seq, event.at, turn=turn.id)
            case ev.TurnEvent(turn) if turn.id == self.turn:
                status = "session_ended" if turn.stop_reason == "closing" else status_of(turn)
                recorded = Checkpoint.of(turn)
                self._end(
                    Ending(status, turn.stop_reason, turn.err, event.at, recorded, turn.check)
                )
            case ev.ForeignTurnEvent(foreign) if foreign.running:
                self._on_start(seq, event.at, foreign=foreign.id)
            case ev.ForeignTurnEvent(foreign) if foreign.id == self.handle.foreign:
                self._end(Ending("completed", at=event.at))
            case _ if self.phase == "running" and not self._agent_is_in_own_turn:
                self.output.fold(event)

    def _on_late(self, event: ev.Event) -> None:
        """Keep a reply's last text, which can follow its turn's end, if it is already logged."""
        if isinstance(event, ev.TurnEvent | ev.ForeignTurnEvent):
            self._accepts_late_text = False
        elif self._accepts_late_text and isinstance(event, ev.TextEvent):
            self.output.fold(event)

    def _on_row(self, seq: int, change: str) -> None:
        if change in ("queued", "sent"):
            self._wait_in_queue(seq - 1)
            self._next_turn_is_ours = change == "sent"
        elif change == "removed":
            why = self.activity.error and f"the turn ahead of it failed: {self.activity.error}"
            self._end(Ending("dropped", error=why))

    def _on_start(self, seq: int, at: Time, turn: str = "", foreign: str | None = None) -> None:
        self._snapshot = None  # It described the turn before this one.
        if self._next_turn_is_ours and turn:
            self._next_turn_is_ours = False
        elif not self.handle.has_target or (turn, foreign) == self._target:
            self.handle = replace(self.handle, seq=seq - 1, turn=turn, foreign=foreign)
        else:
            return
        self.phase, self.turn, self.partial, self.ambiguity = "running", turn, False, None
        self.output = TurnOutput(at, self.activity.running_tools)

    def _on_snapshot(self, snapshot: TurnSnapshot) -> None:
        self.activity, self._snapshot, self._next_turn_is_ours = snapshot.activity, snapshot, False
        self.caught_up, self.ambiguity = False, None
        if snapshot.incarnation != self.handle.incarnation:  # A new host reuses turn ids.
            self._end(Ending("unobserved"))
            return
        if self.handle.row in self.activity.queue:
            self._wait_in_queue(snapshot.seq)
            return
        if not self.handle.has_target:
            self.turn = self.activity.turn
            self.handle = replace(self.handle, foreign=None if self.turn else self.activity.foreign)
        self.handle, self.partial = replace(self.handle, turn=self.turn), True
        self.phase = "running" if self._holds_session else "unsure"
        if self.phase == "running":
            self.handle, self.output = replace(self.handle, seq=snapshot.seq), snapshot.output
        if self.phase == "unsure" or snapshot.automatic_asks:
            self.ambiguity = Ambiguity(snapshot.automatic_asks)

    def _check_target_exists(self) -> None:
        """Become unsure if the prompt is neither queued nor running.

        A handle can point past the end of its turn, and then no event would ever end the wait.
        """
        is_queued = self._next_turn_is_ours or self.handle.row in self.activity.queue
        if self.phase in ("queued", "running") and not (is_queued or self._holds_session):
            self.phase, self.ambiguity = "unsure", Ambiguity()

    def _on_clarification(self, answer: Clarification) -> None:
        self.ambiguity, last = None, answer.last_turn
        if self.phase == "unsure":
            if last and not self.handle.has_target:
                self._adopt_last_turn(last)
            if not self.handle.has_target:
                self.partial = False
                self._end(Ending("idle"))
                return
            if not (last and self._snapshot and last.turn_id == (self.turn or self.handle.foreign)):
                self._end(Ending("unobserved"))
                return
            self.output = self._snapshot.output
            status = _STATUS_OF_OUTCOME.get(last.outcome, "failed")
            self._end(Ending(status, "", last.err, last.ended_at, answer.last_checkpoint))
        for ask in answer.asks:
            self.output.fold_ask(ask)

    def _adopt_last_turn(self, last: LastTurn) -> None:
        self.turn = last.turn_id if last.turn_id.startswith("turn-") else ""
        foreign = None if self.turn else last.turn_id
        self.handle = replace(self.handle, turn=self.turn, foreign=foreign)

    def _wait_in_queue(self, seq: int) -> None:
        self.handle = replace(self.handle, seq=seq, turn="")
        self.phase, self.turn, self.partial, self.ambiguity = "queued", "", False, None
        self.output = TurnOutput()

    def _end(self, ending: Ending) -> None:
        self.phase, self._ending = "ended", ending
        self._accepts_late_text = not self.caught_up and ending.status != "dropped"

    @property
    def _target(self) -> tuple[str, str | None]:
        return self.handle.turn, self.handle.foreign

    @property
    def _agent_is_in_own_turn(self) -> bool:
        """Whether the agent is in a turn of its own, whose output is no answer to this prompt."""
        return self.handle.foreign is None and self.activity.foreign is not None

    @property
    def _holds_session(self) -> bool:
        if self.handle.foreign is not None:
            return self.activity.foreign == self.handle.foreign
        return bool(self.turn) and self.activity.turn == self.turn
