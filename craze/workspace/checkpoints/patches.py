"""Showing what a session changed. This needs no host, and any number may do it at once."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.files import reason
from craze.workspace.checkpoints import sentences
from craze.workspace.checkpoints.camera import Camera
from craze.workspace.checkpoints.changes import Change, Step, net_changes, path_bytes, path_shown
from craze.workspace.checkpoints.ledger import Ended, Ledger, read_ledger, session_dir, step_of
from craze.workspace.checkpoints.snapshots import changes_between
from craze.workspace.checkpoints.store import Store
from protocol.control.workspace import TurnSummary
from protocol.frozen import frozen


class NoCheckpoints(Failure):
    def __init__(self) -> None:
        super().__init__(
            "this session has no checkpoints: they begin with its first turn in a git repository"
        )


@frozen
class Patch:
    text: bytes
    turns: tuple[TurnSummary, ...]
    notice: str


async def make_patch(
    session_id: str, turn: int = 0, *, stat: bool = False, binary: bool = False
) -> Patch:
    """Of one turn, or with 0 of the whole session. A running turn counts as far as it has come."""
    ledger = await trio.to_thread.run_sync(read_ledger, session_id)
    if ledger.header is None:
        raise NoCheckpoints
    store = Store(ledger.header.store)
    try:
        with await store.enter(), tempfile.TemporaryDirectory(dir=store.path) as scratch:
            steps = [*ledger.steps, *await _open_step(ledger, store, Path(scratch, "index"))]
            chosen = [s for s in steps if not turn or (s.turn == turn and not s.is_rewind)]
            if not chosen:
                raise Failure(sentences.no_such_turn(turn, steps))
            style = ("--stat=100",) if stat else ("--patch", "--binary") if binary else ("--patch",)
            text = await _compare(store, Path(scratch), net_changes(chosen), style)
    except OSError as error:
        raise Failure(f"cannot read the checkpoints: {reason(error)}") from None
    skipped = sorted({path_shown(p, ledger.header.inside) for s in chosen for p in s.skipped})
    return Patch(text, _summaries(steps), sentences.skipped(skipped) if skipped else "")


async def _open_step(ledger: Ledger, store: Store, index: Path) -> list[Step]:
    assert ledger.header
    if ledger.open is None:
        return []
    with suppress(FileNotFoundError):
        shutil.copy2(session_dir(ledger.session_id) / "index", index)  # git goes by its time too.
    present = await Camera(store, Path(ledger.header.root), index).snapshot()
    changes = await changes_between(store, ledger.open.snapshot, present)
    return [step_of(ledger.open, Ended(snapshot=present, changes=changes))]


async def _compare(
    store: Store, scratch: Path, changes: Sequence[Change], style: Sequence[str]
) -> bytes:
    if not changes:
        return b""
    old = await _tree_of(store, scratch / "old", {each.path: each.old for each in changes})
    new = await _tree_of(store, scratch / "new", {each.path: each.new for each in changes})
    return await store.git().run("diff-tree", "-r", "--find-renames", *style, old, new)


async def _tree_of(store: Store, index: Path, states: dict[str, str]) -> str:
    git = store.git(index=index)
    entries = (b"%s\t%s\0" % (s.encode(), path_bytes(path)) for path, s in states.items() if s)
    await git.run("update-index", "-z", "--index-info", stdin=b"".join(entries))
    return await git.line("write-tree")


def _summaries(steps: Sequence[Step]) -> tuple[TurnSummary, ...]:
    turns: dict[int, list[Step]] = {}
    for step in steps:
        if not step.is_rewind:
            turns.setdefault(step.turn, []).append(step)
    return tuple(
        TurnSummary(turn, parts[0].prompt, len(net_changes(parts))) for turn, parts in turns.items()
    )
