"""`ReviewView`: what the review screen shows, where its cursor is, and how that moves."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from craze.tasks.comment_places import PlacedComment
from craze.tui.review.rows import (
    Arrangement,
    CodeRow,
    CommentEditor,
    FileSection,
    ReviewRow,
)
from craze.workspace.diffs.patch import FileDiff, Side


class RowPosition(NamedTuple):
    file: int = 0
    row: int = 0


class LineRange(NamedTuple):
    side: Side
    first: int
    last: int


class _Bookmark(NamedTuple):
    """A row, described so that it can be found again: code by its number, the rest by value."""

    position: RowPosition
    path: str = ""
    row: ReviewRow | None = None
    side: Side = "new"
    number: int = 0


class ReviewView:
    """All files form one long document. Only those that are in view are turned into rows."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.branch = ""
        """Such as `craze/fix → main`."""
        self.scope_name = "reading the changes"
        self.notice = ""
        """What the diff leaves out."""
        self.is_loading = True
        self.can_edit = False
        """False if the changes can only be read, as those under another craze folder."""
        self.can_land = False
        self.sections: list[FileSection] = []
        self.comments: dict[str, tuple[PlacedComment, ...]] = {}
        """By path."""
        self.viewed = frozenset[str]()
        self.cursor = self.top = RowPosition()
        self.lines_above = 0
        """How many lines of the row at `top` are scrolled out of view."""
        self.side: Side = "new"
        self.range_start: RowPosition | None = None
        self.editor: CommentEditor | None = None
        self.is_split = False
        self.wants_split: bool | None = None
        """The user's choice. With None the width decides, as it does for `wants_file_list`."""
        self.wants_file_list: bool | None = None
        self.message, self.is_error = "", False
        self._folds: dict[str, bool] = {}
        """The files that the user folded or unfolded. The others are folded if they are viewed."""

    def show_message(self, message: str, *, is_error: bool = False) -> None:
        self.message, self.is_error = message, is_error

    @property
    def section(self) -> FileSection:
        """The file that the cursor is in. There must be one."""
        return self.sections[self.cursor.file]

    @property
    def row(self) -> ReviewRow | None:
        return self.row_at(self.cursor) if self.sections else None

    @property
    def comment_count(self) -> int:
        return sum(map(len, self.comments.values()))

    def is_folded(self, path: str) -> bool:
        return self._folds.get(path, path in self.viewed)

    def rows(self, file: int) -> Sequence[ReviewRow]:
        section = self.sections[file]
        editor = self.editor if self.editor and self.editor.path == section.path else None
        is_folded = self.is_folded(section.path) and not editor
        comments = self.comments.get(section.path, ())
        return section.rows(Arrangement(self.is_split, is_folded, comments, editor))

    def row_at(self, position: RowPosition) -> ReviewRow:
        return self.rows(position.file)[position.row]

    def positions(self, start: RowPosition, step: int) -> Iterator[RowPosition]:
        """Yield `start`, and then each row after it (1) or before it (-1)."""
        for file in range(start.file, len(self.sections) if step > 0 else -1, step):
            count = len(self.rows(file))
            first = start.row if file == start.file else 0 if step > 0 else count - 1
            yield from (RowPosition(file, n) for n in range(first, count if step > 0 else -1, step))

    def go_to_next(self, is_wanted: Callable[[ReviewRow], bool], step: int) -> bool:
        """Move to the nearest wanted row below (1) or above (-1). Return whether there is one."""
        others = (at for at in self.positions(self.cursor, step) if at != self.cursor)
        found = next((at for at in others if is_wanted(self.row_at(at))), None)
        self.cursor = found or self.cursor
        return found is not None

    def go_to_file(self, file: int) -> None:
        if 0 <= file < len(self.sections):
            self.cursor = self.top = RowPosition(file)
            self.lines_above, self.range_start = 0, None

    def go_to_path(self, path: str) -> None:
        self.go_to_file(next((n for n, each in enumerate(self.sections) if each.path == path), -1))

    def open_editor(self, editor: CommentEditor) -> None:
        self.range_start = None
        with self.keeping_place():
            self.editor = editor
            self._list_files()
        self.go_to_editor()

    def go_to_editor(self) -> None:
        assert self.editor
        file = [section.path for section in self.sections].index(self.editor.path)
        self.cursor = RowPosition(file, self.rows(file).index(self.editor))

    def close_editor(self) -> None:
        """Leave the cursor on the comment that was edited, or else on the row above the editor."""
        self.go_to_editor()
        if self.editor and not self.editor.existing:
            self.go_to_next(lambda _: True, -1)
        with self.keeping_place():
            self.editor = None

    def mark_viewed(self, is_viewed: bool) -> None:
        """Mark the cursor's file, which folds it, and move to the next that is not yet viewed."""
        path, here = self.section.path, self.cursor.file
        with self.keeping_place():
            self.viewed = self.viewed | {path} if is_viewed else self.viewed - {path}
            self._folds.pop(path, None)
        files = (*range(here + 1, len(self.sections)), *range(here))
        waiting = (file for file in files if self.sections[file].path not in self.viewed)
        self.go_to_file(next(waiting, here) if is_viewed else here)

    def fold(self, path: str, is_folded: bool) -> None:
        with self.keeping_place():
            self._folds[path] = is_folded

    def show_files(self, files: Iterable[FileDiff]) -> None:
        with self.keeping_place():
            self.sections = [FileSection(file.path, file) for file in files]
            self._list_files()

    def show_marks(self, comments: Iterable[PlacedComment], viewed: Iterable[str]) -> bool:
        """Show these comments and viewed marks. Return whether they differ from the last."""
        by_path = defaultdict[str, tuple[PlacedComment, ...]](tuple)
        for comment in comments:
            by_path[comment.path] += (comment,)
        if (marks := (dict(by_path), frozenset(viewed))) == (self.comments, self.viewed):
            return False
        with self.keeping_place():
            self.comments, self.viewed = marks
            self._list_files()
        return True

    @contextmanager
    def keeping_place(self) -> Iterator[None]:
        """Keep the cursor, the range and the scroll on their lines, while a block changes rows."""
        cursor, top = self._bookmark(self.cursor), self._bookmark(self.top)
        range_start = self._bookmark(self.range_start) if self.range_start else None
        yield
        self.cursor, self.top = self._find(cursor), self._find(top)
        self.range_start = self._find(range_start) if range_start else None

    def side_of(self, row: CodeRow) -> Side:
        """Return the side of `row` that the cursor is on, or would be on."""
        is_old = row.new is None or (self.side == "old" and self.is_split and row.old is not None)
        return "old" if is_old else "new"

    def selected_rows(self) -> range:
        """Return the rows of the cursor's file that are in the range, or else the cursor's own."""
        start = self.range_start or self.cursor
        ends = (start.row if start.file == self.cursor.file else self.cursor.row, self.cursor.row)
        return range(min(ends), max(ends) + 1)

    def selected_code(self) -> list[CodeRow]:
        rows = self.rows(self.cursor.file) if self.sections else ()
        chosen = (rows[at] for at in self.selected_rows() if rows)
        return [row for row in chosen if isinstance(row, CodeRow)]

    def selected_lines(self) -> LineRange | None:
        """Return the lines to comment on. Of a range with both old and new lines, it is the new."""
        if not (rows := self.selected_code()):
            return None
        side: Side = "new" if any(self.side_of(row) == "new" for row in rows) else "old"
        numbers = [number for row in rows if (number := self.section.number(row, side))]
        return LineRange(side, numbers[0], numbers[-1])

    def _list_files(self) -> None:
        """Order the files by folder. Those that only have comments are listed too."""
        sections = [section for section in self.sections if section.diff]
        others = self.comments.keys() | ({self.editor.path} if self.editor else set())
        others -= {section.path for section in sections}
        sections += [FileSection(path, None) for path in others]
        self.sections = sorted(sections, key=lambda section: section.path.rpartition("/")[::2])

    def _bookmark(self, position: RowPosition) -> _Bookmark:
        if not self.sections:
            return _Bookmark(position)
        section, row = self.sections[position.file], self.row_at(position)
        if not isinstance(row, CodeRow):
            return _Bookmark(position, section.path, row)
        side = self.side_of(row)
        return _Bookmark(position, section.path, None, side, section.number(row, side))

    def _find(self, mark: _Bookmark) -> RowPosition:
        """Return where a bookmarked row is now, or the nearest place if it has gone."""
        paths = [section.path for section in self.sections]
        if mark.path not in paths:
            return RowPosition(max(min(mark.position.file, len(paths) - 1), 0))
        file = paths.index(mark.path)
        section, rows = self.sections[file], self.rows(file)
        same = (
            at
            for at, row in enumerate(rows)
            if row == mark.row
            or (isinstance(row, CodeRow) and 0 < mark.number <= section.number(row, mark.side))
        )
        return RowPosition(file, next(same, min(mark.position.row, len(rows) - 1)))
