"""Where a transcript keeps its entries: a list that is also cheap to drop from at the front."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import overload

from protocol.control.snapshot import Entry
from protocol.text import ELLIPSIS, size, tail
from protocol.times import Time


class Slot:
    """The place of one entry. Without the entry it is a placeholder, which only has weight."""

    __slots__ = ("_chunk_bytes", "_chunks", "_cut_to", "_end", "_entry", "tool_id", "weight")

    def __init__(self, entry: Entry | None, weight: int, tool_id: str = "") -> None:
        self.weight = weight
        self.tool_id = tool_id
        self._entry = entry
        # Chunks wait here until someone reads the entry, so that folding one copies nothing.
        self._chunks: list[str] = []
        self._chunk_bytes = 0
        self._end: Time = ""
        self._cut_to = 0

    @property
    def entry(self) -> Entry | None:
        if self._chunks:
            self._join_chunks()
        return self._entry

    def put(self, entry: Entry) -> None:
        self._entry = entry

    def extend(self, text: str, at: Time, limit: int) -> None:
        """Add a chunk to a run that keeps its last `limit` bytes."""
        added = size(text)
        self.weight += added
        if self.weight > limit:
            self.weight = self._cut_to = limit
        if self._entry is not None:
            self._chunks.append(text)
            self._chunk_bytes += added
            self._end = at
            if self._chunk_bytes > limit:
                self._join_chunks()

    def _join_chunks(self) -> None:
        assert self._entry is not None
        text = "".join((self._entry.text, *self._chunks))
        if self._cut_to:
            text = ELLIPSIS + tail(text, self._cut_to - size(ELLIPSIS))
        self._entry = replace(self._entry, text=text, end=self._end, cut=bool(self._cut_to))
        self._chunks.clear()
        self._chunk_bytes = 0


class Slots(Sequence[Entry]):
    """Placeholders, then entries. Read as a sequence, it is a live view of the entries alone."""

    def __init__(self) -> None:
        self._slots: list[Slot | None] = []
        self._start = 0
        self.placeholders = 0

    @property
    def total(self) -> int:
        """How many slots there are, placeholders included."""
        return len(self._slots) - self._start

    def all(self) -> list[Slot]:
        return [slot for slot in self._slots if slot]

    def push(self, slot: Slot) -> None:
        self._slots.append(slot)
        self.placeholders += slot.entry is None

    def drop_oldest(self) -> Slot:
        slot, self._slots[self._start] = self._slots[self._start], None
        assert slot is not None
        self._start += 1
        self.placeholders = max(0, self.placeholders - 1)
        if self._start > self.total:  # Only now, so that each drop pays for moving one slot.
            del self._slots[: self._start]
            self._start = 0
        return slot

    def __len__(self) -> int:
        return self.total - self.placeholders

    @overload
    def __getitem__(self, index: int) -> Entry: ...
    @overload
    def __getitem__(self, index: slice) -> list[Entry]: ...
    def __getitem__(self, index: int | slice) -> Entry | list[Entry]:
        if isinstance(index, slice):
            return [self._entry_at(place) for place in self._places()[index]]
        return self._entry_at(self._places()[index])

    def __iter__(self) -> Iterator[Entry]:
        return iter(self[:])

    def __repr__(self) -> str:
        return repr(self[:])

    def _places(self) -> range:
        return range(self._start + self.placeholders, len(self._slots))

    def _entry_at(self, place: int) -> Entry:
        slot = self._slots[place]
        entry = slot.entry if slot else None
        assert entry is not None
        return entry
