"""The state of a session after one of its turns, and giving a fork's worktree those files."""

import tempfile
from pathlib import Path

import trio

from craze.errors import Failure
from craze.system.ids import is_session_id
from craze.system.units import listed
from craze.workspace.checkpoints import text
from craze.workspace.checkpoints.changes import path_shown
from craze.workspace.checkpoints.file_attributes import read_attributes
from craze.workspace.checkpoints.file_restore import restore
from craze.workspace.checkpoints.log import Ended, read_checkpoint_log, saved_header, session_dir
from craze.workspace.checkpoints.review import NoCheckpoints
from craze.workspace.checkpoints.snapshots import Snapshotter, compare
from craze.workspace.checkpoints.store import CheckpointStore
from craze.workspace.repository import Repository
from protocol.control.launch import EarlierTurn


def end_of(earlier: EarlierTurn) -> Ended:
    """The record of the turn's end. Raises `Failure` if no fork can start from it."""
    log, turn = read_checkpoint_log(earlier.session_id), earlier.turn
    if log.header is None:
        raise NoCheckpoints
    if log.open and log.open.turn == turn and not log.open.rewind:
        raise Failure(f"turn {turn} has not ended")
    if (ended := log.turn_ends.get(turn)) is None:
        raise Failure(text.no_such_turn(turn, log.steps))
    if not ended.head:
        # A later commit would do harm: the fork would seem to take back all that came since.
        raise Failure(f"the checkpoint of turn {turn} does not say which commit it was made on")
    return ended


def turns_to_fork(session_id: str) -> dict[int, str]:
    """The prompt of each turn that a fork can start from, by its number. Raises `Failure`."""
    log = read_checkpoint_log(session_id)
    prompts = {step.turn: step.prompt for step in reversed(log.steps) if not step.is_rewind}
    return {turn: prompts[turn] for turn, ended in log.turn_ends.items() if ended.head}


async def copy_turn(earlier: EarlierTurn, source: Repository, target: Path) -> None:
    """Change the fresh checkout `target` to the files that `source` had after that turn."""
    header = saved_header(earlier.session_id) if is_session_id(earlier.session_id) else None
    if header is None or Path(header.root) != source.root:
        raise Failure("that session has no checkpoints of this directory")
    wanted = (await trio.to_thread.run_sync(end_of, earlier)).snapshot
    store, attributes = (
        CheckpointStore(header.store),
        read_attributes(session_dir(earlier.session_id)),
    )
    with await store.lock_shared(), tempfile.TemporaryDirectory(dir=store.path) as scratch:
        snapshotter = Snapshotter(store, target, Path(scratch))
        for _ in range(2):  # The first round may change which files are ignored.
            changes, _ = await compare(store, await snapshotter.snapshot(), wanted)
            if left := await restore(store, target, ".", changes, attributes):
                raise Failure(f"cannot write {listed([path_shown(path) for path in left])}")
