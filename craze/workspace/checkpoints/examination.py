"""Examining a turn as it ends: which changes are its own, and what no checkpoint shows."""

import math
import stat
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import trio

from craze.store.paths import craze_dir
from craze.workspace.checkpoints.activity import Activity, Board
from craze.workspace.checkpoints.authorship import TICK_SECONDS, Author, Worker, Write, author_of
from craze.workspace.checkpoints.calls import CallLog
from craze.workspace.checkpoints.changes import Change, Copy, Findings, is_on_disk, path_on_disk
from craze.workspace.checkpoints.file_selection import FILE_BYTES
from craze.workspace.checkpoints.heads import Head, head_move
from craze.workspace.checkpoints.log import Checkpoint
from craze.workspace.checkpoints.snapshots import compare, files_in
from craze.workspace.checkpoints.store import Store, blob_id, name_of_blob
from craze.workspace.checkpoints.unrecorded import Sample, Watch, read_start, sources_of
from craze.workspace.repository import real
from protocol.text import KIB

_SEARCHED_BYTES = 64 * KIB
_UNKNOWN = "?"
"""The state of a file that no checkpoint holds."""


@dataclass
class OpenTurn:
    """What the host holds of a turn from its beginning."""

    store: Store
    root: Path
    board: Board
    activity: Activity
    before: Checkpoint
    head: Head | None
    watch: Watch

    async def examine(self, after: Checkpoint, log: CallLog) -> tuple[tuple[Change, ...], Findings]:
        """The changes that are or may be its own, and the rest of what there is to say."""
        seen, dropped = await compare(self.store, self.before, after)
        hidden = await trio.to_thread.run_sync(self._unrecorded, dropped, after)
        own = self.activity.worker([*log.calls.values()], reports_calls=log.are_reported)
        candidates = [*seen, *(Change(path, _UNKNOWN, _UNKNOWN) for path in hidden)]
        since, earlier, written = self.activity.start, log.earlier_writes, set(log.written)
        authors = await trio.to_thread.run_sync(
            authors_of, self.root, self.board, own, since, candidates, earlier
        )
        changes = tuple(each for each in seen if authors[each.path] != "other")
        lost = [path for path in hidden if authors[path] != "other"]
        edited = await self._out_of_sight(written.difference(authors), after)
        return changes, Findings(
            unsure=tuple(each.path for each in changes if authors[each.path] == "unsure"),
            others=tuple(each.path for each in seen if authors[each.path] == "other"),
            unrecorded=tuple(sorted({*lost, *edited})),
            copies=await self._copies(changes, hidden),
            reports_calls=log.are_reported,
            head_move=await head_move(self.root, self.head, since) if changes else "",
        )

    def _unrecorded(self, dropped: Sequence[Change], after: Checkpoint) -> list[str]:
        """The changed paths that were out of the checkpoints, or have gone out of them."""
        grown = set(after.skipped).difference(self.before.skipped)
        for change in dropped:
            content = read_start(path_on_disk(self.root, change.path), FILE_BYTES + 1)
            if name_of_blob(content) != blob_id(change.old):
                grown.add(change.path)
        return sorted(grown.union(self._not_crazes(self.watch.changed())))

    def _not_crazes(self, paths: Iterable[str]) -> list[str]:
        """A plan file is craze's, and so is much else if its directory is in the checkout."""
        own = real(craze_dir())
        return [path for path in paths if not path_on_disk(self.root, path).is_relative_to(own)]

    async def _out_of_sight(self, written: set[str], after: Checkpoint) -> list[str]:
        """Those edited files that are ignored or outside the checkout."""
        paths = [p for p in self._not_crazes(written) if is_on_disk(self.root, p)]
        recorded = await files_in(self.store, after) if paths else {}
        return [path for path in paths if path not in recorded]

    async def _copies(self, changes: Sequence[Change], lost: Sequence[str]) -> tuple[Copy, ...]:
        """A file that moves keeps its modification time, which shows it where no sample does."""
        samples = self.watch.samples()
        renamed = {each.old for each in changes if each.path not in self.watch.precious}
        arrivals = [each for each in changes if each.new and each.new not in renamed]
        found, old = await trio.to_thread.run_sync(self._search, arrivals, samples)
        copies = []
        for change, sources in found:
            if change.old:  # Lines that it had all along came from nowhere.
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
        self, changes: Sequence[Change], samples: Sequence[Sample]
    ) -> tuple[list[tuple[Change, set[str]]], list[Change]]:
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
    board: Board,
    own: Worker,
    since: float,
    changes: Sequence[Change],
    earlier_writes: Iterable[tuple[str, float]] = (),
) -> dict[str, Author]:
    """Whose each change is, of a turn that has run `since` then. It blocks."""
    if not changes:
        return {}
    rivals = board.rivals(since)
    authors = {
        write.change.path: author_of(write, own, rivals, since)
        for write in _dated(root, changes, since)
    }
    for path, at in earlier_writes:  # The agent built on what somebody else had just written.
        if authors.get(path) == "own" and at >= since and not own.explains(path, at):
            authors[path] = "unsure"
    arrived = {each.new for each in changes if not each.old and authors[each.path] == "other"}
    for change in changes:  # Whoever gave a file its new name took away the old one.
        if not change.new and change.old in arrived and authors[change.path] == "own":
            authors[change.path] = "unsure"
    return authors


def _dated(root: Path, changes: Sequence[Change], since: float) -> list[Write]:
    """A file that is gone, or came with its folder, has only the time of a folder above it."""
    now, found = time.time(), []
    links: dict[tuple[int, int], list[str]] = {}
    for change in changes:
        path = path_on_disk(root, change.path)
        at, is_bound, names = math.inf, True, []
        for place in (path, *path.parents[: change.path.rstrip("/").count("/") + 1]):
            with suppress(OSError):
                status = place.lstat()
                if since - TICK_SECONDS <= status.st_ctime <= now + 1:
                    at, is_bound = status.st_ctime, place != path or not change.new
                    if not is_bound and status.st_nlink > 1:
                        names = links.setdefault((status.st_dev, status.st_ino), [])
                        names.append(change.path)
                    break
        found.append((change, at, is_bound, names))
    return [Write(change, at, is_bound, (*names,)) for change, at, is_bound, names in found]
