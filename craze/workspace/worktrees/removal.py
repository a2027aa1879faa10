"""Removing a session's worktree and branch, unless that would lose work."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

import trio

from craze.errors import Failure
from craze.store.paths import display_path
from craze.store.registry import live_hosts
from craze.system.files import reason
from craze.system.ids import short_id
from craze.system.locks import Lock
from craze.workspace.git import Git, GitFailed
from craze.workspace.locking import take_lock
from craze.workspace.repository import find_repository, real
from craze.workspace.wording import counted
from craze.workspace.worktrees.record import BRANCH_PREFIX, Worktree, drop_record, worktrees_dir
from craze.workspace.worktrees.status import read_status


class WorkAtRisk(Failure):
    """Only `force` gets past this."""


async def remove_worktree(worktree: Worktree, *, force: bool = False) -> None:
    """Its ignored files go with it. Raises `WorkAtRisk`, or another `Failure`."""
    shown = display_path(worktree.path)
    if guest := _session_inside(worktree):
        raise Failure(f"session {short_id(guest)} is running in the worktree {shown}")
    if not force and (risk := await work_at_risk(worktree)):
        raise WorkAtRisk(f"the worktree {shown} has {risk}")
    try:
        await discard(worktree)
    except OSError as error:
        raise Failure(f"cannot remove {shown}: {reason(error)}") from None


async def remove_if_untouched(worktree: Worktree, since: float) -> None:
    """Whatever its setup left in it, as long as nobody has written or committed since."""
    git = Git(path := Path(worktree.path))
    files = await git.paths("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    tips = {await git.commit_of("HEAD"), await git.commit_of(f"refs/heads/{worktree.branch}")}
    is_untouched = tips == {worktree.base} and _are_older(path, files, since)
    await remove_worktree(worktree, force=is_untouched)


async def work_at_risk(worktree: Worktree) -> str:
    """What exists only in the worktree or on its branch, in words, or nothing."""
    path, tips = Path(worktree.path), []
    try:
        if await trio.Path(path).exists():
            if (checkout := find_repository(path)) is None or checkout.root != real(path):
                return "files that git no longer knows"
            if dirty := (await read_status(path)).dirty:
                return counted(dirty, "uncommitted change")
            if await _has_submodules(path):
                return "submodules, which may hold work of their own"
            tips.append(await Git(path).commit_of("HEAD"))
        elif not await trio.Path(worktree.git_dir).exists():
            return ""
        unmerged = await _count_unmerged(worktree, tips)
    except GitFailed as failure:
        return f"a state that cannot be read ({failure})"
    return counted(unmerged, "unmerged commit") if unmerged else ""


async def discard(worktree: Worktree) -> None:
    """Remove whatever there is of it, asking nothing. A branch in use elsewhere stays."""
    path = Path(worktree.path)
    if await trio.Path(path).exists():
        await trio.to_thread.run_sync(shutil.rmtree, path)
    with await take_worktrees_lock():
        if await trio.Path(worktree.git_dir).exists():
            git = Git(Path(worktree.git_dir))
            # Not `worktree prune`, which would also forget the user's worktrees on absent disks.
            await git.attempt("worktree", "remove", "--force", "--force", worktree.path)
            await _delete_branch(git, worktree.branch)
        drop_record(worktree)
        with suppress(OSError):
            os.rmdir(path.parent)  # noqa: PTH106


async def take_worktrees_lock() -> Lock:
    """git stumbles over a worktree that another git has half made."""
    return await take_lock(worktrees_dir() / "lock")


async def _delete_branch(git: Git, branch: str) -> None:
    """`branch -D` always replaces the config file, which running sandboxes then no longer guard."""
    _, checkouts, _ = await git.attempt("worktree", "list", "--porcelain")
    if f"branch refs/heads/{branch}".encode() not in checkouts.splitlines():
        await git.attempt("update-ref", "-d", f"refs/heads/{branch}")
        _, names, _ = await git.attempt("config", "--local", "--name-only", "--list")
        if f"\nbranch.{branch}.".encode() in names:
            await git.attempt("config", "--local", "--remove-section", f"branch.{branch}")


async def _count_unmerged(worktree: Worktree, tips: list[str]) -> int:
    """Being pushed, or being on another session's branch, does not make a commit merged."""
    git = Git(Path(worktree.git_dir))
    tips = [*filter(None, [*tips, await git.commit_of(f"refs/heads/{worktree.branch}")])]
    elsewhere = (
        *filter(None, [await git.commit_of(worktree.base)]),
        *(f"--exclude={BRANCH_PREFIX}*", "--branches"),
        *(f"--exclude=*/{BRANCH_PREFIX}*", "--remotes"),
    )
    return int(await git.line("rev-list", "--count", *tips, "--not", *elsewhere)) if tips else 0


async def _has_submodules(path: Path) -> bool:
    entries = await Git(path).paths("ls-files", "-z", "--stage")
    links = (entry.partition(b"\t")[2] for entry in entries if entry.startswith(b"160000"))
    return any((path / os.fsdecode(link) / ".git").exists() for link in links)


def _are_older(root: Path, files: list[bytes], moment: float) -> bool:
    for name in files:
        with suppress(FileNotFoundError):
            status = (root / os.fsdecode(name)).lstat()
            if status.st_ctime > moment or stat.S_ISDIR(status.st_mode):
                return False
    return True


def _session_inside(worktree: Worktree) -> str:
    for host in live_hosts():
        if host.workspace and real(host.workspace).is_relative_to(worktree.path):
            return host.craze_session_id or host.host_id
    return ""
