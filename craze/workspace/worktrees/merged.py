"""Telling whether a worktree's commits have reached its target, also as other commits.

A squash, a rebase and a cherry-pick leave no link in the history, so files are compared. A change
has reached the target if the target has had a version of the file that the change adds nothing to.
In doubt the answer is no, because a yes lets `purge` delete the branch.
"""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.store.ci_records import read_ci
from craze.workspace.checkpoints.changes import FileChange, path_bytes
from craze.workspace.checkpoints.store import blob_id
from craze.workspace.diffs.comparison import Comparison, merge_texts, raw_changes, read_blobs
from craze.workspace.git import NO_FETCH, Git
from craze.workspace.worktrees.record import Worktree
from craze.workspace.worktrees.status import read_status
from craze.workspace.worktrees.target import target_of

_MOST_VERSIONS = 100
"""How many versions of one file are merged with, oldest first."""
_LOG = (
    *("--literal-pathspecs", "log", "--format=", "--raw", "-z", "--no-abbrev", "--no-renames"),
    *("--no-follow", "--no-show-signature", "--ignore-submodules=none", "--topo-order"),
)


async def has_reached_target(worktree: Worktree, into: str = "") -> bool:
    """Whether the worktree has commits, its target has them all, and nothing is uncommitted.

    It only reads. Raises `Failure`.
    """
    root, git = Path(worktree.path), Git(Path(worktree.git_dir), NO_FETCH)
    tip = await git.commit_of(f"refs/heads/{worktree.branch}")
    if not (tip and await commit_has_reached_target(worktree, tip, into)):
        return False
    status = await read_status(root)
    return status.branch == worktree.branch and not status.dirty


async def commit_has_reached_target(worktree: Worktree, tip: str, into: str = "") -> bool:
    """Whether the work up to `tip` is on the target, on a remote's copy of it, or was merged there.

    Raises `Failure`.
    """
    git = Git(Path(worktree.git_dir), NO_FETCH)
    if await _is_in_merged_pull(git, worktree, tip):
        return True
    for target in await _target_commits(git, worktree, into):
        if await git.is_ancestor(tip, target):
            return tip != worktree.base
        if await _has_changes_of(git, target, tip):
            return True
    return False


async def _is_in_merged_pull(git: Git, worktree: Worktree, tip: str) -> bool:
    record = read_ci(worktree.session_id)
    if record is None or record.pull.state != "merged" or tip == worktree.base:
        return False
    head = await git.commit_of(record.pull.head)
    return bool(head) and await git.is_ancestor(tip, head)


async def _target_commits(git: Git, worktree: Worktree, into: str) -> list[str]:
    """The commits of the target, of its upstream, and of the remote branches of its name."""
    names, commits = [into or worktree.target], []
    with suppress(Failure):  # The worktree may have started from a branch that is only remote.
        target = await target_of(worktree, into)
        upstream = await git.line("for-each-ref", "--format=%(upstream)", target.ref)
        names.append(target.name)
        commits += [target.commit, upstream and await git.commit_of(upstream)]
    if remote := [f"refs/remotes/*/{name}" for name in names if name]:
        commits += (await git.line("for-each-ref", "--format=%(objectname)", *remote)).split()
    return [*dict.fromkeys(filter(None, commits))]


async def _has_changes_of(git: Git, target: str, tip: str) -> bool:
    if not (base := await git.merge_base(target, tip)):
        return False
    net = {each.path: each for each in await Comparison(git, base, tip).changes()}
    if not net:  # It has merged its own squash back in, or it has undone all of its work.
        listing = ("rev-list", "-1", "--no-merges", "--first-parent", f"{target}..{tip}")
        last = await git.line(*listing)
        return last not in ("", tip) and await _has_changes_of(git, target, last)
    # A commit that takes back a part of what has landed is new work, which `net` does not show.
    own = raw_changes(await git.run(*_LOG, "--no-merges", f"{target}..{tip}", "--"))
    latest = {each.path: each for each in reversed(own)}
    versions = await _versions(git, f"{base}..{target}", {*net, *latest})
    if not net.keys() <= versions.keys():
        return False
    for path, states in versions.items():
        if not await _any_has(git, states, [each[path] for each in (net, latest) if path in each]):
            return False
    return True


async def _versions(git: Git, commits: str, paths: Iterable[str]) -> dict[str, list[str]]:
    """The states that these commits gave to each of the paths that they changed, oldest first."""
    wanted = set(paths)
    asked = b"\n".join([os.fsencode(commits), b"--", *map(path_bytes, wanted), b""])
    every_merge = ("--full-history", "--diff-merges=first-parent")
    printed = await git.run(*_LOG, *every_merge, "--stdin", stdin=asked)
    versions: dict[str, list[str]] = {}
    for change in reversed(raw_changes(printed)):
        if change.path in wanted:
            versions.setdefault(change.path, []).append(change.new)
    return versions


async def _any_has(git: Git, states: Sequence[str], changes: Sequence[FileChange]) -> bool:
    """Whether one version of a file has all of `changes`. The first of them leads to the tip."""
    if changes[0].new in states:
        return True
    if not all(_is_file(each.new) and (_is_file(each.old) or not each.old) for each in changes):
        return False
    sides = [(await _text(git, each.old), await _text(git, each.new)) for each in changes]
    modes = {each.new[:6] for each in changes if each.old[:6] != each.new[:6]}
    for state in [*dict.fromkeys(filter(_is_file, states))][:_MOST_VERSIONS]:
        text = await _text(git, state)
        if modes <= {state[:6]} and all([await _has_edit(git, text, *each) for each in sides]):
            return True
    return False


async def _has_edit(git: Git, text: bytes, old: bytes, new: bytes) -> bool:
    added = Counter(new.splitlines()) - Counter(old.splitlines())
    return added <= Counter(text.splitlines()) and await merge_texts(git, text, old, new) == text


def _is_file(state: str) -> bool:
    return state.startswith("100")


async def _text(git: Git, state: str) -> bytes:
    return (await read_blobs(git, [blob_id(state)]))[0] if state else b""
