"""Removing a session's checkpoints, and then the objects that no other session needs.

Pruning the objects rewrites a whole store, so it is a separate step, done once after any number of
removals.
"""

import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.files import os_error_text
from craze.system.ids import is_session_id
from craze.workspace.checkpoints.activity import remove_activity
from craze.workspace.checkpoints.log import checkpoints_dir, read_checkpoint_log, session_dir
from craze.workspace.checkpoints.store import CheckpointStore

_UNPRUNED = "unpruned"
"""A file that marks a store as due for pruning, so that an interrupted purge is finished later."""


def sessions_with_checkpoints() -> list[str]:
    return sorted(path.name for path in (checkpoints_dir() / "sessions").glob("*"))


async def remove_checkpoints(session_id: str) -> None:
    """Remove a stopped session's log and refs. Its objects stay until `prune_checkpoints`.

    Raises `Failure`.
    """
    if not is_session_id(session_id):
        return
    try:
        if header := read_checkpoint_log(session_id).header:
            await leave_store(CheckpointStore(header.store), session_id)
        await _remove(session_dir(session_id))
    except OSError as error:
        raise Failure(f"cannot remove the checkpoints: {os_error_text(error)}") from None


async def leave_store(store: CheckpointStore, session_id: str) -> None:
    """Remove a session's refs from a store, so that its objects can be pruned.

    Raises `OSError` or `Failure`.
    """
    with await store.lock_shared():
        (store.path / _UNPRUNED).touch()
        remove_activity(store, session_id)
        await _remove(store.references(session_id))


async def prune_checkpoints() -> None:
    """Erase the objects that only removed sessions needed. Raises `Failure`."""
    try:
        for mark in sorted((checkpoints_dir() / "stores").glob(f"*/{_UNPRUNED}")):
            store = CheckpointStore(mark.parent.name)
            with await store.lock_exclusive():
                if mark.exists():
                    await _prune(store)
                    mark.unlink(missing_ok=True)
    except OSError as error:
        raise Failure(f"cannot remove the checkpoints: {os_error_text(error)}") from None


async def _prune(store: CheckpointStore) -> None:
    if any(store.references("").glob("*")):
        await _remove(store.merges)
        # A search for new deltas would take far longer than the rest of a purge.
        await store.git().run("repack", "-a", "-d", "-q", "-n", "--window=0")
        await store.git().run("prune", "--expire=now")
    else:
        await _remove(store.path)


async def _remove(folder: Path) -> None:
    with suppress(FileNotFoundError):
        await trio.to_thread.run_sync(partial(shutil.rmtree, folder))
