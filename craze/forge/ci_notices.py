"""Who is told of a pull request's checks, in what words, and when to look again. No I/O."""

from collections.abc import Sequence
from typing import ClassVar

from craze.store.ci_records import PullState
from craze.system.ids import short_id
from protocol.frozen import frozen
from protocol.times import Time

WAKES = 10
"""For one pull request. An agent that cannot mend a failure must not try for ever."""
_SLOWER = 4


@frozen
class CiNotice:
    key: str
    receiver: str
    text: str
    wakes: bool = True


@frozen(kw_only=True)
class Forwarded:
    """As `craze events` shows it."""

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


def news_of(pull: PullState, told: Sequence[str], session: str, follower: str) -> list[CiNotice]:
    """A commit's state is news once. Only a session's own branch makes news: so, one hop."""
    if not pull.is_open or pull.ci == "unknown":
        return []
    news, about = [], f"{pull.number}:{pull.head}:{pull.ci}"
    if pull.ci == "failing":
        wakes = sum(key.startswith(f"{session}:{pull.number}:") for key in told) < WAKES
        text = f"{described(pull)}\nFind the cause, and fix it on the branch {pull.branch}."
        news.append(CiNotice(f"{session}:{about}", session, text, wakes))
    if follower:
        text = f"Session {short_id(session)}: {described(pull)}"
        news.append(CiNotice(f"{follower}:{about}", follower, text))
    return [each for each in news if each.key not in told]


def described(pull: PullState) -> str:
    names = f": {', '.join(pull.failing)}" if pull.failing else ""
    return f"CI is {pull.ci} on pull request #{pull.number} at {pull.head[:12]}{names} ({pull.url})"


def forwarded(pull: PullState, at: Time, source: str, parent: str) -> Forwarded:
    return Forwarded(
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


def pause(pull: PullState | None, interval: float) -> float:
    is_undecided = pull and pull.is_open and pull.ci in ("pending", "unknown")
    return interval if is_undecided else interval * _SLOWER
