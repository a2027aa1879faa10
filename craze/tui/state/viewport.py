"""`Viewport`: which rows of a transcript are on screen, and which text is selected."""

from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import NamedTuple

from craze.tui.state.document import FIRST, Document, DocumentPosition, DocumentRow
from craze.tui.text.spans import plain, split_at
from protocol.control.snapshot import Entry
from protocol.frozen import frozen

_WHOLE_ROW = 10_000


class Cell(NamedTuple):
    position: DocumentPosition
    column: int


@frozen
class TextSelection:
    """The text from where a drag began (`anchor`) to where it is now (`head`), both included."""

    anchor: Cell
    head: Cell

    def columns(self, position: DocumentPosition) -> tuple[int, int] | None:
        """Return the start and end column of the selection in one row, or None if it has none."""
        first, last = sorted((self.anchor, self.head))
        if not first.position <= position <= last.position:
            return None
        start = first.column if position == first.position else 0
        return start, last.column + 1 if position == last.position else _WHOLE_ROW

    def text(self, document: Document) -> str:
        first, last = sorted((self.anchor, self.head))
        pieces = []
        for row in takewhile(
            lambda row: row.position <= last.position, document.down_from(first.position)
        ):
            start, end = self.columns(row.position) or (0, 0)
            pieces.append(plain(split_at(split_at(row.line, end)[0], start)[1]).rstrip())
        return "\n".join(pieces)


@dataclass
class Viewport:
    """A scrolling window on a `Document`. Each frame sets `document`, `height` and `screen_row`."""

    top: DocumentPosition | None = None
    """The first row in view, or None while the view follows the end."""
    selection: TextSelection | None = None
    pinned: Entry | None = None
    """A copy of the streaming reply, kept while it is read, since a long one loses its start."""
    growing: Entry | None = None
    """The streaming reply as it was last drawn, which frames that echo a key reuse."""
    document: Document = field(default_factory=Document)
    height: int = 0
    screen_row: int = 0
    """The row of the screen on which the viewport starts."""

    def page(self) -> list[DocumentRow]:
        """Return the rows in view. If they reach the end, the viewport follows the end again."""
        if self.top:
            rows = list(islice(self.document.down_from(self.top), self.height + 1))
            if len(rows) > self.height:
                return rows[:-1]
            self.follow()
        return list(islice(self.document.up_from(), self.height))[::-1]

    def follow(self) -> None:
        self.top = self.pinned = None

    def scroll(self, rows: int) -> None:
        if page := self.page():
            self.show(page[0].position, above=-rows)

    def scroll_pages(self, pages: int) -> None:
        self.scroll(pages * max(self.height - 2, 1))

    def scroll_to_start(self) -> None:
        self.top = DocumentPosition(FIRST)

    def show(self, position: DocumentPosition, *, above: int) -> None:
        """Scroll so that `position` has `above` rows above it."""
        walk = self.document.up_from(position) if above > 0 else self.document.down_from(position)
        rows = list(islice(walk, above if above > 0 else 1 - above))
        self.top = rows[-1].position if rows else position

    def cell_at(self, x: int, y: int) -> Cell | None:
        """Return the cell in view that is nearest to a point on the screen."""
        page = self.page()
        return (
            Cell(page[max(min(y - self.screen_row, len(page) - 1), 0)].position, x)
            if page
            else None
        )
