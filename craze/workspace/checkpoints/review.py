"""Showing what a session changed, and what a rewind would do.

This needs no host and writes no checkpoint, so any number may do it at once.
"""

import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.files import os_error_text
from craze.system.locks import Lock
from craze.workspace.checkpoints import text
from craze.workspace.checkpoints.activity import ActivityFolder
from craze.workspace.checkpoints.changes import (
    Step,
    TurnFindings,
    net_changes,
    undo_stack,
)
from craze.workspace.checkpoints.log import (
    CheckpointLog,
    Ended,
    LogHeader,
    TreeSnapshot,
    read_checkpoint_log,
    session_dir,
    step_of,
)
from craze.workspace.checkpoints.open_turn import authors_of
from craze.workspace.checkpoints.relocation import require_checkout
from craze.workspace.checkpoints.rewind_plan import plan_rewind
from craze.workspace.checkpoints.snapshot_index import copy_index
from craze.workspace.checkpoints.snapshots import Snapshotter, compare
from craze.workspace.checkpoints.store import CheckpointStore, name_of_blob
from craze.workspace.diffs.comparison import Comparison, borrowing, write_tree
from craze.workspace.diffs.rebasing import rebased
from craze.workspace.git import Git, GitFailed
from craze.workspace.worktrees.record import worktree_of
from protocol.control.workspace import DiffResult, PreviewRewind, Rewound, ShowDiff, TurnSummary
from protocol.frozen import frozen
from protocol.text import MIB, head

SHOWN_BYTES = MIB


class NoCheckpoints(Failure):
    def __init__(self) -> None:
        super().__init__(
            "this session has no checkpoints: they begin with its first turn in a git repository"
        )


@frozen
class Patch:
    """What `write_patch` reports besides the patch's text."""

    is_empty: bool
    turns: tuple[TurnSummary, ...]
    notice: str


@frozen
class TurnComparison:
    comparison: Comparison
    turns: tuple[TurnSummary, ...]
    notice: str
    lock: Lock
    """It keeps the store from being pruned. Release it before a long wait."""


async def write_patch(
    session_id: str,
    call: ShowDiff,
    write: Callable[[bytes], Awaitable[object]],
    *,
    binary: bool = False,
    limit: int | None = None,
) -> Patch:
    """Pass the session's patch to `write` in pieces, up to `limit` bytes. Raises `Failure`.

    The changes that a running turn has made so far are included.
    """

    async def pass_on(piece: bytes) -> None:
        changes.lock.release()  # A pager may take hours, and a purge must not wait for it.
        await write(piece)

    async with open_turn_changes(session_id, call.turn) as changes:
        style = patch_style(call, binary=binary)
        has_written = await changes.comparison.write(pass_on, *style, limit=limit)
    return Patch(not has_written, changes.turns, changes.notice)


def patch_style(call: ShowDiff, *, binary: bool) -> list[str]:
    return ["--stat=100"] if call.stat else ["--patch", *(["--binary"] if binary else [])]


@asynccontextmanager
async def open_turn_changes(
    session_id: str, turn: int, *, keeps_files: bool = False
) -> AsyncIterator[TurnComparison]:
    """Compare the files before and after one turn, or with 0, all turns. Raises `Failure`.

    With `keeps_files`, the two trees of all turns are kept until the session is purged.
    """
    async with _open_reader(session_id) as reader:
        steps = await reader.steps(await reader.present() if reader.log.open else None)
        chosen = [s for s in steps if not turn or (s.turn == turn and not s.is_rewind)]
        if not chosen:
            raise Failure(text.no_such_turn(turn, steps))
        # The trees also hold the paths that ended as they began, so later trees have them all.
        changes = [change for step in chosen for change in step.changes]
        before = {change.path: change.old for change in reversed(changes)}
        after = {change.path: change.new for change in changes}
        git = turns_git(session_id, reader.header) if turn else reader.store.git()
        remarks = [text.not_shown(chosen, reader.header.inside)]
        if turn and (merged := await _with_merged_commits(git, before, chosen)) != before:
            before, remarks = merged, [text.LEFT_OUT_MERGE, *remarks]
        comparison = Comparison(git, await write_tree(git, before), await write_tree(git, after))
        if keeps_files and not turn:
            reader.store.keep(session_id, comparison.old, comparison.new)
        notice = "; ".join(filter(None, remarks))
        yield TurnComparison(comparison, _summaries(steps), notice, reader.lock)


def turns_git(session_id: str, header: LogHeader) -> Git:
    """A `Git` for a turn's files, and for those of the commits that a worktree has merged."""
    git, worktree = CheckpointStore(header.store).git(), worktree_of(session_id)
    has_same_ids = worktree and len(worktree.base) == len(name_of_blob(b""))
    return borrowing(git, worktree.git_dir) if worktree and has_same_ids else git


async def _with_merged_commits(
    git: Git, before: dict[str, str], steps: Sequence[Step]
) -> dict[str, str]:
    """The states `before` a turn, as if the target's commits that it took in had been there."""
    if bases := [base for step in steps if step.findings for base in step.findings.bases]:
        with suppress(GitFailed):  # The repository may be gone, or no longer have those commits.
            return await rebased(git, before, await Comparison(git, bases[0], bases[-1]).changes())
    return before


async def turn_summaries(session_id: str) -> tuple[TurnSummary, ...]:
    """The session's turns, with a running one as far as it has come. Empty if none can be read."""
    with suppress(Failure):
        async with _open_reader(session_id) as reader:
            present = await reader.present() if reader.log.open else None
            return _summaries(await reader.steps(present))
    return ()


async def show_diff(session_id: str, call: ShowDiff) -> DiffResult:
    """The start of the patch, as much as a client is shown. git is stopped at that point."""

    async def keep(piece: bytes) -> None:
        start.extend(piece)

    start = bytearray()
    patch = await write_patch(session_id, call, keep, limit=SHOWN_BYTES + 1)
    shown = head(start.decode("utf-8", "replace"), SHOWN_BYTES)
    return DiffResult(shown, patch.turns, len(start) > SHOWN_BYTES, patch.notice)


async def preview_rewind(session_id: str, call: PreviewRewind) -> Rewound:
    """What a rewind would do, without changing a file. Raises `Failure`."""
    async with _open_reader(session_id) as reader:
        steps = await reader.steps(present := await reader.present())
        plan = await plan_rewind(reader.header, steps, present, call)
    return plan.outcome(len(undo_stack(steps)))


@dataclass
class _LogReader:
    """A session's log and store, opened for reading, with a scratch folder for git's indexes."""

    log: CheckpointLog
    header: LogHeader
    store: CheckpointStore
    lock: Lock
    scratch: Path

    async def present(self) -> TreeSnapshot:
        """Take a snapshot with a copy of the session's index, so that the host's is not touched."""
        require_checkout(self.log.session_id, Path(self.header.root))
        copy_index(session_dir(self.log.session_id), self.scratch)
        return await Snapshotter(self.store, Path(self.header.root), self.scratch).snapshot()

    async def steps(self, present: TreeSnapshot | None) -> list[Step]:
        """The log's steps, including the open one as if it ended at `present`."""
        if present is None or (began := self.log.open) is None:
            return self.log.steps
        changes, _ = await compare(self.store, began.snapshot, present)
        ended, root = Ended(snapshot=present, changes=changes, unsure=True), Path(self.header.root)
        activity_folder = ActivityFolder(self.store, root, self.log.session_id)
        if running := await trio.to_thread.run_sync(activity_folder.running_turn):
            authors = await trio.to_thread.run_sync(
                authors_of, root, activity_folder, *running, changes
            )
            findings = TurnFindings(
                unsure=tuple(path for path in authors if authors[path] == "unsure"),
                others=tuple(path for path in authors if authors[path] == "other"),
            )
            changes = tuple(each for each in changes if authors[each.path] != "other")
            ended = Ended(snapshot=present, changes=changes, findings=findings)
        return [*self.log.steps, step_of(began, ended)]


@asynccontextmanager
async def _open_reader(session_id: str) -> AsyncIterator[_LogReader]:
    log = await trio.to_thread.run_sync(read_checkpoint_log, session_id)
    if log.header is None:
        raise NoCheckpoints
    store = CheckpointStore(log.header.store)
    try:
        with (
            await store.lock_shared() as lock,
            tempfile.TemporaryDirectory(dir=store.path) as scratch,
        ):
            yield _LogReader(log, log.header, store, lock, Path(scratch))
    except BrokenPipeError:  # The output's reader has quit. The checkpoints are fine.
        raise
    except OSError as error:
        raise Failure(f"cannot read the checkpoints: {os_error_text(error)}") from None


def _summaries(steps: Sequence[Step]) -> tuple[TurnSummary, ...]:
    turns: dict[int, list[Step]] = {}
    for step in steps:
        if not step.is_rewind:
            turns.setdefault(step.turn, []).append(step)
    return tuple(
        TurnSummary(turn, parts[0].prompt, len(net_changes(parts))) for turn, parts in turns.items()
    )
