"""Which rows of a document are in view, and which of them are selected."""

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
    anchor: Cell
    head: Cell

    def columns(self, position: DocumentPosition) -> tuple[int, int] | None:
        """The selected cells of one row, as a start and an end. Both ends of a drag count."""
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
    top: DocumentPosition | None = None
    """None while the view follows the end."""
    selection: TextSelection | None = None
    pinned: Entry | None = None
    """A long reply loses its start as it grows. One that is being read is held as it was."""
    growing: Entry | None = None
    """The reply that is arriving, as it was last drawn."""
    document: Document = field(default_factory=Document)
    height: int = 0
    screen_row: int = 0
    """The last three are as of the latest frame."""

    def page(self) -> list[DocumentRow]:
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
        """Scroll so that `place` has that many rows above it."""
        walk = self.document.up_from(position) if above > 0 else self.document.down_from(position)
        rows = list(islice(walk, above if above > 0 else 1 - above))
        self.top = rows[-1].position if rows else position

    def cell_at(self, x: int, y: int) -> Cell | None:
        """The nearest cell in view."""
        page = self.page()
        return (
            Cell(page[max(min(y - self.screen_row, len(page) - 1), 0)].position, x)
            if page
            else None
        )
