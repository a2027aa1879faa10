"""Examining a turn as it ends.

It finds which changes are the turn's own, what it changed that no snapshot holds, and whether it
switched branch or merged.
"""

import math
import stat
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import trio

from craze.errors import Failure
from craze.store.paths import craze_dir
from craze.workspace.checkpoints.activity import ActivityFile, ActivityFolder
from craze.workspace.checkpoints.authorship import (
    TICK_SECONDS,
    Author,
    LastWrite,
    TurnActivity,
    author_of,
)
from craze.workspace.checkpoints.changes import (
    Copy,
    FileChange,
    TurnFindings,
    is_on_disk,
    path_on_disk,
)
from craze.workspace.checkpoints.file_selection import FILE_BYTES, users_git
from craze.workspace.checkpoints.log import TreeSnapshot
from craze.workspace.checkpoints.snapshots import compare, files_in
from craze.workspace.checkpoints.store import CheckpointStore, blob_id, name_of_blob
from craze.workspace.checkpoints.tool_calls import CallTracker
from craze.workspace.checkpoints.unrecorded import Sample, UnrecordedWatch, read_start, sources_of
from craze.workspace.repository import find_repository, real_path
from craze.workspace.worktrees.record import worktree_of
from craze.workspace.worktrees.target import target_of
from protocol.frozen import frozen
from protocol.text import KIB

_MOST_COMMITS = 200
_BRINGS_COMMITS = (b"merge", b"pull")


@frozen
class HeadState:
    """Where the repository's HEAD is."""

    commit: str
    branch: str
    """The branch's name, or `HEAD` if it is detached."""
    is_merging: bool


async def read_head(root: Path) -> HeadState | None:
    """Read HEAD, or return None if the repository is gone or has no commit yet."""
    asked = ("HEAD", "--abbrev-ref", "HEAD", "--git-path", "MERGE_HEAD")
    status, printed, _ = await users_git(root).attempt("rev-parse", *asked)
    lines = printed.decode("utf-8", "replace").split("\n", 2)
    if status or len(lines) < 3:
        return None
    return HeadState(lines[0], lines[1], (root / lines[2].removesuffix("\n")).exists())


async def head_move(
    root: Path, before: HeadState | None, after: HeadState | None, since: float
) -> str:
    """Describe how HEAD moved, or return `""` if it only gained the turn's own commits."""
    if before is None or after is None:
        return ""
    if before.branch != after.branch:
        return f"switched from {_head_name(before)} to {_head_name(after)}"
    has_merged = (after.is_merging and not before.is_merging) or (
        before.commit != after.commit and await _brought_commits(root, before, after, since)
    )
    return f"merged other commits into {_head_name(after)}" if has_merged else ""


async def _brought_commits(root: Path, before: HeadState, after: HeadState, since: float) -> bool:
    """Whether HEAD gained commits that the turn did not write.

    A merge commit shows that, as does a commit older than the turn, or a merge or pull in the
    reflog.
    """
    git, most = users_git(root), f"--max-count={_MOST_COMMITS}"
    listing = ("rev-list", most, "--timestamp", "--parents", f"{before.commit}..{after.commit}")
    _, commits, _ = await git.attempt(*listing)
    for committed_at, _, *parents in map(bytes.split, commits.splitlines()):
        if len(parents) > 1 or int(committed_at) < int(since):
            return True
    _, reflog, _ = await git.attempt("log", "-g", most, "--no-show-signature", "--format=%H %gs")
    entries = (line.partition(b" ") for line in reflog.splitlines())
    recent = takewhile(lambda entry: entry[0] != before.commit.encode(), entries)
    return any(subject.startswith(_BRINGS_COMMITS) for _, _, subject in recent)


async def moved_bases(session_id: str, root: Path, before: HeadState | None) -> tuple[str, ...]:
    """The `TurnFindings.bases` of a turn that merged other commits. Empty if they are in doubt."""
    from craze.workspace.worktrees.merge_base import merge_base, tips_of

    with suppress(Failure):
        worktree, checkout = worktree_of(session_id), find_repository(root)
        if not (worktree and checkout and before) or before.is_merging:
            return ()
        git, target = users_git(root), await target_of(worktree)
        old = await merge_base(git, target, (), with_upstream=True, head=before.commit)
        new = await merge_base(git, target, tips_of(checkout.git_dir), with_upstream=True)
        # If the target has all of HEAD, and not by one fast-forward, it has the turn's commits too.
        if new == await git.commit_of("HEAD") and before.commit != await git.commit_of("HEAD@{1}"):
            return ()
        return (old, new) if old and new and old != new else ()
    return ()


def _head_name(head: HeadState) -> str:
    return f"commit {head.commit[:8]}" if head.branch == "HEAD" else head.branch


_SEARCHED_BYTES = 64 * KIB
_UNKNOWN = "?"
"""The state of a file that no checkpoint holds."""


@dataclass
class OpenTurn:
    """What the host remembers from a turn's beginning, to compare with its end."""

    store: CheckpointStore
    root: Path
    activity_folder: ActivityFolder
    activity: ActivityFile
    before: TreeSnapshot
    head: HeadState | None
    watch: UnrecordedWatch

    async def examine(
        self, after: TreeSnapshot, head: HeadState | None, calls: CallTracker
    ) -> tuple[tuple[FileChange, ...], TurnFindings]:
        """Return the changes that are, or may be, the turn's own, and the other findings."""
        seen, dropped = await compare(self.store, self.before, after)
        hidden = await trio.to_thread.run_sync(self._unrecorded, dropped, after)
        own = self.activity.turn_activity([*calls.calls.values()], reports_calls=calls.are_reported)
        candidates = [*seen, *(FileChange(path, _UNKNOWN, _UNKNOWN) for path in hidden)]
        since, earlier, written = self.activity.start, calls.earlier_writes, set(calls.written)
        authors = await trio.to_thread.run_sync(
            authors_of, self.root, self.activity_folder, own, since, candidates, earlier
        )
        changes = tuple(each for each in seen if authors[each.path] != "other")
        lost = [path for path in hidden if authors[path] != "other"]
        edited = await self._unrecorded_edits(written.difference(authors), after)
        return changes, TurnFindings(
            unsure=tuple(each.path for each in changes if authors[each.path] == "unsure"),
            others=tuple(each.path for each in seen if authors[each.path] == "other"),
            unrecorded=tuple(sorted({*lost, *edited})),
            copies=await self._copies(changes, hidden),
            reports_calls=calls.are_reported,
            head_move=await head_move(self.root, self.head, head, since) if changes else "",
        )

    def _unrecorded(self, dropped: Sequence[FileChange], after: TreeSnapshot) -> list[str]:
        """The changed paths that no snapshot holds, including those now ignored or too large."""
        grown = set(after.skipped).difference(self.before.skipped)
        for change in dropped:
            content = read_start(path_on_disk(self.root, change.path), FILE_BYTES + 1)
            if name_of_blob(content) != blob_id(change.old):
                grown.add(change.path)
        return sorted(grown.union(self._outside_craze_dir(self.watch.changed())))

    def _outside_craze_dir(self, paths: Iterable[str]) -> list[str]:
        """Leave out the paths in the craze directory, such as the agent's plan file."""
        own = real_path(craze_dir())
        if self.root.is_relative_to(own):  # A worktree is there too, and its own files count.
            return [path for path in paths if not Path(path).is_relative_to(own)]
        return [path for path in paths if not path_on_disk(self.root, path).is_relative_to(own)]

    async def _unrecorded_edits(self, written: set[str], after: TreeSnapshot) -> list[str]:
        """Those of the `written` files that are ignored or outside the checkout."""
        paths = [p for p in self._outside_craze_dir(written) if is_on_disk(self.root, p)]
        recorded = await files_in(self.store, after) if paths else {}
        return [path for path in paths if path not in recorded]

    async def _copies(self, changes: Sequence[FileChange], lost: Sequence[str]) -> tuple[Copy, ...]:
        """Find the changed files whose content came from an unrecorded file.

        Such a file matches a sample of its source, or was moved and so has an mtime from before the
        turn.
        """
        samples = self.watch.samples()
        renamed = {each.old for each in changes if each.path not in self.watch.only_copies}
        arrivals = [each for each in changes if each.new and each.new not in renamed]
        found, old = await trio.to_thread.run_sync(self._search, arrivals, samples)
        copies = []
        for change, sources in found:
            if change.old:  # Lines that the file already had were not copied in this turn.
                [earlier] = await self.store.read_blobs([blob_id(change.old)])
                sources.difference_update(sources_of(earlier[:_SEARCHED_BYTES], samples))
            copies += [Copy(change.path, source) for source in sorted(sources - {change.path})]
        before = await files_in(self.store, self.before) if old else {}
        recorded = set(map(blob_id, before.values()))
        source = next((path for path in lost if not is_on_disk(self.root, path)), "")
        placed = {copy.path for copy in copies}
        moved = (e.path for e in old if blob_id(e.new) not in recorded and e.path not in placed)
        return (*copies, *(Copy(path, source) for path in moved))

    def _search(
        self, changes: Sequence[FileChange], samples: Sequence[Sample]
    ) -> tuple[list[tuple[FileChange, set[str]]], list[FileChange]]:
        """The files that hold a sample, and those that were last written before the turn."""
        found, old = [], []
        for change in changes:
            path = path_on_disk(self.root, change.path)
            if samples and (sources := sources_of(read_start(path, _SEARCHED_BYTES), samples)):
                found.append((change, sources))
            with suppress(OSError):
                status = path.lstat()
                began = min(self.activity.start - TICK_SECONDS, status.st_ctime)
                if stat.S_ISREG(status.st_mode) and status.st_size and status.st_mtime < began:
                    old.append(change)
        return found, old


def authors_of(
    root: Path,
    activity_folder: ActivityFolder,
    own: TurnActivity,
    since: float,
    changes: Sequence[FileChange],
    earlier_writes: Iterable[tuple[str, float]] = (),
) -> dict[str, Author]:
    """Decide who made each change, for the turn `own` that began at `since`. It blocks."""
    if not changes:
        return {}
    other_turns = activity_folder.other_turns(since)
    authors = {
        write.change.path: author_of(write, own, other_turns, since)
        for write in _last_writes(root, changes, since)
    }
    for path, at in earlier_writes:  # The agent built on what somebody else had just written.
        if authors.get(path) == "own" and at >= since and not own.explains(path, at):
            authors[path] = "unsure"
    arrived = {each.new for each in changes if not each.old and authors[each.path] == "other"}
    for change in changes:  # If somebody else renamed a file, they also deleted its old name.
        if not change.new and change.old in arrived and authors[change.path] == "own":
            authors[change.path] = "unsure"
    return authors


def _last_writes(root: Path, changes: Sequence[FileChange], since: float) -> list[LastWrite]:
    """When each changed path was last written, by its ctime.

    A file that is gone, or was moved in with its folder, is dated by the nearest folder that
    changed.
    """
    now, found = time.time(), []
    links: dict[tuple[int, int], list[str]] = {}
    for change in changes:
        path = path_on_disk(root, change.path)
        at, is_upper_bound, names = math.inf, True, []
        for candidate in (path, *path.parents[: change.path.rstrip("/").count("/") + 1]):
            with suppress(OSError):
                status = candidate.lstat()
                if since - TICK_SECONDS <= status.st_ctime <= now + 1:
                    at, is_upper_bound = status.st_ctime, candidate != path or not change.new
                    if not is_upper_bound and status.st_nlink > 1:
                        names = links.setdefault((status.st_dev, status.st_ino), [])
                        names.append(change.path)
                    break
        found.append((change, at, is_upper_bound, names))
    return [
        LastWrite(change, at, is_upper_bound, (*names,))
        for change, at, is_upper_bound, names in found
    ]
