"""Removing a session's checkpoints, down to the objects that no other session needs."""

import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.files import reason
from craze.system.ids import is_session_id
from craze.workspace.checkpoints.ledger import checkpoints_dir, read_ledger, session_dir
from craze.workspace.checkpoints.store import Store


def sessions_with_checkpoints() -> list[str]:
    return sorted(path.name for path in (checkpoints_dir() / "sessions").glob("*"))


async def remove_checkpoints(*session_ids: str) -> None:
    """No host may be serving these sessions. Raises `Failure`."""
    by_store: dict[str, list[str]] = {}
    for session_id in filter(is_session_id, session_ids):
        header = read_ledger(session_id).header
        by_store.setdefault(header.store if header else "", []).append(session_id)
    try:
        for key, sessions in by_store.items():
            if key:
                await _forget(Store(key), sessions)
            for session_id in sessions:
                await _remove(session_dir(session_id))
    except OSError as error:
        raise Failure(f"cannot remove the checkpoints: {reason(error)}") from None


async def _forget(store: Store, session_ids: list[str]) -> None:
    with await store.enter_alone():
        for session_id in session_ids:
            await _remove(store.references(session_id))
        if not any(store.references("").glob("*")):
            return await _remove(store.path)
        await store.git().run("repack", "-a", "-d", "-q", "-n")
        await store.git().run("prune", "--expire=now")


async def _remove(folder: Path) -> None:
    with suppress(FileNotFoundError):
        await trio.to_thread.run_sync(partial(shutil.rmtree, folder))
