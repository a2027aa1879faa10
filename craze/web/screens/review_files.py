"""A review's files as the page lays them out: which are open, and where each comment goes."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Self

from markupsafe import Markup

from craze.client.display.lexers import language_of
from craze.errors import Failure
from craze.tasks.comment_places import PlacedComment
from craze.tasks.review import Review, file_notes, why_no_lines
from craze.web.rendering import highlighted_lines
from craze.workspace.checkpoints.changes import path_shown
from craze.workspace.diffs.patch import FileDiff, Hunk, PatchLine, Side
from protocol.frozen import frozen

OPEN_LINES = 800
"""Files open by themselves up to this many lines in all. A file shows this many more at a tap."""


@frozen
class FileLines:
    """Lines of one file's change. As text, it is what a tapped line sends."""

    file_key: str
    side: Side
    first: int
    last: int

    @classmethod
    def parse(cls, text: str) -> Self | None:
        match text.split():
            case [key, side, first, last] if first.isdecimal() and last.isdecimal():
                return cls(key, "old" if side == "old" else "new", int(first), int(last))
        return None

    def __str__(self) -> str:
        return f"{self.file_key} {self.side} {self.first} {self.last}"

    def after_tap(self, tapped: Self) -> Self:
        """A second tap makes a range of one line, and a third starts again."""
        is_near = (self.file_key, self.side) == (tapped.file_key, tapped.side)
        if is_near and self.first == self.last:
            return type(self)(self.file_key, self.side, *sorted((self.first, tapped.first)))
        return tapped


@frozen(kw_only=True)
class ShownLine:
    at: FileLines
    sign: str
    html: Markup
    heading: str | None
    """The line starts a hunk, with this above it."""
    is_selected: bool
    comments: Sequence[PlacedComment]


@frozen(kw_only=True)
class ShownFile:
    key: str
    diff: FileDiff
    path: str
    notes: Sequence[str]
    is_viewed: bool
    is_open: bool
    lines: Sequence[ShownLine]
    lines_left: int
    why_no_lines: str
    comment_count: int
    other_comments: Sequence[PlacedComment]
    """Those whose lines are not shown."""


def key_of(file: FileDiff) -> str:
    """Names one change of one file, so that a tap on an old page cannot hit newer lines."""
    named = f"{file.fingerprint} {file.path}".encode(errors="replace")
    return hashlib.sha256(named).hexdigest()[:12]


def file_with_key(review: Review, key: str) -> FileDiff:
    if (file := next((each for each in review.files if key_of(each) == key), None)) is None:
        raise Failure("this file has changed since you opened it; choose the lines again")
    return file


def shown_files(
    review: Review, wanted_lines: Mapping[str, str], selected: FileLines | None
) -> Iterator[ShownFile]:
    """`wanted_lines` has, by a file's key, how many of its lines the user has asked for."""
    comments, room = defaultdict(list), OPEN_LINES
    for comment in review.comments:
        comments[comment.path].append(comment)
    for file in review.files:
        key, is_viewed = key_of(file), file.path in review.viewed
        size = sum(len(hunk.lines) for hunk in file.hunks)
        # A viewed file still takes its room, so that marking it opens no other.
        fits, room = room > 0, room - size
        most = OPEN_LINES if fits and not is_viewed else 0
        most = int(wanted_lines[key]) if wanted_lines.get(key, "").isdecimal() else most
        lines = list(_lines(file, key, most, comments[file.path], selected))
        placed = {comment.id for line in lines for comment in line.comments}
        yield ShownFile(
            key=key,
            diff=file,
            path=path_shown(file.path),
            notes=file_notes(file),
            is_viewed=is_viewed,
            is_open=most > 0,
            lines=lines,
            lines_left=size - len(lines),
            why_no_lines="" if size else why_no_lines(file),
            comment_count=len(comments[file.path]),
            other_comments=[each for each in comments[file.path] if each.id not in placed],
        )


def _lines(
    file: FileDiff,
    key: str,
    most: int,
    comments: Sequence[PlacedComment],
    selected: FileLines | None,
) -> Iterator[ShownLine]:
    ending_at = defaultdict(list)
    for comment in comments:
        if comment.is_in_diff:
            ending_at[comment.side, comment.last].append(comment)
    for hunk in file.hunks:
        if most <= 0:
            return
        coloured = _coloured(hunk, file.path, min(most, len(hunk.lines)))
        for index, (line, html) in enumerate(zip(hunk.lines, coloured, strict=False)):
            at = _place_of(line, key)
            yield ShownLine(
                at=at,
                sign=line.sign,
                html=html,
                heading=None if index else hunk.section,
                is_selected=selected is not None
                and (selected.file_key, selected.side) == (key, at.side)
                and selected.first <= at.first <= selected.last,
                comments=ending_at.get((at.side, at.first), ()),
            )
        most -= len(hunk.lines)


def _place_of(line: PatchLine, key: str) -> FileLines:
    if line.sign == "-":
        return FileLines(key, "old", line.old_number, line.old_number)
    return FileLines(key, "new", line.new_number, line.new_number)


@lru_cache(maxsize=512)
def _coloured(hunk: Hunk, path: str, count: int) -> list[Markup]:
    texts = [line.text.removesuffix("\r") for line in hunk.lines[:count]]
    return highlighted_lines(texts, language_of(path))
