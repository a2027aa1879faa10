"""Removing a session's worktree, checkpoints and sandbox files, and finding orphaned ones."""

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
from craze.workspace.worktrees.scratch import (
    abandoned_scratch,
    is_scratch,
    remove_abandoned_scratch,
)
from craze.workspace.worktrees.unsaved_work import work_at_risk
from protocol.frozen import frozen


@frozen
class Leftover:
    """Files of a session that craze no longer knows, as `craze doctor` reports them."""

    text: str
    advice: str = ""
    repair: Callable[[], Awaitable[object]] | None = None
    """Removes them, or raises `Failure`. None if that would lose work."""


async def purge_workspace(session_id: str, *, force: bool = False) -> list[str]:
    """Remove a stopped session's worktree, branch and checkpoints, and list what was removed.

    Call `prune_checkpoints` after the last session. Raises `WorkAtRisk` or another `Failure`. If
    the worktree is refused, the checkpoints stay too.
    """
    removed = []
    if worktree := worktree_of(session_id):
        remark = await remove_worktree(worktree, force=force)
        removed.append(f"worktree {display_path(worktree.path)}" + (remark and f" ({remark})"))
    if session_id in sessions_with_checkpoints():
        await remove_checkpoints(session_id)
        removed.append("checkpoints")
    await trio.to_thread.run_sync(remove_sandbox_files, session_id)
    return removed


async def find_leftovers(known: Collection[str], *, force: bool = False) -> list[Leftover]:
    """Find the worktrees and checkpoints of sessions that are not `known` (saved or running)."""
    with_worktrees = sessions_with_worktrees()
    forgotten = (each for each in with_worktrees if each not in known and not is_scratch(each))
    findings = [*filter(None, [await _of_worktree(each, force) for each in forgotten])]
    if abandoned := abandoned_scratch():
        text = f"{counted(len(abandoned), 'scratch worktree')} of a dry run that was killed"
        findings.append(Leftover(text, repair=remove_abandoned_scratch))
    accounted_for = {*known, *with_worktrees}
    if stray := [each for each in sessions_with_checkpoints() if each not in accounted_for]:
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
    """Purge each session under its claim.

    A host that is still setting up is neither saved nor listed, and only its claim protects it.
    """
    try:
        for session_id in session_ids:
            with claim_session(session_id, host_id()):
                await purge_workspace(session_id, force=force)
    finally:
        await prune_checkpoints()
