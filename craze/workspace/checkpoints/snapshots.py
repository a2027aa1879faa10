"""Reading snapshots: what one holds, and how two differ."""

from collections.abc import Collection

from craze.workspace.checkpoints.changes import Change, path_text
from craze.workspace.checkpoints.log import Checkpoint
from craze.workspace.checkpoints.store import Store


async def compare(
    store: Store, before: Checkpoint, after: Checkpoint
) -> tuple[tuple[Change, ...], list[Change]]:
    """The changes, and apart from them the files that became ignored or too large.

    A file that only ceased to be so is no change.
    """
    if before.tree == after.tree:
        return (), []
    fields = await store.git().paths("diff-tree", "-r", "-z", "--raw", before.tree, after.tree)
    unseen_before, unseen_after = await unrecorded_in(store, before, after)
    changes, dropped = [], []
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, kind = summary[1:].decode().split()
        old = "" if kind == "A" else f"{old_mode} {old_id}"
        change = Change(path_text(path), old, "" if kind == "D" else f"{new_mode} {new_id}")
        if kind == "D" and is_among(path, unseen_after):
            dropped.append(change)
        elif not (kind == "A" and is_among(path, unseen_before)):
            changes.append(change)
    return tuple(changes), dropped


async def files_in(store: Store, snapshot: Checkpoint) -> dict[str, str]:
    """Each path's state."""
    files = {}
    for entry in await store.git().paths("ls-tree", "-r", "-z", snapshot.tree):
        summary, _, path = entry.partition(b"\t")
        mode, _, blob = summary.decode().split()
        files[path_text(path)] = f"{mode} {blob}"
    return files


async def unrecorded_in(store: Store, *snapshots: Checkpoint) -> list[set[bytes]]:
    blobs = await store.read_blobs(snapshot.unrecorded for snapshot in snapshots)
    return [set(blob.split(b"\0")) for blob in blobs]


def is_among(path: bytes, unrecorded: Collection[bytes]) -> bool:
    folders = (path[: at + 1] for at, byte in enumerate(path) if byte == ord("/"))
    return path in unrecorded or any(folder in unrecorded for folder in folders)
