"""`Document`: a transcript as rows that are rendered lazily, up or down from any position.

Only the rows that a caller iterates over are rendered, so a frame costs the same however long the
transcript is.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple, TypeAlias

from craze.tui.text.spans import Line
from protocol.control.snapshot import Entry
from protocol.frozen import frozen

EntryOrder: TypeAlias = tuple[int, int]
"""An entry's id as numbers: its event's sequence number, and its index in that event."""
Part: TypeAlias = Callable[[], Sequence[Line]]
"""A piece of an entry, which renders its lines when it is called."""
FIRST: EntryOrder = (-1, 0)
_LAST: EntryOrder = (2**63, 0)
_TERSE_KINDS = ("tool", "thought", "note", "error")


class DocumentPosition(NamedTuple):
    """A row's address. It stays valid while other entries are added or dropped."""

    entry: EntryOrder
    part: int = -1
    """The index of the part. -1 is the blank row before the entry."""
    line: int = 0


class DocumentRow(NamedTuple):
    position: DocumentPosition
    line: Line


def order_of(entry: Entry) -> EntryOrder:
    seq, _, index = entry.id.partition(".")
    return (int(seq), int(index)) if seq.isdecimal() and index.isdecimal() else (0, 0)


@frozen
class Document:
    sources: Sequence[Sequence[Entry]] = ()
    """Sorted lists of entries to merge, such as the session's and this terminal's own notes."""
    parts: Callable[[Entry], Sequence[Part]] = lambda _: ()
    floor: EntryOrder = FIRST
    """Entries before this one are hidden, after `/clear`."""

    def down_from(self, start: DocumentPosition) -> Iterator[DocumentRow]:
        """Yield the rows from `start` to the end."""
        above = next(self._older((start.entry[0], start.entry[1] - 1)), None)
        for previous, entry in pairwise(chain([above], self.entries(start.entry))):
            assert entry
            order = order_of(entry)
            for index, part in enumerate(self._spaced_parts(entry, previous), -1):
                if (order, index) >= start[:2]:
                    yield from (row for row in _rows(order, index, part) if row.position >= start)

    def up_from(self, end: DocumentPosition | None = None) -> Iterator[DocumentRow]:
        """Yield the rows above `end`, nearest first."""
        end = end or DocumentPosition(_LAST)
        for entry, previous in pairwise(chain(self._older(end.entry), [None])):
            assert entry
            order = order_of(entry)
            for index, part in reversed([*enumerate(self._spaced_parts(entry, previous), -1)]):
                if (order, index) <= end[:2]:
                    rows = reversed(_rows(order, index, part))
                    yield from (row for row in rows if row.position < end)

    def entries(self, start: EntryOrder = FIRST) -> Iterator[Entry]:
        def newer(source: Sequence[Entry]) -> Iterator[Entry]:
            first = bisect_left(source, max(start, self.floor), key=order_of)
            return (source[index] for index in range(first, len(source)))

        return heapq.merge(*map(newer, self.sources), key=order_of)

    def _older(self, start: EntryOrder) -> Iterator[Entry]:
        def older(source: Sequence[Entry]) -> Iterator[Entry]:
            first = bisect_left(source, self.floor, key=order_of) if self.floor > FIRST else 0
            end = len(source) if start == _LAST else bisect_right(source, start, key=order_of)
            return (source[index] for index in reversed(range(first, end)))

        return heapq.merge(*map(older, self.sources), key=order_of, reverse=True)

    def _spaced_parts(self, entry: Entry, previous: Entry | None) -> list[Part]:
        """Return the entry's parts, after a blank row except between two short entries."""
        is_tight = previous is None or (
            previous.kind in _TERSE_KINDS and entry.kind in _TERSE_KINDS
        )
        parts = self.parts(entry)
        return [lambda: () if is_tight or not parts else ((),), *parts]


def _rows(order: EntryOrder, index: int, part: Part) -> list[DocumentRow]:
    return [
        DocumentRow(DocumentPosition(order, index, number), line)
        for number, line in enumerate(part())
    ]
