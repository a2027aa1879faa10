"""The lines of `craze prompt --json`. Scripts depend on them, so they are types of their own."""

from typing import ClassVar

from protocol.codec import member
from protocol.control.asks import Answers
from protocol.frozen import frozen


@frozen
class Line:
    TAG: ClassVar[tuple[str, str]]
    seq: int = 0
    """Absent from a line that craze wrote itself."""


@frozen
class TextLine(Line):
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
class ToolLine(Line):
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
class TodosLine(Line):
    TAG = ("type", "todos")
    todos: tuple[TodoPart, ...] = ()
    agent: str = ""


@frozen
class PermissionLine(Line):
    TAG = ("type", "permission")
    tool: str = ""
    option_ids: tuple[str, ...] = ()


@frozen
class QuestionLine(Line):
    TAG = ("type", "question")
    id: str = ""
    title: str = ""
    auto: bool = False
    answers: Answers | None = None


@frozen
class PlanLine(Line):
    TAG = ("type", "plan")
    id: str = ""
    name: str = ""
    auto: bool = False
    accepted: bool = False
    plan: str = ""


@frozen
class TitleLine(Line):
    TAG = ("type", "title")
    title: str = ""


@frozen
class DoneLine(Line):
    TAG = ("type", "done")
    stop_reason: str = ""


@frozen
class RetractLine(Line):
    TAG = ("type", "retract")
    bytes: int = 0
    agent: str = ""


@frozen
class ErrorLine(Line):
    TAG = ("type", "error")
    message: str = ""


@frozen
class SubagentLine(Line):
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
class CommandLine(Line):
    TAG = ("type", "command")
    name: str = ""
    qualified: str = ""
    plugin: str = ""
    kind: str = ""
    path: str = ""
    text: str = ""


@frozen
class QueueLine(Line):
    TAG = ("type", "queue")
    event: str = ""
    id: str = ""
    position: int = member(0, always=True)
    version: int = member(0, always=True)
    text: str = ""


@frozen
class ForeignTurnLine(Line):
    TAG = ("type", "foreign_turn")
    event: str = ""
    id: str = ""
    text: str = ""


@frozen
class CompactionLine(Line):
    TAG = ("type", "compaction")
    agent: str = ""
    phase: str = ""
    reason: str = ""
    tokens_before: int = member(0, always=True)
    tokens_after: int = member(0, always=True)
    error: str = ""
