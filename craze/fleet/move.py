"""Moves a session's records after its project's folder was renamed or moved."""

import os
from dataclasses import replace

import trio

from craze.errors import Failure
from craze.fleet.deletion import stopped_and_claimed
from craze.fleet.host_calls import is_in_a_turn
from craze.fleet.sessions import KnownSession
from craze.store.callers import own_session_id, require_no_limit
from craze.store.index import change_session
from craze.store.paths import display_path, journal_dir
from craze.store.runs import forget_owners, journals_of
from craze.system.directories import make_directories
from craze.workspace.checkpoints.relocation import move_checkpoints
from craze.workspace.checkpoints.removal import prune_checkpoints
from craze.workspace.repository import find_repository, real_path
from craze.workspace.trust import move_trust
from craze.workspace.worktrees.record import worktree_of
from craze.workspace.worktrees.repair import has_moved_to, repair_worktrees


async def move_session(session: KnownSession, directory: str) -> None:
    """Point a session at `directory`. Raises `Failure` or `OSError`.

    A session in a worktree stays in it, and `directory` is the new place of its repository. If the
    session is there already, nothing changes. A move that was cut short can be repeated.
    """
    if session.is_deleted:
        raise Failure(f"session {session.short} is deleted: craze restore brings it back")
    moved_from = next((row.moved_from for row in session.rows if row.moved_from), "")
    if (workspace := _destination(session, directory, moved_from)) is None:
        if moved_from:
            _move_journals(session.id, moved_from, session.workspace)
        return
    require_no_limit("move a session")
    if not session.rows:
        raise Failure(f"session {session.short} is not in the index, so it cannot be moved")
    if session.id == own_session_id() or await is_in_a_turn(session):
        raise Failure(f"session {session.short} is in a turn: wait for it, or cancel it")
    with await stopped_and_claimed(session):
        if repository := find_repository(directory):
            await repair_worktrees(repository)
            move_trust(directory)
        await move_checkpoints(session.id, workspace)
        if workspace != session.workspace:
            await trio.to_thread.run_sync(_move_records, session, workspace, moved_from)
    await prune_checkpoints()


def _destination(session: KnownSession, directory: str, moved_from: str) -> str | None:
    """Return the session's workspace from now on, or None if nothing has moved."""
    old, repository = session.workspace, find_repository(directory)
    if (worktree := worktree_of(session.id)) and os.path.isdir(old):  # noqa: PTH112
        if repository and has_moved_to(worktree, repository):
            return old
        if real_path(directory) == real_path(old) or (
            repository and str(repository.common_dir) == worktree.git_dir
        ):
            return None
        raise Failure(
            f"session {session.short} works in the worktree {worktree.name}, "
            f"whose repository has not moved to {display_path(directory)}"
        )
    if directory == old:
        return None
    # After one move, another is allowed: the first may have named the wrong folder.
    if os.path.isdir(old) and real_path(old) != real_path(directory) and not moved_from:  # noqa: PTH112
        raise Failure(
            f"session {session.short} works in {display_path(old)}, which is still there; "
            "-C is for a folder that was renamed or moved"
        )
    return directory


def _move_records(session: KnownSession, workspace: str, earlier: str) -> None:
    """Update the index and move the journals.

    The row names both folders before any journal moves, so that a move that is cut short loses
    none.
    """
    if earlier:
        _move_journals(session.id, earlier, session.workspace)
    change_session(
        session.id, lambda row: replace(row, cwd=workspace, moved_from=session.workspace)
    )
    _move_journals(session.id, session.workspace, workspace)


def _move_journals(session_id: str, old: str, new: str) -> None:
    """Move a session's journals to the journal folder of its new workspace."""
    source, target = journal_dir(old), journal_dir(new)
    if source != target and (paths := journals_of(old, session_id)):
        make_directories(target)
        for path in paths:
            path.rename(target / path.name)
        forget_owners(source, {session_id})
