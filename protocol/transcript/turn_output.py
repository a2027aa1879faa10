"""What one turn did: its last message, its plan, its tool calls and the files that it edited."""

import posixpath
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeGuard

from protocol.control import events as ev
from protocol.control.asks import Ask, Plan, Question, kind_of, summary_of
from protocol.control.results import AutoAnswer, TurnResult
from protocol.control.settings import Spend, Usage
from protocol.control.snapshot import Entry
from protocol.control.tools import Tool, writes_todos
from protocol.text import MIB, head, size, tail
from protocol.times import Time, parse_time

MESSAGE_BYTES = MIB
_EDITING_KINDS = ("edit", "delete", "move")


class FinalText:
    """Text that arrives in chunks. Past the limit, only its end is kept."""

    def __init__(self) -> None:
        self.lost_start = False
        self._chunks: list[str] = []
        self._bytes = 0

    @property
    def text(self) -> str:
        return tail("".join(self._chunks), MESSAGE_BYTES)

    def add(self, chunk: str) -> None:
        self._chunks.append(chunk)
        self._bytes += size(chunk)
        self.lost_start |= self._bytes > MESSAGE_BYTES
        if self._bytes > 2 * MESSAGE_BYTES:
            self._chunks, self._bytes = [self.text], MESSAGE_BYTES

    def retract(self, count: int) -> None:
        kept = head(self.text, size(self.text) - count)
        self._chunks, self._bytes = [kept], size(kept)
        self.lost_start &= bool(kept)


class TurnOutput:
    """`earlier_tools` are calls that other turns left running, and that may yet be updated."""

    def __init__(self, started_at: Time = "", earlier_tools: Iterable[str] = ()) -> None:
        self.started_at = started_at
        self.message = FinalText()
        self.plan = ""
        self.usage: Usage | None = None
        self.automatic: dict[str, Question | Plan] = {}
        """The asks that craze answered by itself."""
        self.notes: list[str] = []
        self.recorded_files: tuple[str, ...] | None = None
        """The files of the turn's checkpoint. They replace those that the tool calls named."""
        self._spent_before = Spend()
        """What earlier rounds of a check spent. The agent counts each round as a turn."""
        self._earlier_tools = frozenset(earlier_tools)
        self._edits: dict[tuple[str, str], tuple[str, ...]] = {}
        """The paths that each call edited, by sub-agent and call."""

    @property
    def tool_calls(self) -> int:
        return sum(not agent for agent, _ in self._edits)

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(path for paths in self._edits.values() for path in paths))

    @property
    def returned_plan(self) -> bool:
        """craze stopped the turn at its plan, so that the plan is read before it is carried out."""
        return any(isinstance(ask, Plan) and not ask.accepted for ask in self.automatic.values())

    def added_to(self, base: TurnResult, until: Time) -> TurnResult:
        """`base`, which has the turn's status, with this output filled in."""
        edited = tuple(dict.fromkeys(_relative_to(base.directory, path) for path in self.files))
        return replace(
            base,
            message=self.message.text,
            message_cut=self.message.lost_start,
            plan=self.plan,
            tool_calls=self.tool_calls,
            duration_ms=_milliseconds(self.started_at, until),
            files=edited if self.recorded_files is None else self.recorded_files,
            usage=self.usage,
            auto_answered=tuple(map(_auto_answer, self.automatic.values())),
            notes=tuple(dict.fromkeys(self.notes)),
        )

    def fold_chunk(self, event: ev.TextEvent | ev.ThoughtEvent) -> None:
        self.started_at = self.started_at or event.at
        if event.agent or not event.text:
            return
        if isinstance(event, ev.TextEvent):
            self.message.add(event.text)
        else:
            self.message = FinalText()

    def fold(self, event: ev.Event) -> None:
        self.started_at = self.started_at or event.at
        match event:
            case ev.TextEvent() | ev.ThoughtEvent():
                self.fold_chunk(event)
            case ev.ToolEvent(tool):
                self._fold_tool(event.agent, tool)
            case ev.PlanEvent(plan):
                self.message = FinalText()
                self.fold_ask(plan)
            case ev.QuestionEvent(question):
                self.fold_ask(question)
            case ev.MetaEvent(state) if state and state.usage:
                self.usage = replace(state.usage, turn=self._spent_before + state.usage.turn)
            case ev.NoticeEvent(notice, agent="") if notice.retracts > 0:
                self.message.retract(notice.retracts)
            case ev.NoticeEvent(notice) if notice.kind in ("check_round", "resumed"):
                self.message = FinalText()
                self._spent_before = self.usage.turn if self.usage else Spend()
            case ev.NoticeEvent(notice) if is_result_note(event):
                self.notes.append(notice.text)

    def fold_entry(self, entry: Entry) -> None:
        """Add an entry of the transcript, for a turn that is known only from a snapshot."""
        if entry.kind == "assistant":
            self.message.add(entry.text)
            self.message.lost_start |= entry.cut
        elif entry.tool:
            self.fold(ev.ToolEvent(entry.tool))
        elif entry.plan:
            self.fold(ev.PlanEvent(entry.plan))
        elif entry.kind == "thought":
            self.message = FinalText()

    def fold_ask(self, ask: Ask) -> None:
        if isinstance(ask, Plan):
            self.plan = ask.plan or ask.overview
        if isinstance(ask, Plan | Question) and ask.auto:
            self.automatic[ask.id] = ask

    def _fold_tool(self, agent: str, tool: Tool) -> None:
        if writes_todos(tool) or (not agent and tool.id in self._earlier_tools):
            return
        key = (agent, tool.id or f"#{len(self._edits)}")
        if not agent and key not in self._edits:
            self.message = FinalText()
        self._edits[key] = _edited_by(tool)


def is_result_note(event: ev.Event) -> TypeGuard[ev.NoticeEvent]:
    """Whether it is a notice that a result should repeat. Some kinds are shown in other ways."""
    if not isinstance(event, ev.NoticeEvent) or event.agent or event.notice.until:
        return False
    return event.notice.kind not in ("check", "check_round", "resumed", "unsent")


def _auto_answer(ask: Question | Plan) -> AutoAnswer:
    if isinstance(ask, Plan):
        choice = "accepted" if ask.accepted else "returned"
    else:
        choice = "; ".join(
            option.label
            for item in ask.questions
            for option in item.options
            if option.id in ((ask.answers or {}).get(item.id) or ())
        )
    return AutoAnswer(kind_of(ask), summary_of(ask), choice)


def _relative_to(workspace: str, path: str) -> str:
    whole, prefix = posixpath.normpath(path), workspace.rstrip("/") + "/"
    return whole.removeprefix(prefix) if whole.startswith(prefix) else path


def _milliseconds(start: Time, end: Time) -> int:
    try:
        return max(0, round((parse_time(end) - parse_time(start)) * 1000))
    except ValueError:
        return 0


def _edited_by(tool: Tool) -> tuple[str, ...]:
    if tool.status in ("pending", "failed", "cancelled"):
        return ()
    diffed = tuple(diff.path for diff in tool.diffs if diff.path)
    return diffed or (tool.locations if tool.kind in _EDITING_KINDS else ())
