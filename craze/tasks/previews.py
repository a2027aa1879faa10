"""What a landing or a pull request will do, for a client to show before the user agrees."""

import trio

from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.system.units import counted
from craze.tasks.land import default_check
from craze.tasks.session_work import commit_message
from craze.tasks.work_access import find_target, worktree_to_work_in
from craze.workspace.worktrees.own_work import work_size
from craze.workspace.worktrees.record import Worktree
from protocol.frozen import frozen


@frozen
class LandingPreview:
    target: str
    summary: tuple[str, ...]
    message: str
    check: str
    """The subject and the check that are used unless the user gives others."""


async def preview_landing(session: KnownSession, into: str = "", check: str = "") -> LandingPreview:
    """Raises `Failure` if the session has nothing that could land."""
    worktree = require_worktree(session)
    target = (await find_target(worktree, into)).name
    check = check or await trio.to_thread.run_sync(default_check, session)
    summary = (
        await _work_line(worktree, target),
        f"This commits the work, merges {target} into it, runs the check, and moves {target}. "
        "A conflict or a failed check goes to the agent. Nothing is pushed.",
    )
    return LandingPreview(target, summary, commit_message(session).partition("\n")[0], check)


async def preview_pull_request(session: KnownSession) -> tuple[str, ...]:
    """Raises `Failure` if the session has nothing that could be pushed."""
    worktree = require_worktree(session)
    return (
        await _work_line(worktree, (await find_target(worktree)).name),
        f"This commits the work, pushes {worktree.branch}, and opens its pull request, or "
        "updates the one that is open.",
    )


def require_worktree(session: KnownSession) -> Worktree:
    try:
        return worktree_to_work_in(session)
    except Failure as failure:
        raise Failure(f"session {session.short}: {failure}") from None


async def _work_line(worktree: Worktree, target: str) -> str:
    size = await work_size(worktree, target)
    lines = f"{counted(size.files, 'file')}, +{size.added} −{size.removed}"
    return f"{worktree.branch} → {target} · {lines if size.files else 'no changes'}"
