"""Finding the work that would be lost if a worktree and its branch were removed."""

import os
import re
from contextlib import suppress
from pathlib import Path

import trio

from craze.errors import Failure
from craze.store.landings import landing_of
from craze.store.paths import display_path
from craze.system.files import read_text
from craze.system.terminal_text import row_text
from craze.system.units import counted
from craze.workspace.git import Git
from craze.workspace.repository import Repository, find_repository, real_path
from craze.workspace.sandbox.private_git import unsynced_work
from craze.workspace.worktrees.ignored_files import ignored_work, set_up_at
from craze.workspace.worktrees.merged import commit_has_reached_target, has_reached_target
from craze.workspace.worktrees.record import USERS_BRANCHES, Worktree, admin_dir
from craze.workspace.worktrees.status import read_status
from craze.workspace.worktrees.submodules import cloned_submodules, has_own_work
from protocol.times import parse_time

_COMMIT = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_LEFT_DETACHED = re.compile(
    rf"^(?:{_COMMIT} ){{2}}[^\t]*\tcheckout: moving from ({_COMMIT}) to ", re.M
)


async def work_at_risk(worktree: Worktree) -> str:
    """Describe the work that exists only in the worktree or on its branch, or return `""`."""
    path, tips = Path(worktree.path), []
    try:
        if is_there := await trio.Path(path).exists():
            if risk := await _files_at_risk(real_path(path)):
                return risk
            tips.append(await Git(path).commit_of("HEAD"))
        elif not await trio.Path(worktree.git_dir).exists():
            return ""
        if unmerged := await _unmerged_commits(worktree, tips):
            return counted(len(unmerged), "unmerged commit")
        if detached := await _detached_commits(worktree):
            return f"{counted(len(detached), 'commit')} on no branch ({detached[0][:10].decode()})"
        if is_there and (ignored := await _ignored_at_risk(worktree)):
            return f"work in ignored files, such as {row_text(ignored)}"
    except Failure as failure:
        return f"a state that cannot be read ({failure})"
    return ""


async def _ignored_at_risk(worktree: Worktree) -> str:
    """The name of an ignored file that keeps the worktree from being removed, or `""`.

    Once its work has landed, `keep_ignored_work` saves such files, and only later ones count.
    """
    root = real_path(worktree.path)
    if not (found := await ignored_work(root, set_up_at(worktree))):
        return ""
    if landing := landing_of(worktree.session_id):
        return await ignored_work(root, parse_time(landing.at), landed=worktree)
    return "" if await has_reached_target(worktree) else found


async def _detached_commits(worktree: Worktree) -> list[bytes]:
    """The commits made on a detached HEAD, which only the worktree's own reflog leads to."""
    if (admin := admin_dir(Path(worktree.git_dir), worktree)) is None:
        return []
    git, head = Git(Path(worktree.git_dir)), _text_of(admin / "HEAD").strip()
    named = {
        *_LEFT_DETACHED.findall(_text_of(admin / "logs/HEAD")),
        *re.findall(rf"^{_COMMIT}$", head),
    }
    tips = [tip for each in sorted(named) if (tip := await git.commit_of(each))]
    kept = ("--branches", "--remotes", "--tags", *filter(None, [await git.commit_of("HEAD")]))
    return (await git.run("rev-list", *tips, "--not", *kept)).split() if tips else []


def _text_of(path: Path) -> str:
    with suppress(OSError):
        return read_text(path)
    return ""


async def _files_at_risk(root: Path) -> str:
    if (checkout := find_repository(root)) is None or checkout.root != root:
        return "files that git no longer knows"
    if dirty := (await read_status(root)).dirty:
        return counted(dirty, "uncommitted change")
    if private := unsynced_work(checkout.git_dir):
        return private
    submodules = await cloned_submodules(checkout)
    for submodule in submodules:
        if await has_own_work(submodule):
            return f"work in its submodule {row_text(str(submodule.root.relative_to(root)))}"
    entries = await Git(root).paths("ls-files", "-z", "-v", "--stage")
    examined = [checkout, *submodules]
    return await trio.to_thread.run_sync(_risk_that_status_misses, root, entries, examined)


def _risk_that_status_misses(root: Path, entries: list[bytes], examined: list[Repository]) -> str:
    """Describe work that `git status` does not show, or return `""`."""
    for entry in entries:
        summary, _, name = os.fsdecode(entry).partition("\t")
        if not summary.startswith("H") and os.path.lexists(root / name):
            return "files that git was told not to watch (assume-unchanged or skip-worktree)"
    for folder, _, _ in os.walk(root):  # Agents make worktrees and clones in ignored folders.
        inner = find_repository(folder) if os.path.lexists(f"{folder}/.git") else None
        if inner and inner not in examined:
            return f"another checkout in it, {display_path(inner.root)}"
    return ""


async def _unmerged_commits(worktree: Worktree, tips: list[str]) -> set[bytes]:
    """The commits of the worktree's branch, and of `tips`, whose changes are not merged.

    A commit is not merged just because it was pushed, or is on another session's branch. The
    commits up to the base are not this session's, and count only if no other ref leads to them any
    more.
    """
    git = Git(Path(worktree.git_dir))
    if not (tips := [*filter(None, [*tips, await git.commit_of(f"refs/heads/{worktree.branch}")])]):
        return set()
    base, head = await git.commit_of(worktree.base), await git.commit_of("HEAD")
    merged = (*filter(None, [base]), *USERS_BRANCHES)
    kept = (*filter(None, [head]), f"--exclude={worktree.branch}", "--branches", "--remotes")
    unmerged: set[bytes] = set()
    for tip in set(tips):
        own = await git.run("rev-list", tip, "--not", *merged)
        inherited = await git.run("rev-list", tip, "--not", *kept, "--tags")
        if (own or inherited) and not await commit_has_reached_target(worktree, tip):
            unmerged.update(own.split(), inherited.split())
    return unmerged
