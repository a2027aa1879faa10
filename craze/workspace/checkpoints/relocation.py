"""Moving a session's checkpoints after its repository was moved or renamed.

A store is named after a repository's path, and all sessions that work there must share one.
"""

import os
from pathlib import Path

from craze.errors import Failure
from craze.store.index_selection import missing_directory_text, moved_session_command
from craze.store.paths import display_path
from craze.system.files import os_error_text
from craze.workspace.checkpoints.log import (
    LogHeader,
    read_checkpoint_log,
    saved_header,
    session_dir,
)
from craze.workspace.checkpoints.removal import leave_store
from craze.workspace.checkpoints.store import CheckpointStore
from craze.workspace.repository import find_repository, pointed_to, real_path


def require_checkout(session_id: str, root: Path) -> None:
    """Raise a `Failure` that says what to do, if the checkout's folder is gone."""
    if not os.path.isdir(root):  # noqa: PTH112 - `Path.is_dir` can raise
        raise Failure(missing_directory_text(display_path(root), session_id))


def lost_repository(session_id: str, root: Path) -> str:
    """A notice if `root` is a worktree whose repository is gone, or else `""`."""
    git_dir = pointed_to(root / ".git", "gitdir: ")
    if git_dir is None or os.path.isdir(git_dir):  # noqa: PTH112
        return ""
    return (
        f"git does not work in this worktree, since {display_path(git_dir)} is gone; "
        f"if its repository was moved: {moved_session_command(session_id)}"
    )


async def move_checkpoints(session_id: str, workspace: str) -> None:
    """Move a session's checkpoints to the store of `workspace`. It can be repeated.

    The caller holds the session's claim. Raises `Failure`.
    """
    if (old := saved_header(session_id)) is None:
        return
    if repository := find_repository(workspace):
        inside = str(real_path(workspace).relative_to(repository.root))
        new = LogHeader(root=str(repository.root), store=repository.key, inside=inside)
    elif old.inside == ".":  # The checkout has lost its `.git`, but can still be rewound.
        new = LogHeader(root=str(real_path(workspace)), store=old.store)
    else:
        return
    if new == old:
        return
    log = read_checkpoint_log(session_id)
    try:
        if new.store != old.store:
            await _copy(session_id, CheckpointStore(old.store), CheckpointStore(new.store))
            (session_dir(session_id) / "index").unlink(missing_ok=True)
        log.append(new)
        if new.store != old.store:
            await leave_store(CheckpointStore(old.store), session_id)
    except OSError as error:
        raise Failure(f"cannot move the checkpoints: {os_error_text(error)}") from None


async def _copy(session_id: str, old: CheckpointStore, new: CheckpointStore) -> None:
    with await old.lock_shared(), await new.lock_shared():
        names = (path.name for path in old.references(session_id).glob("[!.]*"))
        if kept := sorted(names):
            asked = "".join(f"{each}\n" for each in kept).encode()
            (packs := new.path / "objects" / "pack").mkdir(exist_ok=True)
            await old.git().run("pack-objects", "--revs", "-q", str(packs / "pack"), stdin=asked)
            new.keep(session_id, *kept)
