"""The entries of the session or of one sub-agent, within the limits of retention.

A run is an entry that streamed chunks are still being added to. A placeholder stands for an entry
that a snapshot left out: it keeps the entry's weight, so a client drops what the host drops.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, overload

from protocol.control.snapshot import Compacting, Entry
from protocol.control.tools import Tool
from protocol.frozen import replace
from protocol.text import ELLIPSIS, head, size, tail
from protocol.times import Time
from protocol.transcript.retention import Bounds, weigh


class Slot:
    """Holds one entry and its weight. Without the entry, it is a placeholder.

    A run's chunks and changes wait here until someone reads the entry. So folding a chunk copies
    nothing, and a run that is dropped unread was never built.
    """

    __slots__ = ("_changes", "_chunk_bytes", "_chunks", "_cut_to", "_entry", "tool_id", "weight")

    def __init__(
        self,
        entry: Entry | None,
        weight: int,
        tool_id: str = "",
        changes: dict[str, Any] | None = None,
    ) -> None:
        self.weight = weight
        self.tool_id = tool_id
        self._entry = entry
        self._changes = changes or {}
        self._chunks: list[str] = []
        self._chunk_bytes = 0
        self._cut_to = 0

    @property
    def entry(self) -> Entry | None:
        if self._changes:
            self._apply_changes()
        return self._entry

    @property
    def is_placeholder(self) -> bool:
        return self._entry is None

    def put(self, entry: Entry) -> None:
        """Replace the entry, which the caller has just read."""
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
            self._changes["end"] = at
            if self._chunk_bytes > limit:
                self._apply_changes()

    def close(self, at: Time) -> None:
        """End the run. A thought lasts until whatever ends it."""
        if self._entry is None:
            return
        if self._entry.open and at:
            self._changes["end"] = at
        self._changes["open"] = self._changes["streaming"] = False
        if len(self._chunks) > 1:  # Many small strings take far more memory than their weight.
            self._apply_changes()

    def _apply_changes(self) -> None:
        assert self._entry is not None
        if self._chunks:
            text = "".join((self._entry.text, *self._chunks))
            if self._cut_to:
                text = ELLIPSIS + tail(text, self._cut_to - size(ELLIPSIS))
            self._changes.update(text=text, cut=bool(self._cut_to))
        self._entry = replace(self._entry, **self._changes)
        self._changes.clear()
        self._chunks.clear()
        self._chunk_bytes = 0


class Slots(Sequence[Entry]):
    """Placeholders, then entries, cheap to drop at the front. As a sequence, the entries alone."""

    def __init__(self) -> None:
        self._slots: list[Slot | None] = []
        self._start = 0
        self.placeholders = 0
        self.total = 0
        """How many slots there are, placeholders included."""

    def all(self) -> list[Slot]:
        return [slot for slot in self._slots if slot]

    def push(self, slot: Slot) -> None:
        self._slots.append(slot)
        self.total += 1
        if slot.is_placeholder:
            self.placeholders += 1

    def drop_oldest(self) -> Slot:
        slot, self._slots[self._start] = self._slots[self._start], None
        assert slot is not None
        self._start += 1
        self.total -= 1
        if self.placeholders:
            self.placeholders -= 1
        if self._start > self.total:  # Compacting this seldom keeps each drop's cost constant.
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
            return [self._entry_at(each) for each in self._indexes()[index]]
        return self._entry_at(self._indexes()[index])

    def __iter__(self) -> Iterator[Entry]:
        return iter(self[:])

    def __repr__(self) -> str:
        return repr(self[:])

    def _indexes(self) -> range:
        return range(self._start + self.placeholders, len(self._slots))

    def _entry_at(self, index: int) -> Entry:
        slot = self._slots[index]
        entry = slot.entry if slot else None
        assert entry is not None
        return entry


@cache
def _blank_run(kind: str) -> Entry:
    return Entry("", kind, open=kind == "thought", streaming=True)


class Transcript:
    """Only the fold changes a transcript. `new_id` gives the id of each new entry."""

    def __init__(self, bounds: Bounds, new_id: Callable[[], str]) -> None:
        self.revision = 0
        """Rises at every change."""
        self.trimmed = False
        """Whether retention has dropped entries."""
        self.compacting: Compacting | None = None
        self.open_kind = ""
        """The kind of the open run, or `""` if there is none."""
        self._bounds = bounds
        self._new_id = new_id
        self._slots = Slots()
        self._last = Slot(None, 0)
        self._tools: dict[str, Slot] = {}
        self._weight = 0

    @property
    def entries(self) -> Sequence[Entry]:
        """A live view, oldest first. An entry stays the same object until it changes."""
        return self._slots

    @property
    def windowed(self) -> bool:
        """Whether the host has earlier entries, which its snapshot left out."""
        return self._slots.placeholders > 0

    def tool(self, tool_id: str) -> Tool | None:
        """The present state of a call, if its entry is still held."""
        entry = slot.entry if (slot := self._tools.get(tool_id)) else None
        return entry.tool if entry else None

    def slots(self) -> list[Slot]:
        """The placeholders and the entries, oldest first."""
        return self._slots.all()

    def push(self, slot: Slot) -> None:
        """Add a slot as it is: nothing closes and nothing is dropped."""
        self._slots.push(slot)
        self._last = slot
        self._weight += slot.weight
        if slot.tool_id:
            self._tools[slot.tool_id] = slot

    def stream(self, kind: str, text: str, at: Time) -> None:
        """Extend the open run if it is of this kind, else begin one."""
        if not text:
            return
        if kind != self.open_kind:
            self.close(at)
            self.push(Slot(_blank_run(kind), 0, "", {"id": self._new_id(), "at": at}))
            self.open_kind = kind
        self._weight -= self._last.weight
        self._last.extend(text, at, self._bounds.run)
        self._weight += self._last.weight
        self._grew()

    def retract(self, count: int) -> None:
        """Take the last `count` bytes off the open reply. One that is at its limit goes whole."""
        if self.open_kind != "assistant" or count <= 0:
            return
        slot = self._last
        kept = max(slot.weight - count, 0) if slot.weight < self._bounds.run else 0
        if entry := slot.entry:
            slot.put(replace(entry, text=head(entry.text, kept), cut=False))
        self._weight -= slot.weight - kept
        slot.weight = kept
        self.revision += 1

    def close(self, at: Time) -> None:
        """End the open run."""
        if self.open_kind:
            self._last.close(at)
            self.open_kind = ""
            self.revision += 1

    def append(self, draft: Entry, at: Time) -> None:
        """Close the run, and add `draft` with its id and times filled in."""
        if draft.kind in ("note", "error") and not draft.text:
            return
        self.close(at)
        entry = replace(draft, id=self._new_id(), at=at, end=draft.end or at)
        self.push(Slot(entry, weigh(entry), entry.tool.id if entry.tool else ""))
        self._grew()

    def note(self, text: str, at: Time) -> None:
        self.append(Entry("", "note", text), at)

    def put_tool(self, tool: Tool, at: Time) -> None:
        """Replace the state of a call where it stands, or append it if it is new."""
        draft = Entry("", "tool", tool=tool)
        if (slot := self._tools.get(tool.id)) is None:
            self.append(draft, at)
            return
        self.close(at)
        self._weight -= slot.weight
        slot.weight = weigh(draft)
        self._weight += slot.weight
        if entry := slot.entry:
            slot.put(replace(entry, tool=tool))
        self.revision += 1

    def set_compacting(self, compacting: Compacting | None) -> None:
        if compacting != self.compacting:
            self.compacting = compacting
            self.revision += 1

    def trim(self, bounds: Bounds) -> list[Slot]:
        """Drop the oldest until the rest is within `bounds`, and return them. The newest stays."""
        dropped = []
        slots = self._slots
        while (self._weight > bounds.weight or slots.total > bounds.entries) and slots.total > 1:
            dropped.append(slot := slots.drop_oldest())
            self._weight -= slot.weight
            self._tools.pop(slot.tool_id, None)
            self.trimmed = True
        return dropped

    @property
    def open_bytes(self) -> int:
        """The weight of the open run."""
        return self._last.weight if self.open_kind else 0

    def shorten_open_run(self, text: str) -> Entry:
        """Replace the open run's text, for a reader that has already printed the rest."""
        assert self._last.entry
        self._last.put(entry := replace(self._last.entry, text=text))
        self._weight += size(text) - self._last.weight
        self._last.weight = size(text)
        return entry

    def _grew(self) -> None:
        self.revision += 1
        self.trim(self._bounds)
