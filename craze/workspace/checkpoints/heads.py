"""Noticing that a turn switched branch or merged, so that its changes are not all its work."""

from itertools import takewhile
from pathlib import Path

from craze.workspace.checkpoints.file_selection import users_git
from protocol.frozen import frozen

_MOST_COMMITS = 200
_BRINGS_COMMITS = (b"merge", b"pull")


@frozen
class Head:
    commit: str
    branch: str
    """`HEAD` if it is detached."""
    is_merging: bool


async def read_head(root: Path) -> Head | None:
    """None if the repository has no commit yet, or is gone."""
    asked = ("HEAD", "--abbrev-ref", "HEAD", "--git-path", "MERGE_HEAD")
    status, printed, _ = await users_git(root).attempt("rev-parse", *asked)
    lines = printed.decode("utf-8", "replace").split("\n", 2)
    if status or len(lines) < 3:
        return None
    return Head(lines[0], lines[1], (root / lines[2].removesuffix("\n")).exists())


async def head_move(root: Path, before: Head | None, since: float) -> str:
    """What happened to `HEAD`, in words. Nothing if it only gained commits of the turn's own."""
    if before is None or (after := await read_head(root)) is None:
        return ""
    if before.branch != after.branch:
        return f"switched from {_name(before)} to {_name(after)}"
    has_merged = (after.is_merging and not before.is_merging) or (
        before.commit != after.commit and await _brought_commits(root, before, after, since)
    )
    return f"merged other commits into {_name(after)}" if has_merged else ""


async def _brought_commits(root: Path, before: Head, after: Head, since: float) -> bool:
    """A merge commit or one that is older than the turn shows it, and so does the reflog."""
    git, most = users_git(root), f"--max-count={_MOST_COMMITS}"
    listing = ("rev-list", most, "--timestamp", "--parents", f"{before.commit}..{after.commit}")
    _, commits, _ = await git.attempt(*listing)
    for time, _, *parents in map(bytes.split, commits.splitlines()):
        if len(parents) > 1 or int(time) < int(since):
            return True
    _, reflog, _ = await git.attempt("log", "-g", most, "--no-show-signature", "--format=%H %gs")
    entries = (line.partition(b" ") for line in reflog.splitlines())
    recent = takewhile(lambda entry: entry[0] != before.commit.encode(), entries)
    return any(subject.startswith(_BRINGS_COMMITS) for _, _, subject in recent)


def _name(head: Head) -> str:
    return f"commit {head.commit[:8]}" if head.branch == "HEAD" else head.branch
