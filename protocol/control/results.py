"""A turn's check and its result. Capability `results`."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from protocol.codec import Open, leftovers, member
from protocol.control.calls import SessionCall
from protocol.control.settings import Usage
from protocol.frozen import frozen
from protocol.times import Time

TurnStatus: TypeAlias = (
    Literal["completed", "failed", "cancelled", "dropped", "running"]
    | Literal["idle", "needs_input", "session_ended", "lost", "unobserved"]
)
"""A host gives only the first five. A client reports the others, when its wait ends otherwise."""
CHECK_CHARS = 2000
CHECK_ROUNDS = 3
MOST_CHECK_ROUNDS = 100


@frozen
class Check:
    """A shell command that must pass before a turn counts as completed."""

    command: str
    rounds: int = CHECK_ROUNDS
    """How many times it may run. After each failure but the last, the agent gets its output."""
    alone: bool = False
    """The turn begins with the check, and its prompt is not given to the agent."""

    def fault(self) -> str | None:
        is_one_line = self.command.strip() and self.command.isprintable()
        if not is_one_line or len(self.command) > CHECK_CHARS:
            return f"check.command must be one line of up to {CHECK_CHARS} characters"
        if not 1 <= self.rounds <= MOST_CHECK_ROUNDS:
            return f"check.rounds must be from 1 to {MOST_CHECK_ROUNDS}"
        return None


@frozen
class CheckReport:
    command: str
    passed: bool
    rounds: int
    """How many times it ran to its end."""
    exit_code: int | None = None
    output: str = ""
    """The end of what it printed, if it failed."""
    changed_scripts: tuple[str, ...] = ()
    """The check's own files that the turn changed."""


@frozen
class AutoAnswer:
    kind: str
    summary: str
    choice: str


@frozen(kw_only=True)
class ResultSummary:
    """What a list shows of a result."""

    number: int = member(0, always=True)
    """The turn's number, which counts on across loads."""
    status: Open[TurnStatus]
    stop_reason: str = ""
    error: str = ""
    check: CheckReport | None = None
    ended_at: Time = ""


@frozen(kw_only=True)
class TurnResult(ResultSummary):
    incarnation: str = ""
    seq: int = 0
    """The seq of the last event before the turn."""
    turn: str = ""
    row: str = ""
    foreign: bool = False
    """The agent began the turn by itself. It has the number of the turn before."""
    provider: str = ""
    model: str = ""
    directory: str = ""
    branch: str = ""
    message: str = ""
    message_cut: bool = False
    plan: str = ""
    tool_calls: int = 0
    duration_ms: int = 0
    files: tuple[str, ...] = ()
    more_files: int = 0
    checkpoint: int = 0
    usage: Usage | None = None
    auto_answered: tuple[AutoAnswer, ...] = ()
    notes: tuple[str, ...] = ()
    text_withheld: bool = False
    """The journal was off, so the agent's words and the check's output were not stored."""
    unknown: Mapping[str, object] = leftovers()


@frozen(kw_only=True)
class ResultQuery:
    """Names a turn by its number, or by its run and its id or row. If empty, the newest."""

    number: int = 0
    incarnation: str = ""
    turn: str = ""
    row: str = ""

    def matches(self, result: TurnResult) -> bool:
        if self.number:
            return result.number == self.number and not result.foreign
        if not self.incarnation:
            return True
        is_named = result.row == self.row if self.row else result.turn == self.turn
        return result.incarnation == self.incarnation and is_named


NEWEST = ResultQuery()


@frozen
class FoundResult:
    result: TurnResult | None = None
    stopped: bool = False
    """A person stopped the session, and it has not been loaded since."""


@frozen
class GetResult(SessionCall[FoundResult]):
    METHOD = "session.result"
    of: ResultQuery = member(NEWEST)
