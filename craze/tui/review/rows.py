"""`FileSection`: one file of a review as the rows that the cursor moves through.

A row is one thing, such as a line of code or a comment. It may wrap to several lines on screen.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from craze.tasks.comment_places import PlacedComment
from craze.tasks.review import why_no_lines
from craze.tui.review.hunk_text import HunkText, LinePair, visible
from craze.tui.state.draft import Draft
from craze.workspace.checkpoints.changes import path_shown
from craze.workspace.diffs.patch import FileDiff, PatchLine, Side
from protocol.frozen import frozen


@frozen
class FileRow:
    """The file's heading."""


@frozen
class GapRow:
    """The unchanged lines that are left out above a hunk."""

    hunk: int
    skipped: int


@dataclass(slots=True)
class CodeRow:
    """A line of a hunk, or two side by side. `old` and `new` are indexes in that hunk."""

    hunk: int
    old: int | None
    new: int | None
    is_first_change: bool
    """It is the first row of its hunk that has a changed line."""

    def on(self, side: Side) -> int | None:
        return self.old if side == "old" else self.new


@frozen
class CommentRow:
    comment: PlacedComment
    side: Side | None
    """The side whose line it is under. None if that line is not shown: it is under the heading."""


@dataclass(eq=False)
class CommentEditor:
    """A comment that is being written. It is a row too."""

    path: str
    side: Side
    first: int
    last: int
    save: Callable[[str], Awaitable[object]]
    existing: PlacedComment | None = None
    draft: Draft = field(default_factory=Draft)

    @property
    def is_changed(self) -> bool:
        return self.draft.text.strip() not in ("", self.existing and self.existing.text)


@frozen
class NoteRow:
    """Words in place of lines, or with no text, the space before the next file."""

    text: str = ""


ReviewRow: TypeAlias = FileRow | GapRow | CodeRow | CommentRow | CommentEditor | NoteRow


@frozen
class Arrangement:
    """All that a file's rows depend on, besides its diff."""

    is_split: bool
    is_folded: bool
    comments: tuple[PlacedComment, ...]
    editor: CommentEditor | None


class FileSection:
    """`diff` is None for a file that has comments, but no change in what is being shown."""

    def __init__(self, path: str, diff: FileDiff | None) -> None:
        self.path, self.diff = path, diff
        self.shown_path = visible(path_shown(path))
        self.hunks = diff.hunks if diff else ()
        self._arrangement: Arrangement | None = None
        self._rows: list[ReviewRow] = []

    @cached_property
    def texts(self) -> list[HunkText]:
        return [HunkText(self.path, hunk.lines) for hunk in self.hunks]

    @cached_property
    def digits(self) -> int:
        """The width of the file's line numbers."""
        lines = self.hunks[-1].lines if self.hunks else ()
        return max([3, *(len(str(max(line.old_number, line.new_number))) for line in lines)])

    @cached_property
    def has_both_sides(self) -> bool:
        """False for a new or a deleted file, which would leave one of two columns empty."""
        return self.diff is not None and self.diff.status not in ("added", "deleted")

    def line(self, row: CodeRow, side: Side) -> PatchLine | None:
        index = row.on(side)
        return None if index is None else self.hunks[row.hunk].lines[index]

    def number(self, row: CodeRow, side: Side) -> int:
        """Return the row's line number on one side, or 0 if it has no line there."""
        line = self.line(row, side)
        return 0 if line is None else line.old_number if side == "old" else line.new_number

    def rows(self, arrangement: Arrangement) -> Sequence[ReviewRow]:
        if arrangement != self._arrangement:
            self._arrangement = arrangement
            body = () if arrangement.is_folded else (*self._body(arrangement), NoteRow())
            self._rows = [FileRow(), *body]
        return self._rows

    def _body(self, arrangement: Arrangement) -> list[ReviewRow]:
        editor = arrangement.editor
        below = defaultdict[tuple[Side, int], list[PlacedComment | CommentEditor]](list)
        for comment in arrangement.comments:
            is_edited = editor and editor.existing and editor.existing.id == comment.id
            line = comment.last if comment.is_in_diff else -1
            below[comment.side, line].append(editor if editor and is_edited else comment)
        if editor and not any(editor in each for each in below.values()):
            below[editor.side, editor.last].append(editor)
        rows: list[ReviewRow] = []
        for row in self._hunk_rows(arrangement.is_split and self.has_both_sides):
            rows.append(row)
            if below and isinstance(row, CodeRow):
                for side in SIDES:
                    notes = below.pop((side, self.number(row, side)), ())
                    rows += [_row_of(note, side) for note in notes]
        unplaced = [_row_of(note, None) for notes in below.values() for note in notes]
        return [*unplaced, *(rows or [NoteRow(self._why_no_lines())])]

    def _hunk_rows(self, is_split: bool) -> Iterator[GapRow | CodeRow]:
        next_line = 1
        for number, hunk in enumerate(self.hunks):
            if hunk.old_start > next_line:
                yield GapRow(number, hunk.old_start - next_line)
            next_line = hunk.old_start + hunk.old_count
            pairs = self.texts[number].pairs if is_split else list(_one_column(hunk.lines))
            first = next((pair for pair in pairs if pair.old != pair.new), None)
            yield from (CodeRow(number, *pair, pair is first) for pair in pairs)

    def _why_no_lines(self) -> str:
        if self.diff is None:
            return "This file is not among these changes."
        return why_no_lines(self.diff)


SIDES: tuple[Side, Side] = ("old", "new")


def _one_column(lines: Sequence[PatchLine]) -> Iterator[LinePair]:
    for at, line in enumerate(lines):
        yield LinePair(None if line.sign == "+" else at, None if line.sign == "-" else at)


def _row_of(note: PlacedComment | CommentEditor, side: Side | None) -> ReviewRow:
    return note if isinstance(note, CommentEditor) else CommentRow(note, side)
