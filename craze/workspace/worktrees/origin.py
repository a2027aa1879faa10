"""Where a session's workspace comes from: for a worktree, the user's own checkout."""

from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.workspace.worktrees.record import Worktree, source_checkout, worktree_around, worktree_of
from protocol.frozen import frozen


@frozen
class WorktreeOrigin:
    directory: str
    """The workspace's counterpart in the user's checkout."""
    branch: str


def origin_of(workspace: str, session_id: str = "") -> WorktreeOrigin | None:
    """The origin of a workspace in one of craze's worktrees, or None for any other workspace.

    It comes from the worktree's record, since an agent can rewrite the worktree's `.git`. With the
    id of the session that owns the worktree, only one record is read.
    """
    if "/worktrees/" not in workspace or not (worktree := _around(Path(workspace), session_id)):
        return None
    directory = source_checkout(worktree) / Path(workspace).relative_to(worktree.path)
    return WorktreeOrigin(str(directory), worktree.branch)


def _around(workspace: Path, session_id: str) -> Worktree | None:
    with suppress(Failure):
        if (own := worktree_of(session_id)) and workspace.is_relative_to(own.path):
            return own
    return worktree_around(workspace)
