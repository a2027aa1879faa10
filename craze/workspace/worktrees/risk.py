"""What would be lost with a worktree and its branch."""

import os
from pathlib import Path

import trio

from craze.store.paths import display_path
from craze.workspace.git import Git, GitFailed
from craze.workspace.repository import find_repository, real
from craze.workspace.sandbox.private_git import unsynced_work
from craze.workspace.wording import counted
from craze.workspace.worktrees.record import BRANCH_PREFIX, Worktree
from craze.workspace.worktrees.status import read_status


async def work_at_risk(worktree: Worktree) -> str:
    """What exists only in the worktree or on its branch, in words, or nothing."""
    path, tips = Path(worktree.path), []
    try:
        if await trio.Path(path).exists():
            if risk := await _files_at_risk(real(path)):
                return risk
            tips.append(await Git(path).commit_of("HEAD"))
        elif not await trio.Path(worktree.git_dir).exists():
            return ""
        unmerged = await _unmerged_commits(worktree, tips)
    except GitFailed as failure:
        return f"a state that cannot be read ({failure})"
    return counted(len(unmerged), "unmerged commit") if unmerged else ""


async def _files_at_risk(root: Path) -> str:
    if (checkout := find_repository(root)) is None or checkout.root != root:
        return "files that git no longer knows"
    if dirty := (await read_status(root)).dirty:
        return counted(dirty, "uncommitted change")
    if private := unsynced_work(checkout.git_dir):
        return private
    entries = await Git(root).paths("ls-files", "-z", "-v", "--stage")
    return await trio.to_thread.run_sync(_beyond_a_status, root, entries)


def _beyond_a_status(root: Path, entries: list[bytes]) -> str:
    for entry in entries:
        summary, _, name = os.fsdecode(entry).partition("\t")
        tag, mode, *_ = summary.split()
        if mode == "160000" and os.path.lexists(root / name / ".git"):
            return "submodules, which may hold work of their own"
        if tag != "H" and os.path.lexists(root / name):
            return "files that git was told not to watch (assume-unchanged or skip-worktree)"
    for folder, _, _ in os.walk(root):  # Agents make worktrees and clones in ignored folders.
        inner = find_repository(folder) if os.path.lexists(f"{folder}/.git") else None
        if inner and inner.root != root:
            return f"another checkout in it, {display_path(inner.root)}"
    return ""


async def _unmerged_commits(worktree: Worktree, tips: list[str]) -> set[bytes]:
    """Being pushed, or being on another session's branch, does not make a commit merged.

    The commits up to the base are somebody else's, for as long as anything else leads to them.
    """
    git = Git(Path(worktree.git_dir))
    if not (tips := [*filter(None, [*tips, await git.commit_of(f"refs/heads/{worktree.branch}")])]):
        return set()
    base, head = await git.commit_of(worktree.base), await git.commit_of("HEAD")
    merged = (
        *filter(None, [base]),
        *(f"--exclude={BRANCH_PREFIX}*", "--branches"),
        *(f"--exclude=*/{BRANCH_PREFIX}*", "--remotes"),
    )
    kept = (*filter(None, [head]), f"--exclude={worktree.branch}", "--branches", "--remotes")
    own = await git.run("rev-list", *tips, "--not", *merged)
    inherited = await git.run("rev-list", *tips, "--not", *kept, "--tags")
    return {*own.split(), *inherited.split()}
