"""A worktree's target: the branch that its work is compared with, and lands on."""

from pathlib import Path

from craze.errors import Failure
from craze.system.terminal_text import row_text
from craze.workspace.git import Git
from craze.workspace.repository import Repository
from craze.workspace.worktrees.record import USERS_BRANCHES, Worktree, worktree_around
from protocol.frozen import frozen


@frozen
class TargetBranch:
    name: str
    commit: str
    is_local: bool = True
    """False if only a remote has the branch, so that nothing can land on it."""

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
    git, name = Git(Path(worktree.git_dir)), into or worktree.target
    if name == worktree.branch:
        raise Failure(f"{name} is the session's own branch")
    if name and (commit := await _tip(git, name)):
        return TargetBranch(name, commit)
    if name and name == worktree.target and (commit := await _remote_tip(git, name)):
        return TargetBranch(name, commit, is_local=False)
    if into:
        raise Failure(f"there is no branch {row_text(into, 80)}")
    return await _checked_out_branch(git, worktree)


async def _checked_out_branch(git: Git, worktree: Worktree) -> TargetBranch:
    """Take the branch that is checked out for the target.

    This is a guess, so it must not take one of the user's branches into another.
    """
    name = (await git.head_ref()).removeprefix("refs/heads/")
    if name in ("", worktree.branch) or not (commit := await _tip(git, name)):
        raise Failure(f"{worktree.branch} has no target: the repository has no branch checked out")
    lacking = ("rev-list", "--count", "--ignore-missing", worktree.base, "--not", commit)
    if await git.line(*lacking) != await git.line(*lacking, *USERS_BRANCHES):
        raise Failure(
            f"{worktree.branch} has no target: it started from another branch than {name}; "
            "check that one out, or land with --into"
        )
    return TargetBranch(name, commit)


async def _remote_tip(git: Git, name: str) -> str:
    """The commit of the branch on `origin`, or else on any remote."""
    for remote in ("origin", "*"):
        asking = ("for-each-ref", "--count=1", "--format=%(objectname)")
        if commit := await git.line(*asking, f"refs/remotes/{remote}/{name}"):
            return commit
    return ""


async def _tip(git: Git, name: str) -> str:
    """The branch's commit, or `""`. Unlike `rev-parse`, this takes no `main~1` for a branch."""
    return await git.line_or_empty("show-ref", "--verify", "--hash", f"refs/heads/{name}")
