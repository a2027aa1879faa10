"""Finding where each review comment's lines are now, after edits and renames.

A comment keeps a copy of the file that it was made on. Its lines are followed from that copy each
time, so no error builds up, and a comment comes back to life when its lines do.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import trio

from craze.errors import Failure
from craze.fleet.sessions import KnownSession
from craze.store.reviews import ReviewStore, SavedComment
from craze.tasks.session_diff import (
    WHOLE,
    Scope,
    added_paths,
    checkout_root,
    present_content,
    shown_contents,
)
from craze.workspace.checkpoints.changes import is_on_disk, path_shown
from craze.workspace.diffs.line_tracking import LineMap, likest
from craze.workspace.diffs.patch import SUBMODULE_MODE, FileDiff, Side
from protocol.frozen import frozen
from protocol.times import Time


@frozen(kw_only=True)
class PlacedComment:
    """A comment, at its lines' present place. It is the JSON of `craze review`."""

    id: int
    path: str
    side: Side
    first: int
    last: int
    """The last known numbers, if the lines are gone. On the `old` side they are removed lines."""
    text: str
    excerpt: str
    """The lines as they were when the comment was made."""
    author: str
    """The id of the session that wrote it, or `""` for a person."""
    at: Time
    is_stale: bool
    """Its lines are gone from the file, or if they were removed lines, they are back."""
    is_in_diff: bool = False
    """The path and numbers are those of a review's diff, though perhaps outside its hunks."""

    def place(self, inside: str = ".") -> str:
        """`PATH:LINE[-LINE]`, with the path as seen from the folder `inside`."""
        lines = f"{self.first}" if self.first == self.last else f"{self.first}-{self.last}"
        return f"{path_shown(self.path, inside)}:{lines}"


async def place_comments(
    session: KnownSession,
    comments: Sequence[SavedComment],
    scope: Scope = WHOLE,
    files: Sequence[FileDiff] = (),
) -> tuple[PlacedComment, ...]:
    """Place each comment in the diff of `files` if its lines are there, or else in the checkout."""
    root, store = checkout_root(session.workspace), ReviewStore(session.id)
    sources = {each.source: each for each in comments}
    copies = {name: store.read_source(comment) for name, comment in sources.items()}
    paths = await _present_paths(session, root, comments, copies)
    by_path = {file.old_path: file for file in files} | {file.path: file for file in files}
    in_diff = {
        each.id: file
        for each in comments
        if (file := by_path.get(paths[each.id]) or by_path.get(each.path))
        if file.blob(each.side) and SUBMODULE_MODE not in (file.old_mode, file.new_mode)
    }
    blob_ids = [*{in_diff[each.id].blob(each.side) for each in comments if each.id in in_diff}]
    contents = await shown_contents(session.id, scope, blob_ids) if blob_ids else []
    blobs = dict(zip(blob_ids, contents, strict=True))
    line_map, on_disk = cache(LineMap), cache(partial(present_content, root))

    def place(comment: SavedComment) -> PlacedComment:
        copy, path, lines = copies[comment.source], paths[comment.id], (comment.first, comment.last)
        to_present = line_map(copy, on_disk(path) or b"")
        present = to_present.follow(*lines) if comment.side == "new" else None
        shown = None
        if (file := in_diff.get(comment.id)) is not None:
            shown = line_map(copy, blobs[file.blob(comment.side)]).follow(*lines)
        first, last = shown or present or lines
        return PlacedComment(
            id=comment.id,
            path=file.path if file and shown else path,
            side=comment.side,
            first=first,
            last=last,
            text=comment.text,
            excerpt=comment.excerpt,
            author=comment.author,
            at=comment.at,
            is_stale=present is None if comment.side == "new" else to_present.keeps_all(*lines),
            is_in_diff=shown is not None,
        )

    placed = await trio.to_thread.run_sync(lambda: [*map(place, comments)], abandon_on_cancel=True)
    return tuple(sorted(placed, key=lambda each: (each.path, each.first, each.id)))


async def _present_paths(
    session: KnownSession, root: Path, comments: Sequence[SavedComment], copies: Mapping[str, bytes]
) -> dict[int, str]:
    """Each comment's path. If its file is gone, that of the added file which is most like it."""
    paths = {each.id: each.path for each in comments}
    if not (lost := [each for each in comments if not is_on_disk(root, each.path)]):
        return paths
    added: list[str] = []
    with suppress(Failure):  # With no diff there is no rename to find, and the comments are stale.
        added = await added_paths(session.id)

    def new_names() -> dict[str, str]:
        return {
            source: likest(copies[source], ((p, present_content(root, p) or b"") for p in added))
            for source in {each.source for each in lost}
        }

    renamed = await trio.to_thread.run_sync(new_names, abandon_on_cancel=True)
    return paths | {each.id: renamed[each.source] or each.path for each in lost}
