"""Bringing the target's new commits into a session's worktree."""

from dataclasses import replace
from typing import Literal

from craze.fleet.sessions import KnownSession
from craze.store.callers import require_no_limit
from craze.system.units import counted
from craze.tasks.bring_home import up_to_date
from craze.tasks.remote_commands import has_own_clone, run_there
from craze.tasks.session_work import SessionWork, WorkResult, open_work
from craze.tasks.work_access import OnProgress, find_target
from craze.workspace.landing.commits import sign_branch
from craze.workspace.landing.merging import is_merging
from craze.workspace.worktrees.target import TargetBranch
from protocol.errors import ExpectedError
from protocol.frozen import frozen


@frozen(kw_only=True)
class SyncResult(WorkResult):
    status: Literal["synced", "up_to_date", "not_synced"]
    commits: int = 0
    """How many of the target's commits came in."""

    @property
    def line(self) -> str:
        if self.status == "not_synced":
            return f"{self.short} was not synced ({self.reason}): {self.error}"
        if self.status == "up_to_date":
            return f"{self.short} is up to date with {self.target}"
        return f"synced {self.short} with {self.target} · {counted(self.commits, 'new commit')}"


async def sync(session: KnownSession, report: OnProgress, *, message: str = "") -> SyncResult:
    """Commit what is uncommitted, and merge the target in. A conflict goes to the agent.

    Raises `Failure` only if the caller may not do this. All else is in the result.
    """
    require_no_limit("sync a session")
    result, work = SyncResult(status="not_synced", session=session.id, short=session.short), None
    try:
        if has_own_clone(session := await up_to_date(session, report)):
            flags = [f"--message={message}"] if message else []
            return await run_there(session, ["sync", *flags], SyncResult, report)
        async with open_work(session, report, message) as work:
            target = await find_target(work.shell.worktree)
            result = replace(result, target=target.name)
            new = f"{await work.shell.sync()}..{target.commit}"
            commits = int(await work.shell.outside.line("rev-list", "--count", new))
            if not (commits or is_merging(work.shell)):
                return replace(result, status="up_to_date")
            await merge_in(work, target)
            result = replace(result, status="synced", commits=commits)
    except ExpectedError as error:
        result = result.failed_with(error)
    return result.after(work)


async def merge_in(work: SessionWork, target: TargetBranch) -> None:
    """The sync itself, for a caller that has the worktree already. Raises `Failure`."""

    async def merge() -> None:
        await work.commit(target)
        await work.bring_in(target)

    await work.with_rounds(merge)
    await sign_branch(work.shell, target.commit)
