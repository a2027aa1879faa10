"""The methods on a session's files: diff, rewind and check."""

import re
from typing import Literal, TypeAlias

from protocol.codec import member
from protocol.control.calls import Command, SessionCall
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern

PATHS = 1000
"""A turn's list of paths is cut to this many."""
WhyLeft: TypeAlias = Literal["only_copy", "unsure", "unrecorded", "blocked", "others"]
_BAD_PATH = lazy_pattern(r"(^|/)(\.{0,2}|\.git)(/|$)|\x00(?![89a-f][0-9a-f])", re.IGNORECASE)
_STATE = lazy_pattern(r"((100644|100755|120000) [0-9a-f]{40})?")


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

    def fault(self) -> str | None:
        return "turn must not be negative" if self.turn < 0 else None


@frozen
class Left:
    """Paths that a rewind leaves as they are, for one reason. Only `others` is no shortfall."""

    why: WhyLeft
    paths: tuple[str, ...]
    more: int = 0
    """How many more there are than `paths` has room for."""


@frozen
class Rewound:
    """Each list of paths is cut at 1 MiB."""

    turn: int
    count: int
    files: tuple[str, ...]
    untouched: tuple[str, ...] = ()
    """What could not be put back. `left` says why."""
    removed: tuple[str, ...] = ()
    """Those of `files` that were not there before, and so are deleted."""
    left: tuple[Left, ...] = ()
    undoable: int = 0
    """How many rewinds can be undone now."""
    notice: str = ""
    refusal: str = ""
    """Only in a preview: why the rewind itself would be refused."""
    is_revert: bool = False


@frozen
class FileRevert:
    """One file's change. A state is `<git mode> <blob id>`, or `""` for no file."""

    path: str
    """Relative to the checkout's root. A byte that is not UTF-8 is a NUL and two hex digits."""
    before: str
    """The state that the file must be in."""
    after: str
    """The blob must be in the session's checkpoint store."""

    def fault(self) -> str:
        if _BAD_PATH.search(self.path):
            return "a revert's path must lie inside the checkout"
        if not all(map(_STATE.fullmatch, (self.before, self.after))):
            return "a revert's state is a git mode and a blob id, or empty"
        return ""


@frozen
class Rewind(Command[Rewound]):
    """Capability `checkpoints`. Take back `turn` and all later ones, or `undo` the last rewind.

    Or make the `reverts` that a client on the host's machine has worked out from a diff.
    """

    METHOD = "workspace.rewind"
    turn: int = 0
    undo: bool = False
    force: bool = False
    reverts: tuple[FileRevert, ...] = ()

    def fault(self) -> str | None:
        if not self.reverts:
            return _fault_of_target(self.turn, self.undo) or super().fault()
        if self.turn or self.undo:
            return "reverts go with neither a turn nor undo"
        return next(filter(None, (each.fault() for each in self.reverts)), "") or super().fault()


@frozen
class PreviewRewind(SessionCall[Rewound]):
    """Capability `checkpoints`. What that `Rewind` would do.

    It is a method of its own, because a host that did not know a flag would rewind.
    """

    METHOD = "workspace.previewRewind"
    turn: int = 0
    undo: bool = False
    force: bool = False

    def fault(self) -> str | None:
        return _fault_of_target(self.turn, self.undo)


def _fault_of_target(turn: int, undo: bool) -> str | None:
    return "give either a turn, from 1, or undo" if turn < 0 or bool(turn) == undo else None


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

    def fault(self) -> str | None:
        return None if self.command.strip() else "command must not be empty"
