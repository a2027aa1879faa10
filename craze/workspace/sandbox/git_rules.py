"""The rules of a policy for git: the user's identity, and a repository that is read-only.

The agent can commit only in one of craze's worktrees, and only to that worktree's branch.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from craze.system.files import read_bytes
from craze.workspace.repository import Repository, find_repository, pointed_to, real_path
from craze.workspace.sandbox.policy import Grant, Rule, Seed
from craze.workspace.sandbox.private_git import PrivateGit
from craze.workspace.worktrees.record import BRANCH_PREFIX, worktrees_dir
from protocol.frozen import frozen
from protocol.text import MIB

_PASSED_ON = re.compile(
    r"(user|author|committer)\.(name|email)|core\.(autocrlf|eol)|init\.defaultbranch"
    r"|filter\.lfs\..*|safe\.directory"
)
"""The git settings that the sandbox gets. Others can hold tokens, or name hidden signing keys."""
_WHY = "git runs what its hooks and settings name"


@frozen
class _Setting:
    scope: str
    file: str
    key: str
    value: str


def git_grants(workspace: Path, home: Path, platform: str) -> Iterator[Grant]:
    settings = _read_settings(workspace)
    yield from _identity([each for each in settings if each.scope == "global"], home)
    if (repository := find_repository(workspace)) is None or home.is_relative_to(repository.root):
        return  # A repository of dotfiles would let in the whole home.
    if not repository.root.is_relative_to(workspace):
        yield Rule(repository.root, "read", "the rest of the checkout")
    if (repository.root / ".git").is_file():
        yield Rule(repository.root / ".git", "read", "it says where the git data is")
    if not _is_genuine(repository):
        return
    yield Rule(repository.common_dir, "read", "only a worktree of craze's can be committed in")
    hooks = (each.value for each in settings if each.key == "core.hookspath")
    for name in {*hooks, *(each.file for each in settings if each.scope == "local")}:
        path = real_path(repository.root / os.path.expanduser(name))  # noqa: PTH111 - it never raises
        if (
            path.exists()
            and workspace in path.parents
            and repository.common_dir not in path.parents
        ):
            yield Rule(path, "read", _WHY)
    if branch := _own_branch(repository):
        is_linux = platform == "linux"
        yield from PrivateGit(repository, branch).rules() if is_linux else _own_files(repository)


def repository_paths(workspace: Path) -> tuple[Path, ...]:
    repository = find_repository(workspace)
    return (repository.root, repository.common_dir) if repository else ()


def private_git_of(workspace: Path) -> PrivateGit | None:
    repository = find_repository(workspace)
    if repository and _is_genuine(repository) and (branch := _own_branch(repository)):
        return PrivateGit(repository, branch)
    return None


def _own_branch(repository: Repository) -> str:
    """The ref that craze made for this worktree, if that is checked out, or else `""`."""
    branch = f"refs/heads/{BRANCH_PREFIX}{repository.root.name}"
    is_ours = repository.root.parent.parent == real_path(worktrees_dir())
    with suppress(OSError):
        head = os.fsdecode(read_bytes(repository.git_dir / "HEAD", MIB)).strip()
        if is_ours and repository.git_dir != repository.common_dir and head == f"ref: {branch}":
            return branch
    return ""


def _own_files(repository: Repository) -> Iterator[Rule]:
    """Rules that let the agent commit to its branch on macOS.

    Seatbelt cannot mount a private repository as bubblewrap does, but it can allow single file
    names.
    """
    common, branch = repository.common_dir, _own_branch(repository)
    for name in (branch, f"{branch}.lock", f"logs/{branch}", "packed-refs.lock"):
        yield Rule(common / name, "write", "the session's branch")
    yield Rule(common / "objects", "add", "the session's commits")
    yield Rule(common / "objects/info", "read", _WHY)
    yield Rule(repository.git_dir, "write", "the worktree's own git data")
    for name in ("commondir", "gitdir", "config.worktree", "modules"):
        yield Rule(repository.git_dir / name, "read", _WHY)


def _identity(settings: list[_Setting], home: Path) -> Iterator[Seed]:
    """The `.gitconfig` and the global ignore file of the sandbox's home."""
    lines = ["[core]", "excludesFile = ~/.gitignore"]
    for setting in settings:
        if _PASSED_ON.fullmatch(setting.key):
            section, _, name = setting.key.rpartition(".")
            value = re.sub(r'["\\]', r"\\\g<0>", setting.value).replace("\n", " ")
            lines += [f"[{section}]", f'{name} = "{value}"']
    yield Seed(home / ".gitconfig", os.fsencode("\n".join(lines) + "\n"))
    default = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git/ignore")
    chosen = [each.value for each in settings if each.key == "core.excludesfile"]
    with suppress(OSError, RuntimeError):  # Without it, the agent would commit what it ignores.
        ignored = Path(chosen[-1]).expanduser() if chosen else default
        yield Seed(home / ".gitignore", read_bytes(ignored, MIB))


def _read_settings(workspace: Path) -> list[_Setting]:
    """Ask git for the settings in `workspace`, so that conditional includes are applied."""
    command = ["git", "-C", str(workspace), "config", "-z", "--show-scope", "--show-origin", "-l"]
    try:
        printed = subprocess.run(command, capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    fields = os.fsdecode(printed).split("\0")
    return [
        _Setting(scope, origin.removeprefix("file:"), key, value)
        for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=False)
        for key, _, value in [entry.partition("\n")]
    ]


def _is_genuine(repository: Repository) -> bool:
    """Whether the checkout really belongs to the git directory that it points at.

    An agent could leave a pointer to any repository, to have that let in on the next run.
    """
    root, git_dir = repository.root, repository.git_dir
    if repository.common_dir != git_dir:
        is_listed = git_dir.parent == repository.common_dir / "worktrees"
        return is_listed and pointed_to(git_dir / "gitdir") == root / ".git"
    holders = (parent / ".git" / "modules" for parent in root.parents)
    return git_dir == root / ".git" or any(map(git_dir.is_relative_to, holders))
