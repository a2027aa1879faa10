"""Finding the newest commit of its target that a worktree's files have taken in."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from craze.system.files import read_bytes
from craze.workspace.git import Git
from craze.workspace.sandbox.private_git import borrowed_commits
from craze.workspace.worktrees.target import TargetBranch
from protocol.text import KIB


def tips_of(git_dir: Path) -> list[str]:
    """The commits besides HEAD that a worktree's files come from. It blocks.

    They are those of an unfinished merge, and those that a sandboxed agent has merged or rebased
    onto in commits that are still private.
    """
    merging = ""
    with suppress(OSError):
        merging = read_bytes(git_dir / "MERGE_HEAD", KIB).decode(errors="replace")
    return [*re.findall(r"^[0-9a-f]{40,64}$", merging, re.M), *borrowed_commits(git_dir)]


async def merge_base(
    git: Git, target: TargetBranch, tips: Sequence[str], *, with_upstream: bool, head: str = "HEAD"
) -> str:
    """The merge base of `head` and `tips` with the target, or `""` if they share no history.

    A worktree that started from `origin/main`, or merged it, may be ahead of the local `main` by
    other people's commits. `with_upstream` counts those as the target's.
    """

    async def base_with(branch: str) -> str:
        status, printed, _ = await git.attempt("merge-base", branch, head, *tips)
        if status > 1 and tips:  # A sandbox can name a commit that the repository lacks.
            return await git.merge_base(branch, head)
        return printed.decode().strip()

    local = await base_with(target.commit)
    upstream = await base_with(f"{target.name}@{{upstream}}") if with_upstream else ""
    if upstream in ("", local):
        return local
    return upstream if await git.is_ancestor(local, upstream) else local
