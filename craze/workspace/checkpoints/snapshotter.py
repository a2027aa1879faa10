"""Recording a checkout as a tree.

An index of craze's own remembers each file's size and times, so only changed files are read.
"""

import hashlib
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from craze.workspace.checkpoints.attributes import note_attributes
from craze.workspace.checkpoints.changes import path_text
from craze.workspace.checkpoints.file_selection import listing_of, sort_out, together, walks
from craze.workspace.checkpoints.log import Checkpoint
from craze.workspace.checkpoints.store import Store, name_of_blob
from craze.workspace.git import GitFailed, join_paths, split_paths
from protocol.frozen import frozen

_WORTH_A_PACK = 200
_PACK_FILES = 20_000
_ATTEMPTS = 3


@frozen
class _Last:
    """The last snapshot. While a walk finds the same names, the others need no second look."""

    walk: bytes
    """A digest of the names."""
    only_listed: set[bytes]
    only_indexed: set[bytes]
    entries: int
    """How many the index should have. It has fewer if a file went while it was being added."""
    tree: str


class Snapshotter:
    """Its owner enters the store around each snapshot, and is the only user of `index`."""

    def __init__(self, store: Store, root: Path, index: Path) -> None:
        self._store, self._root, self._index = store, root, index
        self._git = store.git(root=root, index=index)
        self._spare = store.git(root=root, index=index, with_users_settings=True)
        self._last: _Last | None = None

    async def snapshot(self, *, is_end: bool = False) -> Checkpoint:
        """One that only `is_end` of a step walks the ignored files only to explain a loss.

        Raises `Failure`.
        """
        self._index.with_suffix(".lock").unlink(missing_ok=True)  # Left by a killed git.
        for attempt in range(1, _ATTEMPTS):
            try:
                return await self._take(with_ignored=not is_end or attempt > 1)
            except GitFailed:  # A file changed while git read it, or else the index is damaged.
                if attempt > 1:
                    self._index.unlink(missing_ok=True)
        return await self._take(with_ignored=True)

    async def _take(self, *, with_ignored: bool) -> Checkpoint:
        last, self._last = self._last, None
        compared, names, *ignored = await together(
            partial(self._git.run, "diff-files", "-z", "--name-only"),
            *walks(self._root, with_ignored=with_ignored, spare=self._spare),
        )
        touched, walk = set(split_paths(compared)), hashlib.sha256(names).digest()
        if last and (last.walk, last.entries) == (walk, self._count_entries()):
            listed = last.only_listed | (touched - last.only_indexed)
            indexed, entries, tree = last.only_indexed | touched, last.entries, last.tree
        else:
            listed, indexed = set(split_paths(names)), set(await self._git.paths("ls-files", "-z"))
            entries, tree = len(indexed), ""
        unchanged = indexed - touched
        listing = await listing_of(self._root, listed, ignored, unchanged)
        dropped = indexed - listing.wanted
        if not with_ignored and (dropped or not entries):
            return await self._take(with_ignored=True)
        unknown = sorted(listing.wanted - unchanged)
        sorting = await trio.to_thread.run_sync(sort_out, self._root, unknown)
        dropped |= touched.intersection((*sorting.absent, *sorting.skipped))
        if sorting.unusual:
            folder = self._index.parent
            await trio.to_thread.run_sync(note_attributes, folder, self._root, sorting.unusual)
        if dropped or sorting.files or not tree:
            tree = await self._write_tree(dropped, sorting.files)
        unrecorded = await self._store_blob(join_paths([*listing.ignored, *sorting.skipped]))
        now = (indexed - dropped).union(sorting.files)
        entries += len(now) - len(indexed)
        self._last = _Last(walk, listed - now, now - listed, entries, tree)
        return Checkpoint(tree, unrecorded, (*map(path_text, sorting.skipped),))

    async def _write_tree(self, dropped: Collection[bytes], files: list[bytes]) -> str:
        """Many files go straight into packs, and not into a file each."""
        if dropped:
            removal = ("update-index", "--force-remove", "-z", "--stdin")
            await self._git.run(*removal, stdin=join_paths(dropped))
        packing = ("-c", "core.bigFileThreshold=1") if len(files) >= _WORTH_A_PACK else ()
        for at in range(0, len(files), _PACK_FILES):
            update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            await self._git.run(*packing, *update, stdin=join_paths(files[at : at + _PACK_FILES]))
        return await self._git.line("write-tree")

    async def _store_blob(self, data: bytes) -> str:
        name = name_of_blob(data)
        if not (self._store.path / "objects" / name[:2] / name[2:]).exists():
            await self._store.git().run("hash-object", "-w", "--stdin", stdin=data)
        return name

    def _count_entries(self) -> int:
        """An index begins with a signature, a version and this number, four bytes each."""
        with suppress(FileNotFoundError), self._index.open("rb") as file:
            return int.from_bytes(file.read(12)[8:])
        return 0
