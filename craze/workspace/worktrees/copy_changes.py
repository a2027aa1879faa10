"""Copying files that no commit has into a fresh worktree: uncommitted ones, and ignored ones."""

import os
import shutil
import tempfile
from pathlib import Path

import trio

from craze.store.paths import display_path
from craze.system.files import os_errors_as, read_text
from craze.workspace.git import Git, GitFailed, join_paths, split_paths
from craze.workspace.repository import Repository, real_path

_INCLUDE = ".worktreeinclude"


async def copy_uncommitted(source: Repository, target: Path) -> None:
    """Give `target` the source's changed, deleted and untracked files. Ignored ones are skipped."""
    git = await Git.untrusted(source.root)
    changed = await git.paths("diff-index", "-z", "--name-only", "--ignore-submodules", "HEAD")
    untracked = await git.paths("ls-files", "-z", "--others", "--exclude-standard")
    names = sorted({os.fsdecode(name).rstrip("/") for name in (*changed, *untracked)})
    await trio.to_thread.run_sync(_copy, source.root, target, names)


async def copy_included(source: Repository, target: Path) -> bool:
    """Copy the ignored files that `.worktreeinclude` matches, and say whether there were any.

    A file must be ignored in the worktree too, or it would be committed. None is overwritten.
    """
    if not (source.root / _INCLUDE).is_file():
        return False
    git = await Git.untrusted(source.root)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as patterns:
        print(_read_patterns(source.root / _INCLUDE), file=patterns, flush=True)
        found = await git.paths(
            "ls-files", "-z", "--others", f"--exclude-from={patterns.name}", "-i"
        )
    names = [os.fsdecode(path).rstrip("/") for path in await _ignored(git, found)]
    new = [name for name in names if _is_free(target / name)]
    _copy(source.root, target, [name for name in new if _ignores_its_folder(source.root / name)])
    names = [os.fsdecode(path) for path in await _ignored(Git(target), [*map(os.fsencode, new)])]
    await trio.to_thread.run_sync(_copy, source.root, target, names)
    for name in names:
        _keep_destination(source.root / name, target / name, source.root)
    return bool(names)


def _read_patterns(path: Path) -> str:
    with os_errors_as(f"cannot read {display_path(path)}"):
        return read_text(path)


def _ignores_its_folder(path: Path) -> bool:
    """A virtualenv has such a file. Until that is copied, the worktree ignores none of the rest."""
    if path.name != ".gitignore" or path.is_symlink() or not path.is_file():
        return False
    return path.read_bytes().rstrip(b"\r\n").splitlines()[-1:] == [b"*"]


async def _ignored(git: Git, paths: list[bytes]) -> list[bytes]:
    # `./` keeps a name that starts with a colon from being read as a pattern.
    asked = join_paths(b"./" + path for path in paths)
    status, printed, _ = await git.attempt(
        "check-ignore", "-z", "--no-index", "--stdin", stdin=asked
    )
    if status > 1:
        raise GitFailed(f"git cannot tell which files are ignored in {display_path(git.directory)}")
    return [path.removeprefix(b"./") for path in split_paths(printed)]


def _keep_destination(origin: Path, copy: Path, root: Path) -> None:
    """A relative link that leads out of the checkout would lead elsewhere from the worktree."""
    if copy.is_symlink():
        destination = Path(os.path.normpath(origin.parent / origin.readlink()))
        if not destination.is_relative_to(root):
            copy.unlink()
            copy.symlink_to(destination)


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) and real_path(path.parent) == path.parent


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
