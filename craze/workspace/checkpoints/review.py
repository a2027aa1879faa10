"""Showing what a session changed, and what a rewind would do.

This needs no host and writes no checkpoint, so any number may do it at once.
"""

import shutil
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.files import os_error_text
from craze.system.locks import Lock
from craze.workspace.checkpoints import text as sentences
from craze.workspace.checkpoints.activity import Board
from craze.workspace.checkpoints.changes import Findings, Step, net_changes, path_bytes, undo_stack
from craze.workspace.checkpoints.examination import authors_of
from craze.workspace.checkpoints.log import (
    Checkpoint,
    CheckpointLog,
    Ended,
    LogHeader,
    read_ledger,
    session_dir,
    step_of,
)
from craze.workspace.checkpoints.moving import require_checkout
from craze.workspace.checkpoints.rewinding import plan_rewind
from craze.workspace.checkpoints.snapshots import compare
from craze.workspace.checkpoints.snapshotter import Snapshotter
from craze.workspace.checkpoints.store import Store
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
    """What there is to say beside a patch's text."""

    is_empty: bool
    turns: tuple[TurnSummary, ...]
    notice: str


async def write_patch(
    session_id: str,
    call: ShowDiff,
    write: Callable[[bytes], Awaitable[object]],
    *,
    binary: bool = False,
    limit: int | None = None,
) -> Patch:
    """Pass the patch to `write` in pieces, until `limit` bytes have gone. Raises `Failure`.

    A running turn counts as far as it has come.
    """

    async def pass_on(piece: bytes) -> None:
        reading.lock.release()  # A pager may take hours, and a purge must not wait for it.
        await write(piece)

    async with _reading(session_id) as reading:
        steps = await reading.steps(await reading.present() if reading.ledger.open else None)
        chosen = [s for s in steps if not call.turn or (s.turn == call.turn and not s.is_rewind)]
        if not chosen:
            raise Failure(sentences.no_such_turn(call.turn, steps))
        if changes := net_changes(chosen):
            old = await reading.tree_of("old", {each.path: each.old for each in changes})
            new = await reading.tree_of("new", {each.path: each.new for each in changes})
            style = ["--stat=100"] if call.stat else ["--patch", *(["--binary"] if binary else [])]
            arguments = ("diff-tree", "-r", "--find-renames", *style, old, new)
            await reading.store.git().stream(arguments, pass_on, limit)
    return Patch(not changes, _summaries(steps), sentences.not_shown(chosen, reading.header.inside))


async def show_diff(session_id: str, call: ShowDiff) -> DiffResult:
    """As much of the patch as a client is shown. git is stopped there."""

    async def keep(piece: bytes) -> None:
        start.extend(piece)

    start = bytearray()
    patch = await write_patch(session_id, call, keep, limit=SHOWN_BYTES + 1)
    text = head(start.decode("utf-8", "replace"), SHOWN_BYTES)
    return DiffResult(text, patch.turns, len(start) > SHOWN_BYTES, patch.notice)


async def preview_rewind(session_id: str, call: PreviewRewind) -> Rewound:
    """Raises `Failure`."""
    async with _reading(session_id) as reading:
        steps = await reading.steps(present := await reading.present())
        plan = await plan_rewind(reading.header, steps, present, call)
    return plan.outcome(len(undo_stack(steps)))


@dataclass
class _Reading:
    ledger: CheckpointLog
    header: LogHeader
    store: Store
    lock: Lock
    scratch: Path

    async def present(self) -> Checkpoint:
        require_checkout(self.ledger.session_id, Path(self.header.root))
        index = self.scratch / "index"
        with suppress(FileNotFoundError):  # git goes by the index's own time too.
            shutil.copy2(session_dir(self.ledger.session_id) / "index", index)
        return await Snapshotter(self.store, Path(self.header.root), index).snapshot()

    async def steps(self, present: Checkpoint | None) -> list[Step]:
        """With the open one, as if it ended now."""
        if present is None or (began := self.ledger.open) is None:
            return self.ledger.steps
        changes, _ = await compare(self.store, began.snapshot, present)
        ended, root = Ended(snapshot=present, changes=changes, unsure=True), Path(self.header.root)
        board = Board(self.store, root, self.ledger.session_id)
        if running := await trio.to_thread.run_sync(board.running_turn):
            authors = await trio.to_thread.run_sync(authors_of, root, board, *running, changes)
            findings = Findings(
                unsure=tuple(path for path in authors if authors[path] == "unsure"),
                others=tuple(path for path in authors if authors[path] == "other"),
            )
            changes = tuple(each for each in changes if authors[each.path] != "other")
            ended = Ended(snapshot=present, changes=changes, findings=findings)
        return [*self.ledger.steps, step_of(began, ended)]

    async def tree_of(self, name: str, states: dict[str, str]) -> str:
        git = self.store.git(index=self.scratch / name)
        entries = (b"%s\t%s\0" % (s.encode(), path_bytes(path)) for path, s in states.items() if s)
        await git.run("update-index", "-z", "--index-info", stdin=b"".join(entries))
        return await git.line("write-tree")


@asynccontextmanager
async def _reading(session_id: str) -> AsyncIterator[_Reading]:
    ledger = await trio.to_thread.run_sync(read_ledger, session_id)
    if ledger.header is None:
        raise NoCheckpoints
    store = Store(ledger.header.store)
    try:
        with await store.enter() as lock, tempfile.TemporaryDirectory(dir=store.path) as scratch:
            yield _Reading(ledger, ledger.header, store, lock, Path(scratch))
    except BrokenPipeError:  # The reader has had enough, which is no fault of the checkpoints.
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
