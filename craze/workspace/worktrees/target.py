"""A worktree's target: the branch that its work is compared with, and lands on."""

from pathlib import Path

from craze.errors import Failure
from craze.system.terminal_text import row_text
from craze.workspace.git import Git
from craze.workspace.repository import Repository, branch_at
from craze.workspace.worktrees.record import Worktree, worktree_around
from protocol.frozen import frozen


@frozen
class TargetBranch:
    name: str
    commit: str

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.name}"


async def starting_branch(source: Repository, base: str, *, is_fork: bool) -> str:
    """The target to record for a new worktree. Empty if it starts from no branch.

    A fork takes over its session's work, so it takes over that session's target too.
    """
    if is_fork and (forked := worktree_around(source.root)):
        return forked.target
    naming = ("rev-parse", "--symbolic-full-name", "--verify", "--quiet", "--end-of-options")
    _, printed, _ = await Git(source.root).attempt(*naming, base or "HEAD")
    match printed.decode(errors="replace").strip().split("/"):
        case ["refs", "heads", *name] | ["refs", "remotes", _, *name]:
            return "/".join(name)
        case _:
            return ""


async def target_of(worktree: Worktree, into: str = "") -> TargetBranch:
    """The local branch `into`, or else the one that the worktree started from. Raises `Failure`.

    If that was not recorded or is gone, the target is the branch of the repository's own checkout.
    """
    git_dir = Path(worktree.git_dir)
    names = [into] if into else [worktree.target, branch_at(git_dir)]
    for name in names:
        if name == worktree.branch and into:
            raise Failure(f"{name} is the session's own branch")
        if name and name != worktree.branch and (commit := await _tip(Git(git_dir), name)):
            return TargetBranch(name, commit)
    if into:
        raise Failure(f"there is no branch {row_text(into, 80)}")
    raise Failure(f"{worktree.branch} has no target: the repository has no branch checked out")


async def _tip(git: Git, name: str) -> str:
    """Unlike `rev-parse`, this takes no `main~1` for the name of a branch."""
    status, printed, _ = await git.attempt("show-ref", "--verify", "--hash", f"refs/heads/{name}")
    return "" if status else printed.decode().strip()
