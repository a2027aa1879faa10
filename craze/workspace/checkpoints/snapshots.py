"""Recording a checkout as a git tree, and reading and comparing such snapshots."""

import hashlib
from collections.abc import Collection
from pathlib import Path

import trio

from craze.workspace.checkpoints.changes import FileChange, path_text
from craze.workspace.checkpoints.file_attributes import record_attributes
from craze.workspace.checkpoints.file_selection import classify, gather, listing_jobs, listing_of
from craze.workspace.checkpoints.log import TreeSnapshot
from craze.workspace.checkpoints.snapshot_index import SnapshotIndex
from craze.workspace.checkpoints.store import CheckpointStore, name_of_blob
from craze.workspace.git import GitFailed, join_paths, split_paths
from protocol.frozen import frozen


async def compare(
    store: CheckpointStore, before: TreeSnapshot, after: TreeSnapshot
) -> tuple[tuple[FileChange, ...], list[FileChange]]:
    """The changes between two snapshots, and separately the files that became ignored or too large.

    A file that only stopped being ignored or too large is not a change.
    """
    if before.tree == after.tree:
        return (), []
    fields = await store.git().paths("diff-tree", "-r", "-z", "--raw", before.tree, after.tree)
    unseen_before = unseen_after = set[bytes]()
    if any(summary.endswith((b"A", b"D")) for summary in fields[::2]):
        unseen_before, unseen_after = await unrecorded_in(store, before, after)
    changes, dropped = [], []
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, kind = summary[1:].decode().split()
        old = "" if kind == "A" else f"{old_mode} {old_id}"
        change = FileChange(path_text(path), old, "" if kind == "D" else f"{new_mode} {new_id}")
        if kind == "D" and is_among(path, unseen_after):
            dropped.append(change)
        elif not (kind == "A" and is_among(path, unseen_before)):
            changes.append(change)
    return tuple(changes), dropped


async def files_in(store: CheckpointStore, snapshot: TreeSnapshot) -> dict[str, str]:
    """The state of each path in a snapshot."""
    files = {}
    for entry in await store.git().paths("ls-tree", "-r", "-z", snapshot.tree):
        summary, _, path = entry.partition(b"\t")
        mode, _, blob = summary.decode().split()
        files[path_text(path)] = f"{mode} {blob}"
    return files


async def unrecorded_in(store: CheckpointStore, *snapshots: TreeSnapshot) -> list[set[bytes]]:
    """For each snapshot, the paths that existed and that it leaves out."""
    blobs = await store.read_blobs(snapshot.unrecorded for snapshot in snapshots)
    return [set(blob.split(b"\0")) for blob in blobs]


def is_among(path: bytes, unrecorded: Collection[bytes]) -> bool:
    """Whether `path`, or a folder above it, is in `unrecorded`."""
    folders = (path[: at + 1] for at, byte in enumerate(path) if byte == ord("/"))
    return path in unrecorded or any(folder in unrecorded for folder in folders)


_ATTEMPTS = 3


@frozen
class _LastSnapshot:
    """What the last snapshot found. If git lists the same names again, much of it is reused."""

    walk: bytes
    """A digest of the names that git listed."""
    only_listed: set[bytes]
    only_indexed: set[bytes]
    entries: int
    """How many entries the index should have. It has fewer if a file vanished while being added."""
    tree: str


class Snapshotter:
    """Takes snapshots of one checkout.

    The caller holds the store's lock during each, and lets nothing else use the index in `folder`.
    """

    def __init__(self, store: CheckpointStore, root: Path, folder: Path) -> None:
        self._store, self._root, self._index = store, root, SnapshotIndex(store, root, folder)
        self._last: _LastSnapshot | None = None
        self.unrecorded: list[bytes] = []
        """The paths that the last snapshot left out, so that nobody need read them back."""

    async def snapshot(self, *, is_end: bool = False) -> TreeSnapshot:
        """Take a snapshot, or raise `Failure`.

        At the end of a step (`is_end`), listing the ignored files is skipped, unless a file has
        dropped out and may have become ignored.
        """
        self._index.prepare()
        for attempt in range(1, _ATTEMPTS):
            try:
                return await self._record(with_ignored=not is_end or attempt > 1)
            except GitFailed:  # A file changed while git read it, or else the index is damaged.
                if attempt > 1:
                    self._index.discard()
        return await self._record(with_ignored=True)

    async def _record(self, *, with_ignored: bool) -> TreeSnapshot:
        last, self._last = self._last, None
        fallback_git = self._index.git_with_users_settings
        compared, names, *ignored = await gather(
            self._index.touched,
            *listing_jobs(self._root, with_ignored=with_ignored, fallback_git=fallback_git),
        )
        touched, walk = set(split_paths(compared)), hashlib.sha256(names).digest()
        if last and (last.walk, last.entries) == (walk, self._index.count_entries()):
            listed = last.only_listed | (touched - last.only_indexed)
            indexed, entries, tree = last.only_indexed | touched, last.entries, last.tree
        else:
            listed, indexed = set(split_paths(names)), set(await self._index.paths())
            entries, tree = len(indexed), ""
        unchanged = indexed - touched
        listing = await listing_of(self._root, listed, ignored, unchanged)
        dropped = indexed - listing.wanted
        if not with_ignored and (dropped or not entries):
            return await self._record(with_ignored=True)
        unknown = sorted(listing.wanted - unchanged)
        classified = await trio.to_thread.run_sync(classify, self._root, unknown)
        dropped |= touched.intersection((*classified.absent, *classified.skipped))
        if classified.unusual:
            folder = self._index.folder
            await trio.to_thread.run_sync(record_attributes, folder, self._root, classified.unusual)
        if dropped or classified.files or not tree:
            tree = await self._index.write_tree(dropped, classified.files)
        self.unrecorded = [*listing.ignored, *classified.skipped]
        unrecorded = await self._store_blob(join_paths(self.unrecorded))
        now = (indexed - dropped).union(classified.files)
        entries += len(now) - len(indexed)
        self._last = _LastSnapshot(walk, listed - now, now - listed, entries, tree)
        return TreeSnapshot(tree, unrecorded, (*map(path_text, classified.skipped),))

    async def _store_blob(self, data: bytes) -> str:
        name = name_of_blob(data)
        if not (self._store.path / "objects" / name[:2] / name[2:]).exists():
            await self._store.git().run("hash-object", "-w", "--stdin", stdin=data)
        return name
