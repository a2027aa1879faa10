"""Reconnecting worktrees to their repository after its folder was renamed."""

import os
from dataclasses import replace
from pathlib import Path

import trio

from craze.system.files import replace_file
from craze.workspace.repository import Repository, real_path
from craze.workspace.sandbox.private_git import follow_repository
from craze.workspace.worktrees.record import (
    Worktree,
    admin_dir,
    all_worktrees,
    save_record,
    take_worktrees_lock,
)
from craze.workspace.worktrees.submodules import relink_submodules


def has_moved_to(worktree: Worktree, repository: Repository) -> bool:
    """Whether the worktree's repository was moved, and is now `repository`.

    A copy of the repository lists the worktree too, so the original must be gone.
    """
    old = real_path(worktree.git_dir)
    is_gone = old == repository.common_dir or not admin_dir(old, worktree)
    is_listed = admin_dir(repository.common_dir, worktree) is not None
    return worktree.git_dir != str(repository.common_dir) and is_gone and is_listed


async def repair_worktrees(repository: Repository) -> None:
    """Reconnect every session's worktree that belongs to `repository`. It can be repeated.

    Raises `OSError` or `Failure`.
    """
    with await take_worktrees_lock():
        for worktree in all_worktrees():
            if has_moved_to(worktree, repository):
                await _repair(worktree, repository.common_dir)


async def _repair(worktree: Worktree, common_dir: Path) -> None:
    if (admin := admin_dir(common_dir, worktree)) and await trio.Path(worktree.path).is_dir():
        replace_file(Path(worktree.path, ".git"), os.fsencode(f"gitdir: {admin}\n"), mode=0o644)
        follow_repository(admin, common_dir)
        await relink_submodules(Repository(Path(worktree.path), admin, common_dir))
    save_record(replace(worktree, git_dir=str(common_dir)))
