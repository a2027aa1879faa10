"""Where a session's workspace comes from: for a worktree, the user's own checkout."""

import os
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.workspace.worktrees.filters import users_checkout
from craze.workspace.worktrees.record import Worktree, worktree_around, worktree_of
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
    checkout = Path(worktree.source)
    if not (worktree.source and os.path.isdir(checkout)):  # noqa: PTH112 - it never raises
        checkout = users_checkout(Path(worktree.git_dir))
    directory = checkout / Path(workspace).relative_to(worktree.path)
    return WorktreeOrigin(str(directory), worktree.branch)


def _around(workspace: Path, session_id: str) -> Worktree | None:
    with suppress(Failure):
        if (own := worktree_of(session_id)) and workspace.is_relative_to(own.path):
            return own
    return worktree_around(workspace)
