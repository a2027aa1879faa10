"""The rules of the CI watch: a pull request's CI state, who is told, and when to poll. No I/O."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from craze.forge.types import CheckRun, PullRequest
from craze.store.ci_records import CiState, PullState
from craze.system.ids import short_id
from craze.system.terminal_text import row_text, strip_controls
from protocol.frozen import frozen
from protocol.text import KIB, truncate_start
from protocol.times import Time

MAX_WAKES = 10
"""How often one pull request may wake its agent, which must not try to fix it for ever."""
_SETTLED_SLOWDOWN = 4
_FAILED = ("failure", "error", "warning", "timed_out", "action_required", "startup_failure")
_RUNNING = ("pending", "queued", "in_progress", "waiting", "requested")
_PASSED = ("success", "neutral", "skipped")
_MAX_NAMED_CHECKS = 20
_LOG_BYTES = 4 * KIB
_LOG_STAMP = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ", re.MULTILINE)
_UP_TO_LAST_ERROR = re.compile(r".*##\[error\][^\n]*", re.DOTALL)


@frozen
class CiNotice:
    """A message about CI for one session.

    `key` identifies it, so that it is sent only once. It begins with the receiver and a colon.
    """

    key: str
    receiver: str
    text: str
    wakes: bool = True


@frozen(kw_only=True)
class ForwardedCiEvent:
    """The record of a notice to a parent session, as `craze events` shows it."""

    TAG: ClassVar = ("type", "session_event")
    SNAKE_CASE: ClassVar[bool] = True
    at: Time
    event_class: str
    forwarded: bool
    session_id: str
    session: str
    source_session_id: str
    source_session: str
    destination_session_id: str
    destination_session: str
    pr_number: int
    pr_url: str
    head_ref_oid: str
    ci_state: str
    failing_checks: tuple[str, ...]
    ci_pending: int
    ci_passed: int
    ci_total: int
    system: bool


def summarize_pull(pull: PullRequest, branch: str, checks: Sequence[CheckRun]) -> PullState:
    failing = [row_text(each.name, 80) for each in checks if each.status in _FAILED]
    return PullState(
        number=pull.number,
        url=pull.html_url,
        state=pull.display_state,
        branch=branch,
        head=pull.head.sha,
        ci=ci_state([each.status for each in checks]),
        failing=tuple(failing[:_MAX_NAMED_CHECKS]),
        pending=sum(each.status in _RUNNING for each in checks),
        passed=sum(each.status in _PASSED for each in checks),
        total=len(checks),
    )


def ci_state(statuses: Sequence[str]) -> CiState:
    """Combine the checks' statuses. CI passes only with a success and no unknown status."""
    if any(status in _FAILED for status in statuses):
        return "failing"
    if any(status in _RUNNING for status in statuses):
        return "pending"
    return "passing" if "success" in statuses and set(statuses) <= set(_PASSED) else "unknown"


def notices_for(pull: PullState, sent: Sequence[str], session: str, parent: str) -> list[CiNotice]:
    """The notices that are due and not among the keys in `sent`.

    A session is told when its CI fails. Its `parent`, if that follows it, is told of each state of
    each commit. A notice is never forwarded further up.
    """
    if not pull.is_open or pull.ci == "unknown":
        return []
    notices, subject = [], f"{pull.number}:{pull.head}:{pull.ci}"
    if pull.ci == "failing":
        wakes = sum(key.startswith(f"{session}:{pull.number}:") for key in sent) < MAX_WAKES
        text = f"{describe_ci(pull)}\nFind the cause, and fix it on the branch {pull.branch}."
        notices.append(CiNotice(f"{session}:{subject}", session, text, wakes))
    if parent:
        text = f"Session {short_id(session)}: {describe_ci(pull)}"
        notices.append(CiNotice(f"{parent}:{subject}", parent, text))
    return [each for each in notices if each.key not in sent]


def describe_ci(pull: PullState) -> str:
    names = f": {', '.join(pull.failing)}" if pull.failing else ""
    return f"CI is {pull.ci} on pull request #{pull.number} at {pull.head[:12]}{names} ({pull.url})"


def describe_failures(checks: Sequence[CheckRun], logs: Mapping[str, str]) -> str:
    """Each failed check with its link, and then the end of each log."""
    failed = [each for each in checks if each.status in _FAILED][:_MAX_NAMED_CHECKS]
    rows = (" ".join(filter(None, [f"- {e.name}:", e.url, e.summary])) for e in failed)
    parts = ["\n".join(row_text(row.removesuffix(":"), 500) for row in rows)]
    for name, log in logs.items():
        # After its last error, a job on GitHub logs only its clean-up.
        telling = found[0] if (found := _UP_TO_LAST_ERROR.match(log)) else log
        if end := truncate_start(strip_controls(_LOG_STAMP.sub("", telling)).strip(), _LOG_BYTES):
            quoted = "\n".join(f"> {line}" for line in end.split("\n"))
            parts.append(f"The end of the log of {row_text(name, 80)}:\n{quoted}")
    return "\n\n".join(parts)


def forwarded_event(pull: PullState, at: Time, source: str, parent: str) -> ForwardedCiEvent:
    return ForwardedCiEvent(
        at=at,
        event_class="ci",
        forwarded=True,
        session_id=parent,
        session=short_id(parent),
        source_session_id=source,
        source_session=short_id(source),
        destination_session_id=parent,
        destination_session=short_id(parent),
        pr_number=pull.number,
        pr_url=pull.url,
        head_ref_oid=pull.head,
        ci_state=pull.ci,
        failing_checks=pull.failing,
        ci_pending=pull.pending,
        ci_passed=pull.passed,
        ci_total=pull.total,
        system=True,
    )


def poll_delay(pull: PullState | None, interval: float) -> float:
    """The seconds until the next poll.

    A pull request whose result is known is polled less often.
    """
    is_undecided = pull and pull.is_open and pull.ci in ("pending", "unknown")
    return interval if is_undecided else interval * _SETTLED_SLOWDOWN
