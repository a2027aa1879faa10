"""The methods that deal with a session's files."""

from protocol.codec import member
from protocol.control.calls import Command, SessionCall
from protocol.frozen import frozen

PATHS = 1000
"""A list of paths is cut to this many."""


@frozen
class TurnSummary:
    turn: int
    prompt: str
    files: int


@frozen
class DiffResult:
    text: str
    turns: tuple[TurnSummary, ...] = member((), always=True)
    truncated: bool = False
    notice: str = ""


@frozen
class ShowDiff(SessionCall[DiffResult]):
    """Capability `checkpoints`. What one turn changed, or with no `turn`, the whole session."""

    METHOD = "workspace.diff"
    turn: int = 0
    stat: bool = False

    def fault(self) -> str:
        return "turn must not be negative" if self.turn < 0 else ""


@frozen
class Rewound:
    turn: int
    count: int
    files: tuple[str, ...]
    untouched: tuple[str, ...] = ()
    """Ignored, too large, or with something in the way that no checkpoint holds."""


@frozen
class Rewind(Command[Rewound]):
    """Capability `checkpoints`. Take back `turn` and all later ones, or `undo` the last rewind."""

    METHOD = "workspace.rewind"
    turn: int = 0
    undo: bool = False
    force: bool = False

    def fault(self) -> str:
        if self.turn < 0 or bool(self.turn) == self.undo:
            return "give either a turn, from 1, or undo"
        return super().fault()


@frozen
class Checked:
    exit_code: int
    output: str


@frozen
class RunCheck(SessionCall[Checked]):
    """Capability `checks`. Run a shell command where, and as confined as, the agent runs.

    It is ended if the connection is.
    """

    METHOD = "workspace.check"
    command: str

    def fault(self) -> str:
        return "" if self.command.strip() else "command must not be empty"
