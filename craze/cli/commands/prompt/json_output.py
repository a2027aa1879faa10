"""The output of `craze prompt --json`: the types of its lines, and the line for each event.

Scripts depend on these lines, so they have types of their own, apart from the wire's events.
"""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any, ClassVar, TypeVar

from craze.cli.output.json_lines import escaped
from protocol.codec import member, to_json
from protocol.control import events
from protocol.control.asks import Answers
from protocol.control.tools import Output, Tool
from protocol.frozen import frozen
from protocol.json_text import dumps
from protocol.text import ELLIPSIS, head

T = TypeVar("T")
_OUTPUT_BYTES = 2048


@frozen
class JsonLine:
    TAG: ClassVar[tuple[str, str]]
    seq: int = 0
    """The event's number in the session. It is absent from a line that craze wrote itself."""


@frozen
class TextLine(JsonLine):
    TAG = ("type", "text")
    text: str = ""
    agent: str = ""


@frozen
class ThoughtLine(TextLine):
    TAG = ("type", "thought")


@frozen
class UserLine(TextLine):
    TAG = ("type", "user")
    interjection: bool = False


@frozen
class OutputPart:
    exit_code: int | None = None
    stdout: str = member("", always=True)
    stderr: str = member("", always=True)
    content: str = ""


@frozen
class DiffPart:
    path: str
    added: int
    removed: int
    truncated: bool


@frozen
class TaskPart:
    description: str = ""
    model: str = ""
    agent_id: str = ""
    duration_ms: int = 0
    status: str = ""


@frozen
class ToolLine(JsonLine):
    TAG = ("type", "tool")
    agent: str = ""
    name: str = ""
    status: str = ""
    id: str = ""
    kind: str = ""
    title: str = ""
    output: OutputPart | None = None
    diffs: tuple[DiffPart, ...] = ()
    task: TaskPart | None = None


@frozen
class TodoPart:
    id: str
    content: str
    status: str


@frozen
class TodosLine(JsonLine):
    TAG = ("type", "todos")
    todos: tuple[TodoPart, ...] = ()
    agent: str = ""


@frozen
class PermissionLine(JsonLine):
    TAG = ("type", "permission")
    tool: str = ""
    option_ids: tuple[str, ...] = ()


@frozen
class QuestionLine(JsonLine):
    TAG = ("type", "question")
    id: str = ""
    title: str = ""
    auto: bool = False
    answers: Answers | None = None


@frozen
class PlanLine(JsonLine):
    TAG = ("type", "plan")
    id: str = ""
    name: str = ""
    auto: bool = False
    accepted: bool = False
    plan: str = ""


@frozen
class TitleLine(JsonLine):
    TAG = ("type", "title")
    title: str = ""


@frozen
class DoneLine(JsonLine):
    TAG = ("type", "done")
    stop_reason: str = ""


@frozen
class RetractLine(JsonLine):
    TAG = ("type", "retract")
    bytes: int = 0
    agent: str = ""


@frozen
class ErrorLine(JsonLine):
    TAG = ("type", "error")
    message: str = ""


@frozen
class SubagentLine(JsonLine):
    TAG = ("type", "subagent")
    event: str = ""
    id: str = ""
    attempt_id: str = ""
    parent_id: str = ""
    status: str = ""
    description: str = ""
    subagent_type: str = ""
    model: str = ""
    tool_call_id: str = ""
    duration_ms: int = 0
    tool_calls: int = 0
    turns: int = 0
    tokens: int = 0
    output: str = ""
    error: str = ""
    transcript: bool = member(False, always=True)


@frozen
class CommandLine(JsonLine):
    TAG = ("type", "command")
    name: str = ""
    qualified: str = ""
    plugin: str = ""
    kind: str = ""
    path: str = ""
    text: str = ""


@frozen
class QueueLine(JsonLine):
    TAG = ("type", "queue")
    event: str = ""
    id: str = ""
    position: int = member(0, always=True)
    version: int = member(0, always=True)
    text: str = ""


@frozen
class ForeignTurnLine(JsonLine):
    TAG = ("type", "foreign_turn")
    event: str = ""
    id: str = ""
    text: str = ""


@frozen
class CompactionLine(JsonLine):
    TAG = ("type", "compaction")
    agent: str = ""
    phase: str = ""
    reason: str = ""
    tokens_before: int = member(0, always=True)
    tokens_after: int = member(0, always=True)
    error: str = ""


class JsonOutput:
    def render(self, batch: Iterable[tuple[int, events.Event]]) -> bytes:
        return _encoded(filter(None, (line_for(seq, event) for seq, event in batch)))

    def end_line(self) -> bytes:
        return b""

    def own_error(self, message: str) -> bytes:
        return _encoded([ErrorLine(message=message)])


def line_for(seq: int, event: events.Event) -> JsonLine | None:
    """Return the line for an event, or None if a script has no use for that event."""
    match event:
        case events.TextEvent():
            return TextLine(seq, event.text, event.agent)
        case events.ThoughtEvent():
            return ThoughtLine(seq, event.text, event.agent)
        case events.NoticeEvent(notice) if notice.retracts > 0:
            return RetractLine(seq, notice.retracts, event.agent)
        case events.UserEvent():
            return UserLine(seq, event.text, event.agent, event.interjection)
        case events.ToolEvent():
            return _tool_line(seq, event.agent, event.tool)
        case events.TodosEvent():
            todos = tuple(_copy(TodoPart, todo) for todo in event.todos)
            return TodosLine(seq, todos, event.agent)
        case events.PermissionEvent(permission=ask):
            return PermissionLine(seq, ask.tool, tuple(o.option_id for o in ask.options))
        case events.QuestionEvent():
            return _copy(QuestionLine, event.question, seq=seq)
        case events.PlanEvent():
            return _copy(PlanLine, event.plan, seq=seq)
        case events.MetaEvent() if event.text:
            return TitleLine(seq, event.text)
        case events.DoneEvent():
            return DoneLine(seq, event.stop_reason)
        case events.ErrorEvent():
            return ErrorLine(seq, event.err.message)
    return _lifecycle_line(seq, event)


def _lifecycle_line(seq: int, event: events.Event) -> JsonLine | None:
    match event:
        case events.SubagentEvent(subagent=child, subagent_change=change):
            return _copy(SubagentLine, child, seq=seq, event=change, tokens=child.tokens_used)
        case events.CommandEvent(command=events.Expansion(command, path, text)) if command:
            name = command.bare
            return _copy(CommandLine, command, seq=seq, name=name, path=path, text=text)
        case events.QueueEvent(queue=row, queue_change=change, queue_pos=position):
            return _copy(QueueLine, row, seq=seq, event=change, position=position)
        case events.ForeignTurnEvent(foreign_turn=turn):
            return ForeignTurnLine(seq, "started" if turn.running else "ended", turn.id, turn.text)
        case events.CompactionEvent(compaction=step):
            return _copy(CompactionLine, step, seq=seq, agent=event.agent, error=step.err)
    return None


def _tool_line(seq: int, agent: str, tool: Tool) -> ToolLine:
    output = _output_part(tool.output) if tool.output else None
    diffs = tuple(_copy(DiffPart, diff) for diff in tool.diffs)
    task = _copy(TaskPart, tool.task) if tool.task else None
    return _copy(ToolLine, tool, seq=seq, agent=agent, output=output, diffs=diffs, task=task)


def _output_part(output: Output) -> OutputPart:
    def start_of(kept: str, start: str = "") -> str:
        """Return the start of an output. Of a long one, `kept` is the end and `start` the start."""
        lost_its_start = output.truncated and kept.startswith(ELLIPSIS)
        return head(start if lost_its_start and start else kept, _OUTPUT_BYTES)

    return OutputPart(
        exit_code=output.exit_code,
        stdout=start_of(output.stdout, output.stdout_head),
        stderr=start_of(output.stderr, output.stderr_head),
        content=start_of(output.content),
    )


def _copy(kind: type[T], source: object, /, **others: object) -> T:
    """Build a `kind` from `others`, taking its remaining fields from `source` by name."""
    declared: Any = kind
    names = (field.name for field in fields(declared) if field.name not in others)
    return kind(**{name: getattr(source, name) for name in names}, **others)


def _with_type_and_seq_first(line: JsonLine) -> object:
    """Convert a line to JSON values, with `type` and `seq` as the first members."""
    members = to_json(line)
    return {"type": members["type"], "seq": line.seq, **members} if line.seq else members


def _encoded(found: Iterable[JsonLine]) -> bytes:
    text = b"".join(dumps(_with_type_and_seq_first(line)) + b"\n" for line in found).decode()
    return escaped(text).encode()
