"""The commands: the methods that change a session, and their results."""

from typing import Literal, TypeAlias

from protocol.codec import Open, member
from protocol.control import limits
from protocol.control.asks import Answer
from protocol.control.calls import Command, Empty
from protocol.control.events import Row
from protocol.control.launch import Permissions
from protocol.control.results import Check
from protocol.control.settings import Setting
from protocol.control.workspace import Rewind
from protocol.frozen import frozen

PromptMode: TypeAlias = Literal["queue", "send_now", "interject"]


@frozen
class PromptResult:
    """One of: `turn` and `text`, `queued`, `armed`, or nothing for an interjection."""

    turn: str = ""
    text: str | None = None
    queued: Row | None = None
    armed: bool = False


@frozen
class Prompt(Command[PromptResult]):
    METHOD = "session.prompt"
    mode: PromptMode
    text: str = ""
    from_row: str = ""
    images: tuple[str, ...] = ()
    check: Check | None = None
    """Capability `results`."""
    only_first: bool = False
    """Capability `holds`. It is refused as `already_submitted` if the session has had a turn."""

    def fault(self) -> str | None:
        if self.mode == "interject" and (self.from_row or self.images):
            return "an interjection is text alone"
        if self.check and (self.mode != "queue" or self.from_row):
            return "a check goes with the text of a prompt in mode queue"
        if self.check and (fault := self.check.fault()):
            return fault
        if len(self.images) > limits.PROMPT_IMAGES:
            return f"a prompt takes at most {limits.PROMPT_IMAGES} images"
        return super().fault()


@frozen
class AddCheck(Command[Empty]):
    """Capability `results`. Give a check to the running turn, or to a queued prompt."""

    METHOD = "session.addCheck"
    check: Check
    turn_id: str = ""
    row_id: str = ""

    def fault(self) -> str | None:
        if bool(self.turn_id) == bool(self.row_id) or self.check.alone:
            return "give either turnId or rowId, and a check that is not alone"
        return self.check.fault() or super().fault()


@frozen
class CancelResult:
    outcome: Open[Literal["requested", "settled", "unknown"]]
    turn: str
    reported: bool


@frozen
class Cancel(Command[CancelResult]):
    METHOD = "session.cancel"
    turn_id: str = ""


@frozen
class Recover(Command[Empty]):
    """Capability `holds`. Go on with an interrupted turn, or try a limited one now."""

    METHOD = "session.recover"


@frozen
class Disarm(Command[Empty]):
    METHOD = "session.disarm"


@frozen
class RowResult:
    row: Row


@frozen
class QueueAdd(Command[RowResult]):
    METHOD = "session.queue.add"
    text: str


@frozen
class QueueEdit(Command[Empty]):
    METHOD = "session.queue.edit"
    row_id: str
    text: str
    expected_version: int | None = member(None, nullable=True)


@frozen
class QueueRemove(Command[RowResult]):
    METHOD = "session.queue.remove"
    row_id: str


@frozen
class QueueMove(Command[Empty]):
    """Capability `queueMove`. A position past the end means last."""

    METHOD = "session.queue.move"
    row_id: str
    position: int

    def fault(self) -> str | None:
        return "position must not be negative" if self.position < 0 else super().fault()


@frozen
class Cleared:
    removed: tuple[Row, ...]


@frozen
class QueueClear(Command[Cleared]):
    METHOD = "session.queue.clear"


@frozen
class SetResult:
    value: str
    rev: int
    """The seq of the event that carries the change, or 0 if there is none to wait for."""


@frozen
class Set(Command[SetResult]):
    METHOD = "session.set"
    setting: Setting


@frozen
class SetPermissions(Command[Empty]):
    """Capability `permissions`. The reply comes once the agent is held to them."""

    METHOD = "session.setPermissions"
    permissions: Permissions


@frozen
class SetTitle(Command[Empty]):
    METHOD = "session.setTitle"
    title: str


@frozen
class CancelSubagent(Command[Empty]):
    METHOD = "session.subagent.cancel"
    agent_id: str


@frozen
class AnswerAsk(Command[Empty]):
    METHOD = "asks.answer"
    ask_id: str
    answer: Answer


@frozen
class Stop(Command[Empty]):
    METHOD = "session.stop"
    keep_turn: bool = False
    """Capability `holds`. Only the host ends: an unfinished turn is left for the next one."""
    if_idle: bool = False
    """Capability `holds`. It is refused as `in_turn` if a turn is running or a prompt waits."""


QueueCommand: TypeAlias = QueueAdd | QueueEdit | QueueRemove | QueueMove | QueueClear
SessionCommand: TypeAlias = (
    Prompt
    | AddCheck
    | Cancel
    | Recover
    | Disarm
    | QueueCommand
    | Set
    | SetPermissions
    | SetTitle
    | CancelSubagent
    | AnswerAsk
    | Rewind
)
"""The commands that the session carries out. The host handles `Stop` itself."""
