"""A checkout's git status: its branch, its uncommitted files and its own commits."""

from pathlib import Path

from craze.errors import Failure
from craze.workspace.git import NO_FETCH, Git
from craze.workspace.repository import find_repository
from craze.workspace.worktrees.filters import with_users_filters
from craze.workspace.worktrees.record import checkout_of, worktree_around, worktree_of
from protocol.frozen import frozen


@frozen
class GitStatus:
    branch: str
    """Empty while HEAD is detached."""
    dirty: int
    """How many paths are changed, staged or untracked."""
    ahead: int
    """How many of its commits its worktree's target lacks, or else the branch's upstream."""


async def git_status(workspace: str, session_id: str = "") -> GitStatus | None:
    """The workspace's status, or None outside a repository or if git fails. It writes nothing."""
    if (repository := find_repository(workspace)) is None:
        return None
    try:
        status = await read_status(repository.root)
        if (worktree := worktree_of(session_id)) is None:
            return status
        git = Git(repository.root, NO_FETCH)
        others = (worktree.base, f"refs/heads/{worktree.target}")  # A sync brings the target's in.
        ahead = await git.line("rev-list", "--count", "--ignore-missing", "HEAD", "--not", *others)
        return GitStatus(status.branch, status.dirty, int(ahead))
    except Failure:
        return None


async def read_status(root: Path) -> GitStatus:
    """Run `git status`, or raise `GitFailed`.

    It does not enter submodules, since an agent can write their settings.
    """
    git = await _git_for_status(root)
    lines = await git.paths(
        "status",
        "--porcelain=v2",
        "-z",
        "--branch",
        "--no-renames",
        "--untracked-files=normal",
        "--ignore-submodules=dirty",
    )
    headers = dict(line.split(b" ", 2)[1:] for line in lines if line.startswith(b"# "))
    branch = headers[b"branch.head"].decode("utf-8", "replace")
    return GitStatus(
        branch="" if branch == "(detached)" else branch,
        dirty=len(lines) - len(headers),
        ahead=int(headers.get(b"branch.ab", b"0").split()[0]),
    )


async def _git_for_status(root: Path) -> Git:
    """A git that runs a worktree's filters, without which it can take a file for changed."""
    worktree = worktree_around(root)
    if worktree and worktree.path == str(root) and (checkout := checkout_of(worktree)):
        git = await with_users_filters(worktree, checkout)
        return git.with_variables(**NO_FETCH)
    return await Git.untrusted(root)
