"""Removing a session's worktree and branch, unless that would lose work."""

import os
import stat
from contextlib import suppress
from pathlib import Path

import trio

from craze.errors import Failure
from craze.store.paths import display_path
from craze.store.registry import live_hosts
from craze.system.directories import remove_tree
from craze.system.files import os_errors_as
from craze.system.ids import short_id
from craze.workspace.git import Git
from craze.workspace.repository import real_path
from craze.workspace.worktrees.ignored_files import ignored_work, keep_ignored_work
from craze.workspace.worktrees.record import Worktree, drop_record, record_path, take_worktrees_lock
from craze.workspace.worktrees.setup import tear_down
from craze.workspace.worktrees.unsaved_work import work_at_risk


class WorkAtRisk(Failure):
    """Removing the worktree would lose work, so it takes `force`."""


async def refuse_removal(worktree: Worktree, *, force: bool, leaving: str = "") -> None:
    """Raise `WorkAtRisk` or another `Failure` if the worktree must not be removed.

    `leaving` names a session that the caller will stop first, so it may still be running there.
    """
    shown = display_path(worktree.path)
    if occupant := _session_inside(worktree, leaving):
        raise Failure(f"session {short_id(occupant)} is running in the worktree {shown}")
    if not force and (risk := await work_at_risk(worktree)):
        raise WorkAtRisk(f"the worktree {shown} has {risk}")


async def remove_worktree(worktree: Worktree, *, force: bool = False) -> str:
    """Remove the worktree and its branch, and say what became of its ignored files, if anything.

    Raises `WorkAtRisk` or another `Failure`.
    """
    await refuse_removal(worktree, force=force)
    with os_errors_as(f"cannot remove {display_path(worktree.path)}"):
        is_keeping = not force and await trio.Path(worktree.path).exists()
        remark = await keep_ignored_work(worktree) if is_keeping else ""
        await discard(worktree, needs_teardown=not force)
    return remark


async def remove_if_untouched(worktree: Worktree, since: float) -> None:
    """Remove a worktree, with whatever its setup left, if nobody wrote or committed after `since`.

    If somebody did, it is removed only if that loses no work.
    """
    git = Git(path := Path(worktree.path))
    files = await git.paths("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    tips = {await git.commit_of("HEAD"), await git.commit_of(f"refs/heads/{worktree.branch}")}
    is_untouched = tips == {worktree.base} and _are_older(path, files, since)
    is_untouched = is_untouched and not await ignored_work(path, since)
    await remove_worktree(worktree, force=is_untouched)


async def discard(worktree: Worktree, *, needs_teardown: bool = False) -> None:
    """Remove the worktree, its branch and its record, with no check for unsaved work.

    A branch that is checked out elsewhere stays. With `needs_teardown`, everything stays if the
    teardown command fails, since it may take the worktree's files to clean up after it.

    Once its folder and branch are gone, a new worktree may take its name, which drops its record.
    So each step looks for the record under the lock.
    """
    path, record = Path(worktree.path), trio.Path(record_path(worktree.session_id))
    with await take_worktrees_lock():
        has_files = await record.exists() and await trio.Path(path).exists()
    if has_files:
        try:
            await tear_down(worktree)
        except Failure as failure:
            if needs_teardown:
                raise Failure(f"{failure}; --force removes the worktree anyway") from None
        if await trio.Path(path).exists():
            await trio.to_thread.run_sync(remove_tree, path)
    with await take_worktrees_lock():
        if not await record.exists():
            return
        if await trio.Path(worktree.git_dir).exists():
            git = Git(Path(worktree.git_dir))
            # Not `worktree prune`, which would also forget the user's worktrees on absent disks.
            await git.attempt("worktree", "remove", "--force", "--force", worktree.path)
            await git.attempt("branch", "--delete", "--force", worktree.branch)
            deleting = ("for-each-ref", "--format=delete %(refname)", worktree.backups)
            await git.attempt("update-ref", "--stdin", stdin=(await git.attempt(*deleting))[1])
        drop_record(worktree)
        with suppress(OSError):
            os.rmdir(path.parent)  # noqa: PTH106


def _are_older(root: Path, files: list[bytes], moment: float) -> bool:
    for name in files:
        with suppress(FileNotFoundError):
            status = (root / os.fsdecode(name)).lstat()
            if status.st_ctime > moment or stat.S_ISDIR(status.st_mode):
                return False
    return True


def _session_inside(worktree: Worktree, leaving: str) -> str:
    for host in live_hosts():
        if leaving and host.craze_session_id == leaving:
            continue
        if host.workspace and real_path(host.workspace).is_relative_to(worktree.path):
            return host.craze_session_id or host.host_id
    return ""
