"""Committing what a session has left uncommitted in its worktree."""

from craze.fleet.sessions import KnownSession
from craze.store.callers import require_no_limit
from craze.tasks.session_work import OnProgress, find_target, open_work
from craze.workspace.landing.commits import sign_branch
from protocol.frozen import frozen


@frozen
class CommittedWork:
    commit: str
    """The tip of the session's branch."""
    is_new: bool
    """False if nothing was uncommitted."""


async def commit_work(
    session: KnownSession, report: OnProgress, *, message: str = "", into: str = ""
) -> CommittedWork:
    """Commit with the user's identity and hooks, and sign the unpushed commits if the user signs.

    The message defaults to the session's title. Conflict markers and a failed hook go back to the
    session. Raises `Blocked` or another `Failure`, whose text says "it" for the session.
    """
    require_no_limit("commit a session's work")
    async with open_work(session, report, message) as work:
        target = await find_target(work.shell.worktree, into)
        is_new = await work.with_rounds(lambda: work.commit(target))
        return CommittedWork(await sign_branch(work.shell, target.commit), is_new)
