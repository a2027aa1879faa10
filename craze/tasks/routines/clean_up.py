"""Removing the worktrees of a routine's earlier runs, where that loses nothing.

The sessions stay, with their journals and results.
"""

from contextlib import suppress

import trio

from craze.client.dependencies import read_turns
from craze.errors import Failure
from craze.fleet.sessions import KnownSession, read_fleet
from craze.store.claims import claim_session
from craze.store.deferred import DeferredStore
from craze.store.routines import Routine
from craze.system.ids import host_id
from craze.tasks.routines.changes import record_id
from craze.workspace.checkpoints.removal import prune_checkpoints
from craze.workspace.cleanup import purge_workspace
from craze.workspace.worktrees.record import worktree_of


async def remove_spare_worktrees(routine: Routine) -> None:
    """Remove each worktree whose run has ended with no changes, or with changes that are merged."""
    removed = []
    for session_id in await trio.to_thread.run_sync(_finished_runs, routine):
        # The claim fails while it has a host, and the purge if it has work.
        with suppress(Failure), claim_session(session_id, host_id()):
            removed += await purge_workspace(session_id)
    if removed:
        await prune_checkpoints()


def _finished_runs(routine: Routine) -> list[str]:
    """The latest run is left out, so that a person can answer it. So is any that is waited for."""
    kept = {*[run.session_id for run in routine.runs if run.session_id][-1:]}
    for record in DeferredStore().listing().records:
        kept |= {record.session_id, *record.when.after}
    sessions = read_fleet().sessions.values()
    return [each.id for each in sessions if each.id not in kept and _is_finished(each, routine)]


def _is_finished(session: KnownSession, routine: Routine) -> bool:
    """Whether it is a run of the routine that nobody has starred, or given a second prompt."""
    if record_id(routine.name) not in session.metadata.labels or session.metadata.starred:
        return False
    if worktree_of(session.id) is None or not session.title.startswith(f"{routine.name}-"):
        return False
    turns = read_turns(session.id, has_host=False)
    return not turns.has_more and turns.last is not None and turns.last.number == 1
