"""Finding the files that two sessions of a repository both changed, and whether they merge.

A session's changes come from its checkpoints. Those know nothing of branches, so once a worktree
has taken in commits of its target, or has landed, its own work is read from git instead.
"""

import hashlib
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

import trio

from craze.errors import Failure
from craze.system.files import read_bytes
from craze.system.ids import is_session_id, short_id
from craze.system.units import listed
from craze.workspace.checkpoints.changes import FileChange, net_changes, path_shown
from craze.workspace.checkpoints.log import LogHeader, checkpoint_log_path, read_checkpoint_log
from craze.workspace.checkpoints.store import CheckpointStore, blob_id
from craze.workspace.diffs.comparison import merge_texts, read_blobs
from craze.workspace.git import NO_FETCH, Git
from craze.workspace.landing.check_files import changed_at
from craze.workspace.worktrees.merge_base import merge_base, tips_of
from craze.workspace.worktrees.own_work import open_own_work
from craze.workspace.worktrees.record import Worktree, admin_dir, worktree_of
from craze.workspace.worktrees.target import target_of
from protocol.frozen import frozen
from protocol.text import KIB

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
    blobs: dict[str, bytes] = field(default_factory=dict)
    """The contents that were read from the repository, which the checkpoint store may lack."""


_Pair: TypeAlias = tuple[_SessionChanges, _SessionChanges]


class CollisionFinder:
    """Finds collisions, and caches them.

    Asking again runs no git, unless a turn has ended or a branch has moved.
    """

    def __init__(self) -> None:
        self._changes: dict[tuple[str, int], _SessionChanges | None] = {}
        self._own: dict[Hashable, _SessionChanges] = {}
        self._pairs: dict[_Pair, Collision | None] = {}

    async def find(
        self, session_ids: Iterable[str], of: Collection[str] | None = None
    ) -> list[Collision]:
        """Find the collisions among these sessions, as of each one's last finished turn.

        With `of`, only the pairs that include one of those sessions are examined. Never raises.
        """
        ids = sorted(set(filter(is_session_id, session_ids)))
        self._changes = await trio.to_thread.run_sync(self._read, ids)
        pairs = _pairs_of([*filter(None, self._changes.values())], ids if of is None else of)
        self._pairs = {
            pair: self._pairs[pair] if pair in self._pairs else await _collision(*pair)
            for pair in await self._with_own_work(pairs)
        }
        return [*filter(None, self._pairs.values())]

    async def _with_own_work(self, pairs: list[_Pair]) -> list[_Pair]:
        """The pairs that have files in common, with only each session's own changes to those."""
        pairs = [pair for pair in pairs if pair[0].changes.keys() & pair[1].changes.keys()]
        shared: dict[_SessionChanges, set[str]] = {}
        for first, second in pairs:
            for each in (first, second):
                shared.setdefault(each, set()).update(first.changes.keys() & second.changes.keys())
        own, known, self._own = {}, self._own, {}
        for each, paths in shared.items():
            own[each] = each
            with suppress(OSError, Failure):
                if worktree := worktree_of(each.session_id):
                    key = each, frozenset(paths), _branch_dates(worktree)
                    self._own[key] = known.get(key, each)  # A failure is not tried again either.
                    if key not in known and await _has_taken_in_target(worktree):
                        self._own[key] = await _own_changes(each, worktree, paths)
                    own[each] = self._own[key]
        return [(own[first], own[second]) for first, second in pairs]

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


def _branch_dates(worktree: Worktree) -> tuple[int, ...]:
    """When the worktree's branch and its target last moved."""
    names = (f"refs/heads/{worktree.branch}", f"refs/heads/{worktree.target}", "reftable")
    return tuple(changed_at(Path(worktree.git_dir, name)) for name in names)


async def _has_taken_in_target(worktree: Worktree) -> bool:
    """Whether the worktree shares commits with its target that it did not start with."""
    git = Git(git_dir := Path(worktree.git_dir), NO_FETCH)
    admin, ref = admin_dir(git_dir, worktree, first=worktree.name), f"refs/heads/{worktree.branch}"
    tips = await trio.to_thread.run_sync(tips_of, admin) if admin else []
    with suppress(OSError):  # Most branches are where they began, which takes no git to see.
        if not tips and read_bytes(git_dir / ref, KIB).strip() == worktree.base.encode():
            return False
    base = await merge_base(git, await target_of(worktree), tips, with_upstream=True, head=ref)
    return bool(base and await git.run("rev-list", "-1", base, "--not", worktree.base))


async def _own_changes(
    recorded: _SessionChanges, worktree: Worktree, paths: Collection[str]
) -> _SessionChanges:
    async with open_own_work(worktree) as work:
        changes = {
            each.path: each for each in await work.comparison.changes() if each.path in paths
        }
        states = {state for each in changes.values() for state in (each.old, each.new) if state}
        blob_ids = [*map(blob_id, states)]
        blobs = dict(zip(blob_ids, await read_blobs(work.comparison.git, blob_ids), strict=True))
    return _SessionChanges(recorded.session_id, recorded.header, changes, blobs)


def _pairs_of(sessions: list[_SessionChanges], session_ids: Collection[str]) -> list[_Pair]:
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
    both = [path for path in both if not _builds_on(older.changes[path], newer.changes[path])]
    if not both:
        return None
    merger = _Merger(CheckpointStore(older.header.store), older.blobs | newer.blobs)
    conflicts = [
        path_shown(path)
        for path in both
        if not await merger.merges(older.changes[path], newer.changes[path])
    ]
    merge: Merge = "conflict" if conflicts else "clean"
    return Collision(sessions, (*map(path_shown, both),), merge, tuple(conflicts))


def _builds_on(first: FileChange, second: FileChange) -> bool:
    """Whether one change starts from the other's result, as a fork's does."""
    return first.new == second.old or (bool(second.new) and second.new == first.old)


@frozen
class _Merger:
    store: CheckpointStore
    blobs: dict[str, bytes]

    async def merges(self, first: FileChange, second: FileChange) -> bool:
        """Whether `git merge-file` merges two changes to one file. A binary file always conflicts.

        If they start from different versions, what lies between those belongs to neither. So it is
        enough that one of the changes applies to the other's result.
        """
        if first.new == second.new:
            return True
        if not (first.new and second.new):
            return False
        for base in dict.fromkeys(filter(None, (first.old, second.old))):
            with suppress(OSError, Failure):
                if await self._merges_blobs([*map(blob_id, (first.new, base, second.new))]):
                    return True
        return False

    async def _merges_blobs(self, blob_ids: list[str]) -> bool:
        """The store caches the outcome, so no process merges the same versions again."""
        name = hashlib.sha256(" ".join(blob_ids).encode()).hexdigest()
        outcomes = {merges: self.store.merges / f"{name}.{int(merges)}" for merges in (True, False)}
        if known := [merges for merges, mark in outcomes.items() if mark.exists()]:
            return known[0]
        stored = [each for each in blob_ids if each not in self.blobs]
        blobs = self.blobs | dict(zip(stored, await self.store.read_blobs(stored), strict=True))
        texts = [blobs[each] for each in blob_ids]
        if self.blobs:  # git may have converted the line ends, which a checkpoint never does.
            texts = [text.replace(b"\r\n", b"\n") for text in texts]
        merges = await merge_texts(self.store.git(), *texts) is not None
        with suppress(OSError):  # On a full disk, the outcome is just not cached.
            self.store.merges.mkdir(exist_ok=True)
            outcomes[merges].touch()
        return merges
