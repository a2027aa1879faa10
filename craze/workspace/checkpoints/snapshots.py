"""Recording a checkout as a tree, and comparing two such records.

An index of craze's own remembers each file's size and times, so only changed files are read.
"""

import hashlib
from collections.abc import Collection
from functools import partial
from itertools import filterfalse
from pathlib import Path

import trio

from craze.workspace.checkpoints.changes import Change, path_text
from craze.workspace.checkpoints.ledger import Snapshot
from craze.workspace.checkpoints.store import Store
from craze.workspace.checkpoints.survey import listing_of, sort_out, together, walks
from craze.workspace.git import Git, GitFailed

_WORTH_A_PACK = 200
_PACK_FILES = 20_000
_ATTEMPTS = 3


async def take_snapshot(store: Store, root: Path, index: Path, *, is_end: bool = False) -> Snapshot:
    """The caller has entered the store, and is the only user of `index`. Raises `Failure`.

    One that only `is_end` of a step walks the ignored files only to explain a file that has gone.
    """
    index.with_name(f"{index.name}.lock").unlink(missing_ok=True)  # Left by a killed git.
    for attempt in range(1, _ATTEMPTS):
        try:
            return await _take(store, root, index, with_ignored=not is_end or attempt > 1)
        except GitFailed:  # A file changed while git read it, or else the index is damaged.
            if attempt > 1:
                index.unlink(missing_ok=True)  # noqa: ASYNC240
    return await _take(store, root, index, with_ignored=True)


async def changes_between(store: Store, before: Snapshot, after: Snapshot) -> tuple[Change, ...]:
    """A file that only became, or ceased to be, ignored or too large is no change."""
    if before.tree == after.tree:
        return ()
    fields = await store.git().paths("diff-tree", "-r", "-z", "--raw", before.tree, after.tree)
    unseen_before, unseen_after = await unrecorded_in(store, before, after)
    changes = []
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, kind = summary[1:].decode().split()
        if kind == "A" and is_among(path, unseen_before):
            continue
        if kind == "D" and is_among(path, unseen_after):
            continue
        old = "" if kind == "A" else f"{old_mode} {old_id}"
        changes.append(Change(path_text(path), old, "" if kind == "D" else f"{new_mode} {new_id}"))
    return tuple(changes)


async def files_in(store: Store, snapshot: Snapshot) -> dict[str, str]:
    """Each path's state."""
    files = {}
    for entry in await store.git().paths("ls-tree", "-r", "-z", snapshot.tree):
        summary, _, path = entry.partition(b"\t")
        mode, _, blob = summary.decode().split()
        files[path_text(path)] = f"{mode} {blob}"
    return files


async def unrecorded_in(store: Store, *snapshots: Snapshot) -> list[set[bytes]]:
    blobs = await store.read_blobs(snapshot.unrecorded for snapshot in snapshots)
    return [set(blob.split(b"\0")) for blob in blobs]


def is_among(path: bytes, unrecorded: Collection[bytes]) -> bool:
    folders = (path[: at + 1] for at, byte in enumerate(path) if byte == ord("/"))
    return path in unrecorded or any(folder in unrecorded for folder in folders)


async def _take(store: Store, root: Path, index: Path, *, with_ignored: bool) -> Snapshot:
    git = store.git(root=root, index=index)
    touched, indexed, *walked = await together(
        partial(git.paths, "diff-files", "-z", "--name-only"),
        partial(git.paths, "ls-files", "-z"),
        *walks(root, with_ignored=with_ignored),
    )
    unchanged = set(indexed)
    unchanged.difference_update(touched)
    listing = await listing_of(root, walked, unchanged)
    dropped = set(filterfalse(listing.wanted.__contains__, indexed))
    if not with_ignored and (dropped or not indexed):
        return await _take(store, root, index, with_ignored=True)
    sorting = await trio.to_thread.run_sync(sort_out, root, sorted(listing.wanted - unchanged))
    dropped |= set(touched).intersection((*sorting.absent, *sorting.skipped))
    if dropped:
        await git.run("update-index", "--force-remove", "-z", "--stdin", stdin=_joined(dropped))
    await _add(git, sorting.files)
    unrecorded = await _store_blob(store, _joined([*listing.ignored, *sorting.skipped]))
    return Snapshot(await git.line("write-tree"), unrecorded, (*map(path_text, sorting.skipped),))


async def _add(git: Git, files: list[bytes]) -> None:
    """Many files go straight into packs, and not into a file each."""
    packing = ("-c", "core.bigFileThreshold=1") if len(files) >= _WORTH_A_PACK else ()
    for start in range(0, len(files), _PACK_FILES):
        update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        await git.run(*packing, *update, stdin=_joined(files[start : start + _PACK_FILES]))


async def _store_blob(store: Store, data: bytes) -> str:
    name = hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).hexdigest()
    if not (store.path / "objects" / name[:2] / name[2:]).exists():
        await store.git().run("hash-object", "-w", "--stdin", stdin=data)
    return name


def _joined(paths: Collection[bytes]) -> bytes:
    return b"".join(path + b"\0" for path in paths)
