"""`TranscriptSearch`: finding text in the transcript on screen, from its end upwards."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from craze.system.terminal_text import cells
from craze.tui.state.document import Document, DocumentPosition, order_of
from craze.tui.state.draft import Draft
from craze.tui.state.local_log import Folds, paths_of
from craze.tui.state.viewport import Viewport
from craze.tui.text.spans import Line, plain
from protocol.control.snapshot import Entry

_MARKUP = str.maketrans("", "", "*`")


@dataclass
class TranscriptSearch:
    query: Draft = field(default_factory=Draft)
    found: DocumentPosition | None = None
    note: str = ""

    def columns(self, line: Line) -> list[tuple[int, int]]:
        """Return the start and end column of each match in `line`."""
        text = plain(line)
        matches = re.finditer(re.escape(self.query.text), text, re.IGNORECASE)
        return [(cells(text[: m.start()]), cells(text[: m.end()])) for m in matches if m.group()]

    def restart(self, viewport: Viewport, folds: Folds) -> None:
        self.found, self.note = None, ""
        if self.query.text:
            self.step(viewport, folds, -1)

    def begin_at(self, entry: Entry, viewport: Viewport, folds: Folds) -> None:
        """Go to the first match in `entry`, or to its start if the match is not drawn."""
        self.found = next(iter(self._positions(viewport.document, entry, folds)), None)
        viewport.show(self.found or DocumentPosition(order_of(entry)), above=viewport.height // 2)

    def step(self, viewport: Viewport, folds: Folds, direction: int) -> None:
        """Go to the next match above (-1) or below (1)."""
        position = next(self._matches(viewport.document, folds, direction), None)
        self.note = "" if position else "no more matches" if self.found else "no match"
        if position:
            self.found = position
            if all(row.position != position for row in viewport.page()):
                viewport.show(position, above=viewport.height // 2)

    def _matches(
        self, document: Document, folds: Folds, direction: int
    ) -> Iterator[DocumentPosition]:
        query, at = self.query.text.lower().translate(_MARKUP), self.found
        for entry in list(document.entries())[::direction]:
            if at and (order_of(entry) < at.entry if direction > 0 else order_of(entry) > at.entry):
                continue
            if query in _source(entry).lower().translate(_MARKUP):
                for position in self._positions(document, entry, folds)[::direction]:
                    if at is None or (position > at if direction > 0 else position < at):
                        yield position

    def _positions(self, document: Document, entry: Entry, folds: Folds) -> list[DocumentPosition]:
        """Return the entry's matching rows, and unfold it if that is what reveals a match."""
        for _ in range(2):
            positions = [
                DocumentPosition(order_of(entry), index, number)
                for index, part in enumerate(document.parts(entry))
                for number, line in enumerate(part())
                if self.columns(line)
            ]
            if positions:
                return positions
            folds.toggle(entry.id)
        return []


def _source(entry: Entry) -> str:
    texts = [entry.text]
    if plan := entry.plan:
        texts += [plan.name, plan.overview, plan.plan, *(todo.content for todo in plan.todos)]
    if tool := entry.tool:
        texts += [tool.title, tool.raw_input, tool.content_text, *paths_of(tool)]
        texts += [text for diff in tool.diffs for text in (diff.old_text, diff.new_text)]
        if output := tool.output:
            texts += [output.stdout, output.stderr, output.content]
    return "\n".join(texts)
