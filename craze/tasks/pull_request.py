"""Pushing a session's work, and opening or updating its pull request."""

from typing import Literal

from craze.fleet.sessions import KnownSession
from craze.store.callers import require_no_limit
from craze.tasks.session_work import OnProgress, WorkResult
from craze.workspace.landing.blocked import Blocked
from protocol.frozen import frozen


@frozen(kw_only=True)
class PullResult(WorkResult):
    status: Literal["opened", "updated", "up_to_date", "merged", "not_opened"]
    number: int = 0
    url: str = ""
    draft: bool = False
    branch: str = ""
    """The branch's name on the forge."""
    commit: str = ""

    @property
    def line(self) -> str:
        pull = f"{'draft ' if self.draft else ''}pull request #{self.number}"
        match self.status:
            case "not_opened":
                outcome = f"{pull} was not updated" if self.number else "no pull request was opened"
                return f"{self.short}: {outcome} ({self.reason}): {self.error}"
            case "opened" | "updated":
                return f"{self.status} {pull} into {self.target} · {self.url}"
            case "up_to_date" | "merged":
                return f"{pull} is {self.status.replace('_', ' ')} · {self.url}"


async def open_pull_request(
    session: KnownSession, report: OnProgress, *, draft: bool = False, message: str = ""
) -> PullResult:
    """Raises `Failure` only if the caller may not do this. All else is in the result."""
    require_no_limit("open a pull request")
    result = PullResult(status="not_opened", session=session.id, short=session.short)
    return result.failed_with(Blocked("no_forge", "no forge is connected"))
