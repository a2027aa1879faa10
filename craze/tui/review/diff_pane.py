"""`DiffPane`: scrolls through a review's rows, and draws those that are in view."""

from collections.abc import Iterator
from itertools import islice

from craze.tui.frame import Frame
from craze.tui.review.row_painter import RowPainter
from craze.tui.review.rows import CodeRow, CommentEditor, FileRow, NoteRow
from craze.tui.review.view import ReviewView, RowPosition

_MARGIN = 2
"""Lines kept in view beyond the cursor. The top one is covered by the file's heading."""


class DiffPane:
    """Its size is that of the last frame."""

    def __init__(self, view: ReviewView, painter: RowPainter) -> None:
        self._view, self._painter = view, painter
        self.height = 1
        self._shown: list[RowPosition] = []
        """The row on each line of the last frame."""
        self._followed: object = None

    def render(self, width: int, height: int) -> Frame:
        view = self._view
        self._painter.width, self.height = width, height
        if (wanted := (view.cursor, width, height, self._editor_state())) != self._followed:
            self._followed = wanted
            self._bring_into_view(view.cursor)
        view.lines_above = min(view.lines_above, self._height_of(view.top) - 1)
        frame, self._shown = Frame(), []
        for position in view.positions(view.top, 1):
            frame.add(part := self._painter.paint(position))
            self._shown += [position] * len(part.lines)
            if len(frame.lines) >= view.lines_above + height:
                break
        part_in_view = slice(view.lines_above, view.lines_above + height)
        frame.lines, self._shown = frame.lines[part_in_view], self._shown[part_in_view]
        if frame.cursor:
            x, y = frame.cursor[0], frame.cursor[1] - view.lines_above
            frame.cursor = (x, y) if 0 < y < height else None
        if view.row_at(view.top) != NoteRow():  # The heading stays while its file scrolls.
            self._shown[0] = RowPosition(view.top.file)
            frame.lines[0] = self._painter.paint(self._shown[0]).lines[0]
        return frame

    def row_on(self, line: int) -> RowPosition | None:
        """Return the row that was drawn on a line of the pane, if it is still there."""
        view, at = self._view, self._shown[line] if 0 <= line < len(self._shown) else None
        return (
            at if at and at.file < len(view.sections) and at.row < len(view.rows(at.file)) else None
        )

    def move(self, step: int) -> None:
        """Move the cursor one row. A row that goes on out of view is scrolled through first."""
        view = self._view
        edge = self.row_on(self.height - 1) if step > 0 else view.top
        if view.cursor == edge and self._height_of(view.cursor) > self.height - 2 * _MARGIN:
            self._scroll(step)
        elif view.range_start is None:
            view.go_to_next(lambda row: row != NoteRow(), step)
        else:
            before = view.cursor
            view.go_to_next(lambda row: isinstance(row, CodeRow | FileRow), step)
            view.cursor = view.cursor if isinstance(view.row, CodeRow) else before

    def page(self, step: int) -> None:
        """Scroll a page. If there is no more, go to the first or the last row."""
        before = (self._view.top, self._view.lines_above)
        self.scroll(step * max(self.height - _MARGIN, 1))
        if before == (self._view.top, self._view.lines_above):
            self.go_to_end(step)

    def go_to_end(self, step: int) -> None:
        view = self._view
        view.cursor, view.range_start = RowPosition(), None
        if step > 0:
            last = len(view.sections) - 1
            view.cursor = RowPosition(last, len(view.rows(last)) - 1)
            if view.row == NoteRow():
                self.move(-1)

    def scroll(self, lines: int) -> None:
        """Scroll, and take the cursor along if it would leave the view."""
        view = self._view
        self._scroll(lines)
        in_view = [at for at, _ in islice(self._lines_from_top(), self.height)]
        if view.editor is None and view.range_start is None:
            first = in_view[0 if view.top.row == 0 else min(1, len(in_view) - 1)]
            view.cursor = min(max(view.cursor, first), in_view[-1])
            self._followed = (view.cursor, self._painter.width, self.height, None)

    def _scroll(self, lines: int) -> None:
        view = self._view
        if lines < 0:
            view.top, view.lines_above = self._above(view.top, view.lines_above, -lines)
        else:
            ahead = list(islice(self._lines_from_top(), lines + self.height))
            view.top, view.lines_above = ahead[max(len(ahead) - self.height, 0)]

    def _bring_into_view(self, position: RowPosition) -> None:
        """Scroll as little as shows all of a row, or its start. After a jump it is higher up."""
        view, last_line = self._view, self._height_of(position) - 1
        top = (view.top, view.lines_above)
        is_heading = position.row == 0
        latest = self._above(position, 0, 0 if is_heading else min(_MARGIN, self.height - 1))
        earliest = self._above(position, last_line, self.height - 1 - _MARGIN)
        if top < self._above(*earliest, _MARGIN) or self._above(*top, _MARGIN + 1) > latest:
            view.top, view.lines_above = self._above(position, 0, self.height // 3)
            left = len(list(islice(self._lines_from_top(), self.height)))
            top = self._above(view.top, view.lines_above, self.height - left)
        view.top, view.lines_above = min(max(top, earliest), latest)

    def _above(self, position: RowPosition, line: int, count: int) -> tuple[RowPosition, int]:
        """Return the row and its line that are `count` lines higher, or the very first."""
        line -= max(count, 0)
        for earlier in islice(self._view.positions(position, -1), 1, None):
            if line >= 0:
                break
            position, line = earlier, line + self._height_of(earlier)
        return position, max(line, 0)

    def _lines_from_top(self) -> Iterator[tuple[RowPosition, int]]:
        view = self._view
        for position in view.positions(view.top, 1):
            height = self._height_of(position)
            first = min(view.lines_above, height - 1) if position == view.top else 0
            yield from ((position, line) for line in range(first, height))

    def _height_of(self, position: RowPosition) -> int:
        return len(self._painter.paint(position).lines)

    def _editor_state(self) -> object:
        """Return a value that changes with each key typed into a comment."""
        row = self._view.row
        return (row.draft.text, row.draft.cursor) if isinstance(row, CommentEditor) else None
