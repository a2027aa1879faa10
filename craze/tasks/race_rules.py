"""The entrants of a race, and which of them wins. No I/O."""

import re
from collections.abc import Sequence
from typing import Literal, TypeAlias

from craze.fleet.spending import CostTotal
from protocol.codec import member
from protocol.control.session_info import Hold
from protocol.frozen import frozen

Verdict: TypeAlias = Literal["running", "needs_input", "passed", "failed", "cancelled", "error"]
"""`failed` means that the check failed, and `error` that the agent or its host did."""
_TEST_PATH = re.compile(
    r"(^|/)(?i:tests?|specs?|__tests__|__snapshots__|testdata|e2e)/"
    r"|(^|/)(test_[^/]*|tests?\.\w+|conftest\.py|pytest\.ini|(jest|vitest)\.config\.\w+)$"
    r"|([._-](test|spec)|[A-Za-z0-9]Tests?)\.\w+$"
)


@frozen(kw_only=True)
class Entrant:
    """One agent's try at the task. Its fields are its JSON."""

    provider: str
    model: str = ""
    session: str = ""
    short: str = ""
    verdict: Verdict
    waiting: bool = False
    """It has had no slot yet."""
    hold: Hold | None = None
    """The usage limit that it waits for."""
    error: str = ""
    rounds: int = member(0, always=True)
    """How many times the check has run."""
    files: int | None = None
    added: int | None = None
    removed: int | None = None
    duration_ms: int = 0
    cost: CostTotal | None = None
    changed_tests: tuple[str, ...] = member((), always=True)
    """The tests, and the check's own scripts, that it edited or deleted."""
    new_tests: tuple[str, ...] = ()
    deleted: bool = False


def is_test(path: str) -> bool:
    return bool(_TEST_PATH.search(path))


def steers_tests(path: str) -> bool:
    """Whether a new file at `path` could change what the existing tests do."""
    return is_test(path) and bool(re.search(r"(conftest\.py|pytest\.ini|\.config\.\w+)$", path))


def winner_of(entrants: Sequence[Entrant]) -> Entrant | None:
    """The best of those that passed.

    A check can be passed by doing nothing, or by weakening it, and either makes for a small diff.
    So those rank last, and only then do fewer rounds, fewer lines and less time count.
    """

    def rank(entrant: Entrant) -> tuple[int, ...]:
        lines = (entrant.added or 0) + (entrant.removed or 0)
        doubts = not entrant.files, bool(entrant.changed_tests)
        return *doubts, entrant.rounds, lines, entrant.duration_ms

    return min((each for each in entrants if each.verdict == "passed"), key=rank, default=None)


def is_decided(entrants: Sequence[Entrant], *, first: bool, waits_for_answers: bool) -> bool:
    """Whether there is nothing more to wait for. With `first`, one pass beyond doubt is enough."""
    winner = winner_of(entrants)
    if first and winner and winner.files and not winner.changed_tests:
        return True
    at_work = ("running", "needs_input") if waits_for_answers else ("running",)
    return not any(each.verdict in at_work for each in entrants)
