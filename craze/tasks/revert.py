"""Reverting a file or a hunk of a review.

This works out each file's wanted content, and the session's checkpoints write it, as a rewind. So a
revert is refused during a turn, the agent is told of it, and undoing the rewind takes it back.
"""

import stat
from pathlib import Path

from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.system.terminal_text import row_text
from craze.tasks.review import Review
from craze.tasks.rewind import rewind_files
from craze.tasks.session_diff import present_content, shown_sides
from craze.workspace.checkpoints import text
from craze.workspace.checkpoints.changes import path_on_disk, path_shown
from craze.workspace.checkpoints.log import saved_header
from craze.workspace.checkpoints.store import CheckpointStore, name_of_blob
from craze.workspace.diffs.patch import LINK_MODE, SUBMODULE_MODE, FileDiff, Hunk, split_lines
from protocol.control.errors import Refusal
from protocol.control.workspace import FileRevert, Rewind, Rewound


async def revert(
    session: KnownSession, review: Review, file: FileDiff, hunk: Hunk | None = None
) -> Rewound:
    """Put a file, or one of its hunks, back as the old side of the review has it.

    Raises `Failure`, also if the file is no longer as the review shows it.
    """
    if session.copy:
        raise Failure(f"its files are on {session.copy.machine}: comment, or rewind the turn")
    if (header := saved_header(session.id)) is None:
        raise Failure("a revert needs checkpoints, so that it can be undone, and there are none")
    if SUBMODULE_MODE in (file.old_mode, file.new_mode):
        raise Failure(f"{row_text(path_shown(file.path))} is a submodule, which is not reverted")
    if not file.old_blob or not file.new_blob or LINK_MODE in (file.old_mode, file.new_mode):
        hunk = None  # The one change is to the whole file.
    root, store = Path(header.root), CheckpointStore(header.store)
    present = present_content(root, file.path)
    wanted = await _wanted_content(session, review, file, hunk, present)
    before = "" if present is None else f"{_mode_on_disk(root, file)} {name_of_blob(present)}"
    with await store.lock_shared():  # It keeps the new content from being pruned meanwhile.
        after = ""
        if wanted is not None:
            mode = before.split()[0] if hunk or file.old_mode == file.new_mode else file.old_mode
            stored = await store.git().run("hash-object", "-w", "--stdin", stdin=wanted)
            after = f"{mode} {stored.decode().strip()}"
        reverts = [FileRevert(file.path, before, after)]
        if file.old_path != file.path and not hunk:
            reverts = [FileRevert(file.path, before, ""), FileRevert(file.old_path, "", after)]
        try:
            return await rewind_files(session.id, Rewind(reverts=tuple(reverts)))
        except Refusal as refusal:
            is_working = refusal.reason == "in_turn"
            why = "the agent is at work: wait for it, or cancel it" if is_working else refusal
            raise Failure(str(why)) from None


async def _wanted_content(
    session: KnownSession, review: Review, file: FileDiff, hunk: Hunk | None, present: bytes | None
) -> bytes | None:
    """What the file is to hold, or None if it is to go. Refuses a `present` that was not shown."""
    old, new = await shown_sides(session.id, review.scope, file)
    # git may store a file with LF, and check it out with CRLF.
    has_crlf = present not in (None, new) and new is not None and present == _with_crlf(new)
    if present != new and not has_crlf:
        raise Failure(text.changed_since_shown([path_shown(file.path)]))
    if hunk and old is not None and new is not None:
        old = without_hunk(old, new, hunk)
    return _with_crlf(old) if old and has_crlf else old


def without_hunk(old: bytes, new: bytes, hunk: Hunk) -> bytes:
    """`new`, with the hunk's lines as `old` has them."""
    old_at, new_at = hunk.old_start - bool(hunk.old_count), hunk.new_start - bool(hunk.new_count)
    lines = split_lines(new)
    lines[new_at : new_at + hunk.new_count] = split_lines(old)[old_at : old_at + hunk.old_count]
    return b"".join(lines)


def _with_crlf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def _mode_on_disk(root: Path, file: FileDiff) -> str:
    try:
        mode = path_on_disk(root, file.path).lstat().st_mode
    except OSError:
        raise Failure(text.changed_since_shown([path_shown(file.path)])) from None
    if stat.S_ISLNK(mode):
        return LINK_MODE
    return "100755" if mode & stat.S_IXUSR else "100644"
