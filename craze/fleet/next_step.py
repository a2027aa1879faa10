"""What a person should do next about a session: read it, review it, mend its check, or nothing.

`next_step` is the rule, and does no I/O. `next_step_finder.py` gathers the facts that it needs.
"""

from typing import ClassVar, Literal, TypeAlias

from craze.client.roster.row_status import moment
from craze.store.ci_records import PullState
from craze.store.landings import Landing
from craze.system.units import listed
from craze.workspace.diffs.comparison import WorkSize
from protocol.codec import member
from protocol.control.results import ResultSummary
from protocol.frozen import frozen

StepName: TypeAlias = Literal["check failed", "ready to review", "unread", "landed", "none"]


@frozen(kw_only=True)
class NextStep:
    """One session's next step, as the JSON of `craze ps` and `craze info` has it."""

    SNAKE_CASE: ClassVar[bool] = True
    step: StepName = member("none", always=True)
    reason: str = member("", always=True)
    """Which check failed, or where the work landed."""
    unread: bool = member(False, always=True)
    """Whether its last turn is unread. That can also be so when another step outranks it."""
    added: int | None = member(None, always=True)
    """The lines of its worktree's own work, or of what landed. None if there are no such files."""
    removed: int | None = member(None, always=True)


@frozen(kw_only=True)
class SessionRecords:
    """What the stores say about a session."""

    last: ResultSummary | None = None
    is_read: bool = True
    """Whether a person has looked at the session since `last`."""
    landing: Landing | None = None
    pull: PullState | None = None
    pull_changed_at: float = 0

    @property
    def merged_pull(self) -> PullState | None:
        return self.pull if self.pull and self.pull.state == "merged" else None


@frozen
class WorkFacts:
    """What git says about a session's worktree."""

    size: WorkSize
    is_delivered: bool = False
    """Whether all the work is in the target, or in a pull request that was merged."""


def next_step(records: SessionRecords, work: WorkFacts | None, *, is_busy: bool) -> NextStep:
    """Decide the step. `work` is None if there is no worktree, or if it has not been measured.

    A session that is working, or that waits for an answer, has no step but keeps its line counts.
    """
    size = work.size if work and work.size.files else None
    has_open_work = size is not None and not (work and work.is_delivered)
    has_landed = not has_open_work and bool(
        records.landing or records.merged_pull or (work and work.is_delivered)
    )
    is_unread = not is_busy and _is_unread(records)
    step: StepName = "none"
    reason = ""
    if is_busy:
        pass
    elif has_landed and not is_unread:
        step, reason = "landed", _where_it_landed(records)
    elif not has_landed and (reason := _failed_check(records)):
        step = "check failed"
    elif has_open_work:
        step = "ready to review"
    elif is_unread:
        step = "unread"
    lines = size or (records.landing if has_landed else None)
    return NextStep(
        step=step,
        reason=reason,
        unread=is_unread,
        added=lines.added if lines else None,
        removed=lines.removed if lines else None,
    )


def _is_unread(records: SessionRecords) -> bool:
    """A turn that was cancelled has nothing to read, and nor has one whose work then landed."""
    if records.last is None or records.is_read or records.last.status == "cancelled":
        return False
    landed_at = moment(records.landing.at) if records.landing else None
    merged_at = records.pull_changed_at if records.merged_pull else 0
    ended_at = moment(records.last.ended_at)
    return ended_at is None or ended_at > max(landed_at or 0, merged_at)


def _failed_check(records: SessionRecords) -> str:
    """Say what failed: the check of the last turn, or the CI of the open pull request."""
    check, pull = records.last.check if records.last else None, records.pull
    if check and check.rounds and not check.passed:
        return f"{check.command} failed"
    if pull and pull.is_open and pull.ci == "failing":
        return f"CI failed: {listed(pull.failing, 3)}" if pull.failing else "CI failed"
    return ""


def _where_it_landed(records: SessionRecords) -> str:
    if pull := records.merged_pull:
        return f"merged as #{pull.number}"
    return f"landed on {records.landing.target}" if records.landing else "its target has this work"
