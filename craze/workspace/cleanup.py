"""What sessions leave on disk: removing it with its session, and finding what has none."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial

import trio

from craze.errors import Failure
from craze.store.claims import claim_session
from craze.store.paths import display_path
from craze.system.ids import host_id, short_id
from craze.system.units import counted
from craze.workspace.checkpoints.removal import (
    prune_checkpoints,
    remove_checkpoints,
    sessions_with_checkpoints,
)
from craze.workspace.sandbox.storage import remove_sandbox_files
from craze.workspace.worktrees.record import sessions_with_worktrees, worktree_of
from craze.workspace.worktrees.removal import remove_worktree
from craze.workspace.worktrees.unsaved_work import work_at_risk
from protocol.frozen import frozen


@frozen
class Leftover:
    text: str
    advice: str = ""
    repair: Callable[[], Awaitable[object]] | None = None
    """Only where it loses no work. Raises `Failure`."""


async def purge_workspace(session_id: str, *, force: bool = False) -> list[str]:
    """Remove a stopped session's worktree, branch and checkpoints, and name what went.

    Call `prune_checkpoints` after the last one.
    Raises `WorkAtRisk` or another `Failure`. A refused worktree keeps its checkpoints.
    """
    removed = []
    if worktree := worktree_of(session_id):
        await remove_worktree(worktree, force=force)
        removed.append(f"worktree {display_path(worktree.path)}")
    if session_id in sessions_with_checkpoints():
        await remove_checkpoints(session_id)
        removed.append("checkpoints")
    await trio.to_thread.run_sync(remove_sandbox_files, session_id)
    return removed


async def find_leftovers(known: Collection[str], *, force: bool = False) -> list[Leftover]:
    """Worktrees and checkpoints of sessions that are not `known`: neither saved nor running."""
    with_worktrees = sessions_with_worktrees()
    found = [await _of_worktree(each, force) for each in with_worktrees if each not in known]
    findings = [*filter(None, found)]
    spoken_for = {*known, *with_worktrees}
    if stray := [each for each in sessions_with_checkpoints() if each not in spoken_for]:
        text = f"checkpoints of {counted(len(stray), 'forgotten session')}"
        findings.append(Leftover(text, repair=partial(_purge_unclaimed, stray, False)))
    return findings


async def _of_worktree(session_id: str, force: bool) -> Leftover | None:
    try:
        worktree = worktree_of(session_id)
    except Failure as failure:
        return Leftover(str(failure))
    if worktree is None:
        return None
    text = f"the worktree {display_path(worktree.path)} of forgotten session {short_id(session_id)}"
    if (risk := await work_at_risk(worktree)) and not force:
        return Leftover(
            f"{text} has {risk}", "commit and merge its work, or remove it with --force"
        )
    return Leftover(text, repair=partial(_purge_unclaimed, [session_id], force))


async def _purge_unclaimed(session_ids: list[str], force: bool) -> None:
    """A host that is still setting up is neither saved nor listed, but it holds its claim."""
    try:
        for session_id in session_ids:
            with claim_session(session_id, host_id()):
                await purge_workspace(session_id, force=force)
    finally:
        await prune_checkpoints()
