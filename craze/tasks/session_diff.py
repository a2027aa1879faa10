"""What a session changed: its whole work, one turn's, or what is new since the last look.

The whole work of a session with a worktree is that worktree's own work. For any other session it
is what its turns changed, since the checkout holds other people's work as well.
"""

import base64
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Final, Literal, TypeAlias

from craze.store.copies import copy_of
from craze.store.reviews import LastLook, ReviewStore
from craze.system.files import read_bytes
from craze.workspace.checkpoints.changes import path_on_disk
from craze.workspace.checkpoints.file_selection import FILE_BYTES
from craze.workspace.checkpoints.log import saved_header
from craze.workspace.checkpoints.review import (
    NoCheckpoints,
    Patch,
    open_turn_changes,
    patch_style,
    turn_summaries,
    turns_git,
    write_patch,
)
from craze.workspace.diffs.comparison import Comparison, read_blobs, write_tree
from craze.workspace.diffs.patch import FileDiff
from craze.workspace.diffs.rebasing import rebased
from craze.workspace.git import GitFailed
from craze.workspace.repository import find_repository, real_path
from craze.workspace.worktrees.own_work import objects_git, open_own_work
from craze.workspace.worktrees.record import worktree_of
from protocol.codec import decode
from protocol.control.workspace import ShowDiff, TurnSummary
from protocol.frozen import frozen
from protocol.transfer import Blobs, ReadBlobs, ReadTurn

Scope: TypeAlias = int | Literal["last look"]
"""`WHOLE`, a turn's number, or `SINCE_LAST_LOOK`."""
WHOLE: Final = 0
SINCE_LAST_LOOK: Final = "last look"


@frozen(kw_only=True)
class SessionDiff:
    """The JSON of `craze diff`."""

    session: str
    branch: str
    """The worktree's branch. Empty for a session with no worktree."""
    target: str
    base: str
    """The branch and the commit that a worktree's whole work is compared with, or else empty."""
    turns: tuple[TurnSummary, ...]
    notice: str
    """What the diff leaves out, and what in it may be somebody else's."""
    files: tuple[FileDiff, ...]


async def read_diff(
    session_id: str, scope: Scope = WHOLE, *, keeps_files: bool = False
) -> tuple[SessionDiff, LastLook]:
    """The diff, and the trees that it was made from. Raises `Failure`.

    With `keeps_files`, both stay readable afterwards, for `shown_contents` and a later look.
    """
    is_since_look = scope == SINCE_LAST_LOOK
    turn = scope if isinstance(scope, int) else WHOLE
    if _is_read_there(session_id, turn):
        answer = await _ask_there(session_id, ReadTurn(session_id, turn))
        return decode(SessionDiff, answer), LastLook("", "")
    async with _open(session_id, turn, keeps_files=keeps_files or is_since_look) as opened:
        comparison, notice = opened.comparison, opened.notice
        if is_since_look and (newer := await _since_last_look(session_id, comparison)):
            comparison = newer
        elif is_since_look:
            notice = "; ".join(filter(None, ("there is no earlier look to start from", notice)))
        files = await comparison.files()
    worktree = worktree_of(session_id)
    diff = SessionDiff(
        session=session_id,
        branch=worktree.branch if worktree else "",
        target=opened.target,
        base=opened.base,
        turns=opened.turns,
        notice=notice,
        files=files,
    )
    return diff, LastLook(opened.comparison.old, opened.comparison.new)


async def write_diff(
    session_id: str,
    call: ShowDiff,
    write: Callable[[bytes], Awaitable[object]],
    *,
    binary: bool = False,
) -> Patch:
    """Pass git's own patch to `write` in pieces, however long it is. Raises `Failure`."""
    if _is_read_there(session_id, call.turn):
        from craze.tasks.remote_commands import write_diff_there

        return Patch(not await write_diff_there(session_id, call, write), (), "")
    if call.turn or not worktree_of(session_id):
        return await write_patch(session_id, call, write, binary=binary)
    async with _open(session_id, WHOLE, keeps_files=False) as opened:
        has_written = await opened.comparison.write(write, *patch_style(call, binary=binary))
    return Patch(not has_written, opened.turns, opened.notice)


async def added_paths(session_id: str) -> list[str]:
    """The files that the session's whole work adds, under new names too. Raises `Failure`."""
    async with _open(session_id, WHOLE, keeps_files=False) as opened:
        return [change.path for change in await opened.comparison.changes() if not change.old]


async def shown_contents(session_id: str, scope: Scope, blob_ids: Iterable[str]) -> list[bytes]:
    """The contents of files that a diff with `keeps_files` has shown. Raises `Failure`."""
    if scope in (WHOLE, SINCE_LAST_LOOK) and (worktree := worktree_of(session_id)):
        return await read_blobs(objects_git(worktree, ReviewStore(session_id).objects), blob_ids)
    if copy_of(session_id):
        answer = await _ask_there(session_id, ReadBlobs(session_id, tuple(blob_ids)))
        return [*map(base64.b64decode, decode(Blobs, answer).contents)]
    if (header := saved_header(session_id)) is None:
        raise NoCheckpoints
    return await read_blobs(turns_git(session_id, header), blob_ids)


async def shown_sides(
    session_id: str, scope: Scope, file: FileDiff
) -> tuple[bytes | None, bytes | None]:
    """The old and the new content of one shown file. A side with no file is None."""
    shown = await shown_contents(session_id, scope, filter(None, (file.old_blob, file.new_blob)))
    return shown[0] if file.old_blob else None, shown[-1] if file.new_blob else None


def checkout_root(workspace: str) -> Path:
    """The folder that a diff's paths start from."""
    return repository.root if (repository := find_repository(workspace)) else real_path(workspace)


def present_content(root: Path, path: str) -> bytes | None:
    """A file's bytes, or a link's target. None if it is missing, too large, or beyond a link."""
    place = path_on_disk(root, path)
    with suppress(OSError, ValueError):
        if real_path(place.parent) == place.parent and place.is_relative_to(root):
            if place.is_symlink():
                return os.fsencode(os.readlink(place))  # noqa: PTH115 - `Path` tidies the target
            return read_bytes(place, FILE_BYTES)
    return None


def _is_read_there(session_id: str, turn: int) -> bool:
    """Checkpoints stay on the session's own machine. Only a worktree's whole work comes home."""
    return bool(copy_of(session_id) and (turn or not worktree_of(session_id)))


async def _ask_there(session_id: str, request: ReadTurn | ReadBlobs) -> bytes:
    from craze.client.machines.transfer import machine_of, send_request

    copy = copy_of(session_id)
    assert copy
    return await send_request(machine_of(copy), request)


@frozen
class _OpenDiff:
    comparison: Comparison
    turns: tuple[TurnSummary, ...]
    notice: str
    target: str = ""
    base: str = ""


@asynccontextmanager
async def _open(session_id: str, turn: int, *, keeps_files: bool) -> AsyncIterator[_OpenDiff]:
    if turn == WHOLE and (worktree := worktree_of(session_id)):
        objects = ReviewStore(session_id).objects if keeps_files else None
        copy = copy_of(session_id)
        turns = copy.turns if copy else await turn_summaries(session_id)
        async with open_own_work(worktree, objects=objects) as work:
            notice = "; ".join(filter(None, (work.notice, copy.left_out if copy else "")))
            yield _OpenDiff(work.comparison, turns, notice, work.target, work.base)
    else:
        async with open_turn_changes(session_id, turn, keeps_files=keeps_files) as changes:
            yield _OpenDiff(changes.comparison, changes.turns, changes.notice)


async def _since_last_look(session_id: str, whole: Comparison) -> Comparison | None:
    """From the work as it last looked, moved onto today's base, to the work as it is now.

    None if there was no look, or if git has since pruned the commits that it rested on.
    """
    if (look := ReviewStore(session_id).read().look) is None:
        return None
    git = whole.git
    try:
        seen = {each.path: each.new for each in await Comparison(git, look.old, look.new).changes()}
        states = await rebased(git, seen, await Comparison(git, look.old, whole.old).changes())
        return Comparison(git, await write_tree(git, states, start=whole.old), whole.new)
    except GitFailed:
        return None
