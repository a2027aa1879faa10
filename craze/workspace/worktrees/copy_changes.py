"""Copying a checkout's uncommitted files into a fresh worktree of the same commit."""

import os
import shutil
from pathlib import Path

import trio

from craze.workspace.git import Git
from craze.workspace.repository import Repository, real_path


async def copy_uncommitted(source: Repository, target: Path) -> None:
    """Give `target` the source's changed, deleted and untracked files. Ignored ones are skipped."""
    git = await Git.untrusted(source.root)
    changed = await git.paths("diff-index", "-z", "--name-only", "--ignore-submodules", "HEAD")
    untracked = await git.paths("ls-files", "-z", "--others", "--exclude-standard")
    names = sorted({os.fsdecode(name).rstrip("/") for name in (*changed, *untracked)})
    await trio.to_thread.run_sync(_copy, source.root, target, names)


def _copy(source: Path, target: Path, names: list[str]) -> None:
    for name in filter(lambda name: _is_there(target / name), names):
        if _is_folder(target / name):
            shutil.rmtree(target / name)
        else:
            (target / name).unlink()
    for name in filter(lambda name: _is_there(source / name), names):
        origin, copy = source / name, target / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if origin.is_symlink() or origin.is_file():
            shutil.copy2(origin, copy, follow_symlinks=False)
        elif (origin / ".git").exists():
            shutil.copytree(origin, copy, symlinks=True)


def _is_there(path: Path) -> bool:
    """Whether `path` exists with no link on the way to it. A link could lead to any other file."""
    return os.path.lexists(path) and real_path(path.parent) == path.parent


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
