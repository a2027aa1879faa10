"""Removes what an assignment leaves behind, once its pull request is merged."""

from contextlib import suppress

from craze.errors import Failure
from craze.fleet.deletion import delete_sessions, stopped_and_claimed
from craze.fleet.sessions import read_fleet
from craze.forge.ci_watch import adopt_pull
from craze.forge.errors import Rejected
from craze.forge.git_remote import RefUpdate
from craze.forge.types import PullRequest
from craze.runner import sessions
from craze.runner.context import RunnerContext
from craze.runner.leases import LeaseKeeper
from craze.runner.record import AssignmentStore
from craze.workspace.checkpoints.removal import prune_checkpoints
from craze.workspace.cleanup import purge_workspace


async def clean_up(
    context: RunnerContext, store: AssignmentStore, lease: LeaseKeeper, pull: PullRequest
) -> None:
    """A branch or a worktree with work that the merge lacks is kept. It is safe to repeat."""
    record, ref = store.record, f"refs/heads/{store.record.branch}"
    if await context.remote.fetch_ref(ref) == pull.head.sha:
        with suppress(Rejected):  # The forge may protect it.
            await lease.push_with(RefUpdate("", ref, pull.head.sha))
    await context.remote.git.attempt("update-ref", "-d", f"refs/remotes/forge/{record.branch}")
    fleet, worktree = read_fleet(), sessions.worktree_for(context, record)
    if (session := fleet.get(record.session)) is None:
        return
    if worktree:
        # The removal takes the saved pull request, and its last commit, as proof of the merge.
        await context.remote.fetch_ref(f"refs/pull/{pull.number}/head")
        await adopt_pull(session.id, context.forge.address, pull, worktree.branch)
    try:
        with await stopped_and_claimed(session):
            await purge_workspace(session.id)
        await prune_checkpoints()
    except Failure as failure:
        store.log(f"session {session.short} is kept: {failure}")
        return

    async def on_deleted(*_: object) -> None:
        store.log(f"removed the worktree, and deleted session {session.short}")

    await delete_sessions(fleet, [session], on_deleted, lambda why: store.log(str(why)))
