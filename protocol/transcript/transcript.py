"""The entries of the main session or of one sub-agent: runs, tool calls and retention."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from protocol.control.snapshot import Compacting, Entry
from protocol.control.tools import Tool
from protocol.text import head, size
from protocol.times import Time
from protocol.transcript.retention import Bounds, weigh
from protocol.transcript.slots import Slot, Slots


class Transcript:
    """Only the fold changes it. `new_id` names each entry that it creates."""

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
        """All that counts toward retention, oldest first."""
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
            entry = Entry(self._new_id(), kind, at=at, open=kind == "thought", streaming=True)
            self.push(Slot(entry, 0))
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
        """End the open run. A thought lasts until whatever ends it."""
        if not self.open_kind:
            return
        if entry := self._last.entry:
            end = at if entry.open and at else entry.end
            self._last.put(replace(entry, end=end, open=False, streaming=False))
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
        while self._is_over(bounds) and self._slots.total > 1:
            dropped.append(slot := self._slots.drop_oldest())
            self._weight -= slot.weight
            self._tools.pop(slot.tool_id, None)
            self.trimmed = True
        return dropped

    @property
    def open_bytes(self) -> int:
        """The weight of the open run."""
        return self._last.weight if self.open_kind else 0

    def shorten_open_run(self, text: str) -> Entry:
        """For a reader that has passed on the rest of it."""
        assert self._last.entry
        self._last.put(entry := replace(self._last.entry, text=text))
        self._weight += size(text) - self._last.weight
        self._last.weight = size(text)
        return entry

    def _grew(self) -> None:
        self.revision += 1
        if self._is_over(self._bounds):
            self.trim(self._bounds)

    def _is_over(self, bounds: Bounds) -> bool:
        return self._weight > bounds.weight or self._slots.total > bounds.entries
