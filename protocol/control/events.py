"""Everything that can happen in a session. The log numbers these, and every client folds them."""

from typing import ClassVar, Literal, TypeAlias

from protocol.codec import Open, member
from protocol.control.asks import AskEnd, Permission, Plan, Question
from protocol.control.results import Check, CheckReport
from protocol.control.settings import Delta, PluginCommand
from protocol.control.tools import Subagent, Todo, Tool
from protocol.frozen import frozen
from protocol.times import Time

TurnOrigin: TypeAlias = Literal["", "submit", "drain", "send_now", "check"]
"""`drain` is a prompt from the queue, and `check` a turn that begins with its check."""
QueueChange: TypeAlias = Literal["", "queued", "edited", "removed", "sent", "moved"]
"""`moved` needs capability `queueMove`."""
SubagentChange: TypeAlias = Literal["", "spawned", "progress", "finished"]


@frozen
class Err:
    message: str
    error_class: str = member("other", name="class", always=True)
    code: int = member(0, always=True)


@frozen
class Turn:
    id: str = ""
    phase: Open[Literal["", "started", "ended"]] = ""
    text: str = ""
    origin: Open[TurnOrigin] = ""
    stop_reason: str = ""
    err_class: str = ""
    err: str = ""
    synthetic: bool = False
    next: str = ""
    pending: int = 0
    checkpoint: int = 0
    """Capability `checkpoints`. The number to diff or rewind it by, which outlasts a load."""
    files: tuple[str, ...] | None = None
    """With `checkpoint`: the paths that changed, from the workspace."""
    more_files: int = 0
    """How many more there are than `files` has room for."""
    check: CheckReport | None = None
    """Capability `results`. Unless it has passed, the turn ends with `err` or as cancelled."""


@frozen
class ForeignTurn:
    """A turn that the agent began by itself."""

    id: str = ""
    text: str = ""
    reason: str = ""
    running: bool = False


@frozen
class Row:
    """A queued prompt."""

    id: str = ""
    text: str = ""
    queued_at: Time = ""
    version: int = 0
    images: tuple[str, ...] = ()
    """Paths of attachments. Capability `promptImages`."""
    check: Check | None = None
    """Capability `results`."""


@frozen
class Expansion:
    plugin_command: PluginCommand | None = None
    path: str = ""
    text: str = ""


@frozen
class Replay:
    phase: Open[Literal["", "start", "end"]] = ""


@frozen
class Compaction:
    phase: Open[Literal["", "started", "ended"]] = ""
    reason: str = ""
    tokens_before: int = 0
    tokens_after: int = 0
    err: str = ""


@frozen
class Notice:
    """A remark of craze's own, such as a retry. Capability `notices`."""

    text: str = ""
    kind: str = ""
    until: Time = ""
    """When the wait that it announces ends."""
    retracts: int = 0
    """How many bytes it takes back from the end of the agent's text."""


@frozen(kw_only=True)
class _Event:
    TAG: ClassVar[tuple[str, str]]
    at: Time = ""
    agent: str = ""
    """The sub-agent that this belongs to, if any."""
    replayed: bool = False
    cause: str = ""
    """`<client id>/<command id>` of the command that brought this about."""


@frozen
class TextEvent(_Event):
    TAG = ("type", "text")
    text: str = ""


@frozen
class ThoughtEvent(_Event):
    TAG = ("type", "thought")
    text: str = ""


CHUNKS = (TextEvent, ThoughtEvent)
"""The events that stream, for `isinstance`. Code that runs per event tests for these first."""


@frozen
class UserEvent(_Event):
    """An interjection, a replayed prompt, or part of a sub-agent's prompt."""

    TAG = ("type", "user")
    text: str = ""
    interjection: bool = False


@frozen
class ToolEvent(_Event):
    TAG = ("type", "tool")
    tool: Tool


@frozen
class TodosEvent(_Event):
    TAG = ("type", "todos")
    todos: tuple[Todo, ...] = ()


@frozen
class PermissionEvent(_Event):
    TAG = ("type", "permission")
    permission: Permission


@frozen
class QuestionEvent(_Event):
    TAG = ("type", "question")
    question: Question


@frozen
class PlanEvent(_Event):
    TAG = ("type", "plan")
    plan: Plan


@frozen
class AskEndEvent(_Event):
    TAG = ("type", "ask")
    ask: AskEnd


@frozen
class DoneEvent(_Event):
    """The agent's end of a turn."""

    TAG = ("type", "done")
    stop_reason: str = ""


@frozen
class ErrorEvent(_Event):
    """The agent's turn failed."""

    TAG = ("type", "error")
    err: Err


@frozen
class TurnEvent(_Event):
    """craze's own bracket around a turn."""

    TAG = ("type", "turn")
    turn: Turn


@frozen
class ForeignTurnEvent(_Event):
    TAG = ("type", "foreign_turn")
    foreign_turn: ForeignTurn


@frozen
class QueueEvent(_Event):
    TAG = ("type", "queue")
    queue: Row
    queue_change: Open[QueueChange] = ""
    queue_pos: int = 0


@frozen
class SubagentEvent(_Event):
    TAG = ("type", "subagent")
    subagent: Subagent
    subagent_change: Open[SubagentChange] = ""


@frozen
class CommandEvent(_Event):
    TAG = ("type", "command")
    command: Expansion


@frozen
class ReplayEvent(_Event):
    TAG = ("type", "replay")
    replay: Replay


@frozen
class CompactionEvent(_Event):
    TAG = ("type", "compaction")
    compaction: Compaction


@frozen
class MetaEvent(_Event):
    """Settings changed. `text` (the title) and `mode` are set only if the agent changed them."""

    TAG = ("type", "meta")
    state: Delta | None = None
    text: str = ""
    mode: str = ""


@frozen
class NoticeEvent(_Event):
    TAG = ("type", "notice")
    notice: Notice


@frozen
class UnknownEvent(_Event):
    """A kind from a later release. It takes a seq and changes nothing."""

    TAG = ("type", "")


Event: TypeAlias = (
    TextEvent
    | ThoughtEvent
    | UserEvent
    | ToolEvent
    | TodosEvent
    | PermissionEvent
    | QuestionEvent
    | PlanEvent
    | AskEndEvent
    | DoneEvent
    | ErrorEvent
    | TurnEvent
    | ForeignTurnEvent
    | QueueEvent
    | SubagentEvent
    | CommandEvent
    | ReplayEvent
    | CompactionEvent
    | MetaEvent
    | NoticeEvent
    | UnknownEvent
)
