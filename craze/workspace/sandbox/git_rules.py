"""A repository's part of a policy: an agent may commit, and may not change what git runs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from craze.system.files import read_text
from craze.workspace.repository import Repository, find_repository, pointed_to, real
from craze.workspace.sandbox.policy import Rule
from protocol.text import MIB

_SETTINGS = ("hooks", "config", "config.worktree", "commondir", "gitdir")
_WHY = "git runs what its hooks and settings name"


def git_rules(workspace: Path) -> Iterator[Rule]:
    if (repository := find_repository(workspace)) is None:
        return
    if not repository.root.is_relative_to(workspace):
        yield Rule(repository.root, "read", "the rest of the checkout")
    if not _is_genuine(repository):
        return
    common, own = repository.common_dir, repository.git_dir
    if (repository.root / ".git").is_file():
        yield Rule(repository.root / ".git", "read", "it says where the git data is")
    yield Rule(common / "worktrees", "read", "the git data of other worktrees")
    if own != common and (common / "modules").is_dir():
        yield Rule(common / "modules", "read", "the submodules of another checkout")
    # A rule for each folder on the way, because a folder with a rule cannot be renamed.
    for folder in dict.fromkeys((common, own, *_down_to_git_dirs(own / "modules"))):
        yield Rule(folder, "write", "the workspace's git data")
        for setting in (folder / name for name in _SETTINGS):
            if setting.exists() or (setting.name == "hooks" and (folder / "HEAD").exists()):
                yield Rule(real(setting), "read", _WHY)
    yield from _missing_settings(repository)


def _missing_settings(repository: Repository) -> Iterator[Rule]:
    """Files that git would take its settings from, if the agent were to make them."""
    common, config = repository.common_dir, ""
    with suppress(OSError):
        config = read_text(common / "config", MIB).lower()
    if not re.search(r"^\s*worktree\s*=", config, re.MULTILINE):  # The stub would turn that off.
        yield Rule(real(common / "commondir"), "read", _WHY, stub=b"./\n")
    if "worktreeconfig" in config:
        for folder in (common, repository.git_dir):
            yield Rule(real(folder / "config.worktree"), "read", _WHY, stub=b"")


def _is_genuine(repository: Repository) -> bool:
    """An earlier run's agent could have left a pointer to any folder, to have it made writable."""
    root, git_dir = repository.root, repository.git_dir
    if repository.common_dir != git_dir:
        is_listed = git_dir.parent == repository.common_dir / "worktrees"
        return is_listed and pointed_to(git_dir / "gitdir") == root / ".git"
    holders = (parent / ".git" / "modules" for parent in root.parents)
    return git_dir == root / ".git" or any(map(git_dir.is_relative_to, holders))


def _down_to_git_dirs(folder: Path) -> Iterator[Path]:
    if folder.is_dir() and not folder.is_symlink():
        yield folder
        inner = [folder / "modules"] if (folder / "HEAD").is_file() else folder.iterdir()
        for each in inner:
            yield from _down_to_git_dirs(each)
