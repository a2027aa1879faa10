"""`SessionModel`: the state of a session, and the fold that applies each event to it."""

from dataclasses import fields, replace
from typing import Any, TypeAlias, assert_never

from protocol.control import events as ev
from protocol.control.asks import Ask, AskBody, AskEnd, Plan, kind_of
from protocol.control.settings import (
    CommandsSection,
    ConfigSection,
    Delta,
    PluginsSection,
    Sections,
    SendNowSection,
    SlashSection,
    Spend,
    UnsentSection,
)
from protocol.control.snapshot import (
    Compacting,
    CurrentTurn,
    EndedAsk,
    Entry,
    EntryErr,
    OpenAsk,
    RosterAgent,
    Settings,
    TruncatedSections,
)
from protocol.control.tools import Subagent, Todo, writes_todos
from protocol.times import Time
from protocol.transcript import notes, shell_context
from protocol.transcript.history import History, Redact
from protocol.transcript.retention import STANDARD, Retention, evicted
from protocol.transcript.transcript import Transcript

ENDED_ASKS = 32
_EMPTY_SECTIONS = (
    "",
    ConfigSection(),
    CommandsSection(),
    PluginsSection(),
    SlashSection(),
    Spend(),
    SendNowSection(),
    UnsentSection(),
)

Content: TypeAlias = ev.ToolEvent | ev.CommandEvent | ev.CompactionEvent | ev.NoticeEvent
"""The events, besides chunks, that act alike on the main transcript and on a sub-agent's."""


class SessionModel:
    """Read its attributes freely, but change them only by folding."""

    def __init__(
        self,
        incarnation: str = "",
        *,
        ask_cards: bool = True,
        plan_cards: bool = True,
        retention: Retention = STANDARD,
    ) -> None:
        self.incarnation = incarnation
        self.ask_cards = ask_cards
        self.plan_cards = plan_cards
        self.seq = 0
        self.main = Transcript(retention.main, self._new_id)
        self.subs: dict[str, Transcript] = {}
        self.settings = Settings()
        self.turn = CurrentTurn()
        self.replaying = False
        self.queue: list[ev.Row] = []
        self.truncated_queue: set[str] = set()
        self.asks: dict[str, OpenAsk] = {}
        self.ended: tuple[EndedAsk, ...] = ()
        self.todos: tuple[Todo, ...] = ()
        self.todos_truncated = False
        self.todo_planned = 0
        self.todo_done = False
        self.agents: dict[str, RosterAgent] = {}
        self.finish_seq = 0
        self.local = 0
        self._retention = retention
        self._event_seq = 0
        self._event_entries = 0

    @property
    def running(self) -> bool:
        """Whether a turn is under way, whether craze or the agent began it."""
        return bool(self.turn.id or (self.turn.foreign and self.turn.foreign.running))

    def fold(self, seq: int, event: ev.Event) -> None:
        """Apply the next event. A client folds its own with seq 0, which leaves `seq` as it is."""
        self.seq = seq or self.seq
        self._event_seq, self._event_entries = seq, 0
        self._route(event)

    def fold_history(self, history: History, redact: Redact) -> None:
        """Add the transcripts and todos of earlier runs, and nothing else of their state.

        The entries get their ids as if the latest event had created them all.
        """
        present = self.settings, self.turn, self.asks, self.ended
        self.asks = {}
        for event in history.events(redact):
            self._route(event)
        self.settings, self.turn, self.asks, self.ended = present
        for transcript in (self.main, *self.subs.values()):
            transcript.close("")
        for name in history.trimmed:
            (self.child(name) if name else self.main).trimmed = True

    def _route(self, event: ev.Event) -> None:
        if isinstance(event, ev.CHUNKS):
            transcript = self.child(event.agent) if event.agent else self.main
            kind = "assistant" if isinstance(event, ev.TextEvent) else "thought"
            transcript.stream(kind, event.text, event.at)
        elif not event.agent or isinstance(event, ev.SubagentEvent | ev.UnknownEvent):
            self._fold_main(event)
        else:
            self._fold_child(self.child(event.agent), event)

    def child(self, agent_id: str) -> Transcript:
        """A sub-agent's transcript, created if need be."""
        if agent_id not in self.subs:
            self.subs[agent_id] = Transcript(self._retention.child, self._new_id)
        return self.subs[agent_id]

    def _new_id(self) -> str:
        if self._event_seq:
            self._event_entries += 1
            return f"{self._event_seq}.{self._event_entries - 1}"
        self.local += 1
        return f"0.{self.local - 1}"

    def _fold_child(self, child: Transcript, event: ev.Event) -> None:
        if isinstance(event, ev.UserEvent):
            child.stream("user", event.text, event.at)
        elif isinstance(event, Content):
            _fold_content(child, event)
        if isinstance(event, ev.ToolEvent) and event.tool.title and not writes_todos(event.tool):
            self._show_activity(event.agent, event.tool.title)

    def _fold_main(self, event: ev.Event) -> None:
        if isinstance(event, Content):
            _fold_content(self.main, event)
            return
        match event:
            case ev.UserEvent():
                self._user(event)
            case ev.TurnEvent():
                self._turn(event.turn, event.at)
            case ev.ForeignTurnEvent():
                self._foreign_turn(event.foreign_turn, event.at)
            case ev.DoneEvent() | ev.ErrorEvent():
                self._agent_stopped(event)
            case ev.PermissionEvent(ask) | ev.QuestionEvent(ask) | ev.PlanEvent(ask):
                self._open_ask(ask, event.at)
            case ev.AskEndEvent():
                self._end_ask(event.ask, event.at)
            case ev.TodosEvent():
                self._todos(event.todos, event.at)
            case ev.QueueEvent():
                self._queue(event)
            case ev.ReplayEvent():
                self._replay(event.replay, event.at)
            case ev.SubagentEvent():
                self._subagent(event.subagent, event.subagent_change, event.at)
            case ev.MetaEvent():
                self._meta(event.state or Delta(), event.at)
            case ev.UnknownEvent() | ev.TextEvent() | ev.ThoughtEvent():
                pass  # `_route` has streamed the chunks.
            case _:
                assert_never(event)

    def _user(self, event: ev.UserEvent) -> None:
        text = shell_context.strip(event.text)
        # A live prompt is shown by its turn's event, so only a replayed one is shown here.
        is_shown = bool(text) if event.interjection else event.replayed or self.replaying
        if is_shown:
            self.main.append(Entry("", "user", text, interject=event.interjection), event.at)

    def _turn(self, turn: ev.Turn, at: Time) -> None:
        if turn.phase == "started":
            self.turn = CurrentTurn(turn.id, turn.text, turn.origin, at, self.turn.foreign)
            self.main.append(Entry("", "user", shell_context.strip(turn.text)), at)
            if turn.origin == "send_now":
                self._meta(Delta(send_now=SendNowSection()), at)
        elif turn.phase == "ended":
            if turn.id == self.turn.id:
                self.turn = replace(self.turn, id="")
            self.main.set_compacting(None)
            if turn.synthetic and turn.err:
                self.main.append(Entry("", "error", turn.err), at)
            elif turn.synthetic and turn.stop_reason == "cancelled":
                self.main.note("cancelled", at)

    def _foreign_turn(self, foreign: ev.ForeignTurn, at: Time) -> None:
        self.turn = replace(self.turn, foreign=foreign)
        self.main.close(at)
        if foreign.running:
            self.main.note(notes.foreign_turn_note(foreign.reason), at)
        else:
            self.main.set_compacting(None)

    def _agent_stopped(self, event: ev.DoneEvent | ev.ErrorEvent) -> None:
        self.main.set_compacting(None)
        if isinstance(event, ev.ErrorEvent):
            err = EntryErr(event.err.error_class, event.err.code)
            self.main.append(Entry("", "error", event.err.message, err=err), event.at)
        elif event.stop_reason == "cancelled":
            self.main.note("cancelled", event.at)
        else:
            self.main.close(event.at)

    def _open_ask(self, ask: Ask, at: Time) -> None:
        if not ask.auto:
            self.main.close(at)
            if isinstance(ask, Plan):
                self.main.append(Entry("", "plan", plan=ask), at)
        self.asks[ask.id] = OpenAsk(ask.id, kind_of(ask), AskBody.of(ask), at)

    def _end_ask(self, end: AskEnd, at: Time) -> None:
        opened = self.asks.pop(end.id, None)
        if opened and (self.plan_cards if opened.kind == "plan" else self.ask_cards):
            for note in notes.outcome_notes(opened.body.ask, end):
                self.main.note(note, at)
        ended = EndedAsk(end.id, end.kind, end.outcome, end.by, at)
        self.ended = (*self.ended, ended)[-ENDED_ASKS:]

    def _todos(self, todos: tuple[Todo, ...], at: Time) -> None:
        self.todos, self.todos_truncated = todos, False
        if not (count := len(todos)):
            return
        all_done = all(todo.status in ("completed", "cancelled") for todo in todos)
        if all_done and not self.todo_done:
            self.main.note(f"tasks: {count}/{count} done", at)
        elif not all_done and count > self.todo_planned:
            self.todo_planned = count
            self.main.note(f"tasks: {count} planned", at)
        self.todo_done = all_done

    def _queue(self, event: ev.QueueEvent) -> None:
        row, change = event.queue, event.queue_change
        held = next((index for index, each in enumerate(self.queue) if each.id == row.id), None)
        if held is None:
            if change == "queued":
                self.queue.insert(_clamped(event.queue_pos, len(self.queue)), row)
        elif change == "moved":
            moved = self.queue.pop(held)
            self.queue.insert(_clamped(event.queue_pos, len(self.queue)), moved)
        elif change in ("queued", "edited", "removed", "sent"):
            self.queue[held : held + 1] = [row] if change in ("queued", "edited") else []
            self.truncated_queue.discard(row.id)

    def _replay(self, replay: ev.Replay, at: Time) -> None:
        if replay.phase == "start":
            self.replaying = True
        elif replay.phase == "end":
            self.replaying = False
            self.main.set_compacting(None)
            self.main.note("restored", at)

    def _meta(self, delta: Delta, at: Time) -> None:
        self.settings = _with_sections(self.settings, delta)
        for error in (delta.detail, delta.index_err):
            self.main.append(Entry("", "error", error), at)

    def _subagent(self, info: Subagent, change: ev.SubagentChange, at: Time) -> None:
        if not info.id:
            return
        child, known = self.child(info.id), self.agents.get(info.id)
        finish = known.finish if known and change != "spawned" else 0
        if change == "finished" and not finish:
            finish = self.finish_seq = self.finish_seq + 1
        self.agents[info.id] = RosterAgent(info, finish)
        if change in ("spawned", "finished"):
            child.set_compacting(None)
        if change == "finished":
            child.close(at)
            for agent_id in evicted(self.agents, self._retention.finished_agents, spare=info.id):
                del self.agents[agent_id]
                self.subs.pop(agent_id, None)

    def _show_activity(self, agent_id: str, activity: str) -> None:
        if row := self.agents.get(agent_id):
            self.agents[agent_id] = replace(row, info=replace(row.info, activity=activity))


def running_check(model: SessionModel) -> str:
    """The command of the check that the turn is waiting for, if it is."""
    for last in model.main.entries[-1:] if model.turn.id else ():
        if last.kind == "note" and last.text.startswith(notes.CHECKING):
            return last.text.removeprefix(notes.CHECKING)
    return ""


def _clamped(position: int, length: int) -> int:
    return max(0, min(position, length))


def _fold_content(transcript: Transcript, event: Content) -> None:
    match event:
        case ev.ToolEvent(tool):
            if not writes_todos(tool):
                transcript.put_tool(tool, tool.at or event.at)
        case ev.CommandEvent():
            transcript.note(notes.command_note(event.command), event.at)
        case ev.CompactionEvent():
            _compaction(transcript, event.compaction, event.at)
        case ev.NoticeEvent(notice):
            transcript.retract(notice.retracts)
            transcript.append(Entry("", "note", notice.text, end=notice.until), event.at)
        case _:
            assert_never(event)


def _compaction(transcript: Transcript, compaction: ev.Compaction, at: Time) -> None:
    if compaction.phase == "started":
        transcript.close(at)
        transcript.set_compacting(Compacting(at, compaction.reason))
    elif compaction.phase == "ended":
        transcript.set_compacting(None)
        transcript.note(notes.compaction_note(compaction), at)


def _with_sections(settings: Settings, delta: Sections) -> Settings:
    """Replace each section that `delta` has. An empty one becomes absent, as in a snapshot."""
    present = {f.name: new for f in fields(Sections) if (new := getattr(delta, f.name)) is not None}
    if delta.catalog and settings.catalog and delta.catalog.revision < settings.catalog.revision:
        del present["catalog"]
    sections: dict[str, Any] = {
        k: None if new in _EMPTY_SECTIONS else new for k, new in present.items()
    }
    return with_truncated_flags(replace(settings, **sections), dict.fromkeys(present, False))


def with_truncated_flags(settings: Settings, truncated: dict[str, bool]) -> Settings:
    """Set or clear the `truncated` flags of some sections."""
    old = vars(settings.truncated or TruncatedSections())
    flags = {name: truncated.get(name, was) for name, was in old.items()}
    return replace(settings, truncated=TruncatedSections(**flags) if any(flags.values()) else None)
