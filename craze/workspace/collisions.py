"""Finding the files that two sessions of a repository both changed, and whether they merge."""

import hashlib
import tempfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

import trio

from craze.errors import Failure
from craze.system.ids import is_session_id, short_id
from craze.system.units import listed
from craze.workspace.checkpoints.changes import FileChange, net_changes, path_shown
from craze.workspace.checkpoints.log import LogHeader, checkpoint_log_path, read_checkpoint_log
from craze.workspace.checkpoints.store import CheckpointStore, blob_id
from protocol.frozen import frozen

Merge: TypeAlias = Literal["clean", "conflict", "shared"]
"""`shared` means that both work in one checkout: nothing is merged, and each overwrites the other.
"""
_VERDICTS = {"clean": "merges cleanly", "conflict": "would conflict", "shared": "same checkout"}


@frozen
class Collision:
    sessions: tuple[str, str]
    files: tuple[str, ...]
    merge: Merge
    conflicts: tuple[str, ...] = ()
    """Those of `files` that would not merge."""

    def other(self, session_id: str) -> str:
        """The session of the two that is not `session_id`."""
        first, second = self.sessions
        return second if first == session_id else first

    def described(self, session_id: str, other_name: str = "") -> str:
        """One line, as that session sees it: `a.py with 175bfe79 (would conflict)`."""
        files = listed(self.conflicts or self.files, 3)
        other = other_name or short_id(self.other(session_id))
        return f"{files} with {other} ({_VERDICTS[self.merge]})"


@dataclass(frozen=True, eq=False)
class _SessionChanges:
    session_id: str
    header: LogHeader
    changes: dict[str, FileChange]


class CollisionFinder:
    """Finds collisions, and caches them.

    Asking again costs one `stat` a session if no turn ended.
    """

    def __init__(self) -> None:
        self._changes: dict[tuple[str, int], _SessionChanges | None] = {}
        self._pairs: dict[tuple[_SessionChanges, _SessionChanges], Collision | None] = {}

    async def find(
        self, session_ids: Iterable[str], of: Collection[str] | None = None
    ) -> list[Collision]:
        """Find the collisions among these sessions, as of each one's last finished turn.

        With `of`, only the pairs that include one of those sessions are examined. Never raises.
        """
        ids = sorted(set(filter(is_session_id, session_ids)))
        self._changes = await trio.to_thread.run_sync(self._read, ids)
        self._pairs = {
            pair: self._pairs[pair] if pair in self._pairs else await _collision(*pair)
            for pair in _pairs_of(
                [*filter(None, self._changes.values())], ids if of is None else of
            )
        }
        return [*filter(None, self._pairs.values())]

    def _read(self, session_ids: list[str]) -> dict[tuple[str, int], _SessionChanges | None]:
        changes = {}
        for session_id in session_ids:
            with suppress(OSError, Failure):
                key = session_id, checkpoint_log_path(session_id).stat().st_size
                changes[key] = (
                    self._changes[key] if key in self._changes else _changes_of(session_id)
                )
        return changes


def _changes_of(session_id: str) -> _SessionChanges | None:
    log = read_checkpoint_log(session_id)
    changes = {change.path: change for change in net_changes(log.steps)}
    return _SessionChanges(session_id, log.header, changes) if log.header and changes else None


def _pairs_of(
    sessions: list[_SessionChanges], session_ids: Collection[str]
) -> list[tuple[_SessionChanges, _SessionChanges]]:
    """The pairs of one repository that have one of these sessions, in the order of `sessions`."""
    wanted = set(session_ids)
    positions = {
        (min(at, other_at), max(at, other_at))
        for at, changes in enumerate(sessions)
        if changes.session_id in wanted
        for other_at, other in enumerate(sessions)
        if other is not changes and other.header.store == changes.header.store
    }
    return [(sessions[first], sessions[second]) for first, second in sorted(positions)]


async def _collision(older: _SessionChanges, newer: _SessionChanges) -> Collision | None:
    both = sorted(older.changes.keys() & newer.changes.keys())
    sessions = older.session_id, newer.session_id
    if older.header.root == newer.header.root:
        return Collision(sessions, (*map(path_shown, both),), "shared") if both else None
    # If the newer session started from the older one's result, as a fork does, they do not collide.
    both = [path for path in both if not _builds_on(older.changes[path], newer.changes[path])]
    if not both:
        return None
    store = CheckpointStore(older.header.store)
    conflicts = [
        path_shown(path)
        for path in both
        if not await _merges(store, older.changes[path], newer.changes[path])
    ]
    merge: Merge = "conflict" if conflicts else "clean"
    return Collision(sessions, (*map(path_shown, both),), merge, tuple(conflicts))


def _builds_on(first: FileChange, second: FileChange) -> bool:
    return first.new == second.old


async def _merges(store: CheckpointStore, first: FileChange, second: FileChange) -> bool:
    """Whether `git merge-file` merges two changes to one file. A binary file always conflicts.

    The store caches the outcome, so no process merges the same versions again.
    """
    if first.new == second.new:
        return True
    if not (first.old and first.new and second.new):
        return False
    blob_ids = [*map(blob_id, (first.new, first.old, second.new))]
    name = hashlib.sha256(" ".join(blob_ids).encode()).hexdigest()
    outcomes = {merges: store.merges / f"{name}.{int(merges)}" for merges in (True, False)}
    with suppress(OSError, Failure):
        if known := [merges for merges, mark in outcomes.items() if mark.exists()]:
            return known[0]
        merges = await _try_merge(store, blob_ids)
        with suppress(OSError):  # On a full disk, the outcome is just not cached.
            store.merges.mkdir(exist_ok=True)
            outcomes[merges].touch()
        return merges
    return False


async def _try_merge(store: CheckpointStore, blob_ids: list[str]) -> bool:
    with tempfile.TemporaryDirectory(dir=store.path) as scratch:
        files = [Path(scratch, name) for name in ("first", "base", "second")]
        for file, blob in zip(files, await store.read_blobs(blob_ids), strict=True):
            await trio.Path(file).write_bytes(blob)
        status, *_ = await store.git().attempt("merge-file", "--quiet", *map(str, files))
    if status < 0:
        raise Failure("git was killed")
    return status == 0
