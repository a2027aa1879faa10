"""The newest entries of one transcript that a snapshot has room for."""

from dataclasses import replace

from protocol import json_text
from protocol.codec import encode
from protocol.control.snapshot import TranscriptSnapshot
from protocol.transcript.slots import Slot
from protocol.transcript.transcript import Transcript


class Window:
    """Starts with every entry left out, and keeps count of its encoded size as it widens."""

    def __init__(self, transcript: Transcript, identity: TranscriptSnapshot) -> None:
        """`identity` has the members that a transcript does not know of itself."""
        self._slots = transcript.slots()
        self._open_kind = transcript.open_kind
        last = self._slots[-1].entry if self._slots else None
        self._state = replace(
            identity,
            stream_open=bool(self._open_kind),
            tail_cut=bool(last and last.streaming and last.cut),
            trimmed=transcript.trimmed,
            compacting=transcript.compacting,
        )
        self._dropped = len(self._slots)
        self._item_bytes = sum(map(_placeholder_bytes, self._slots))
        self._size = self._frame_bytes(self._dropped) + self._item_bytes

    def widen(self, room: float) -> int | None:
        """Take in the next older entry if it fits `room`, and return the bytes that this adds."""
        if not self._dropped or (slot := self._slots[self._dropped - 1]).entry is None:
            return None
        item_bytes = self._item_bytes + len(encode(slot.entry)) + 1 - _placeholder_bytes(slot)
        added = self._frame_bytes(self._dropped - 1) + item_bytes - self._size
        if added > room:
            return None
        self._dropped -= 1
        self._item_bytes = item_bytes
        self._size += added
        return added

    def fill(self, room: int) -> int:
        """Widen until an entry does not fit, and return the room that is left."""
        while (added := self.widen(room)) is not None:
            room -= added
        return room

    def snapshot(self) -> TranscriptSnapshot:
        return replace(
            self._flags(self._dropped),
            omitted=tuple(map(_placeholder, self._slots[: self._dropped])),
            entries=tuple(slot.entry for slot in self._slots[self._dropped :] if slot.entry),
        )

    def _flags(self, dropped: int) -> TranscriptSnapshot:
        omitted_run = self._open_kind if dropped == len(self._slots) else ""
        return replace(self._state, windowed=dropped > 0, dropped=dropped, omitted_run=omitted_run)

    def _frame_bytes(self, dropped: int) -> int:
        """The size without the items of the two lists, each of which counts with one comma."""
        flags = encode(self._flags(dropped))
        lists = len('"omitted":[]') * (dropped > 0)
        lists += len('"entries":[]') * (dropped < len(self._slots))
        return len(flags) + lists - (flags == b"{}" and lists > 0)


def _placeholder(slot: Slot) -> tuple[object, ...]:
    return (slot.weight, slot.tool_id) if slot.tool_id else (slot.weight,)


def _placeholder_bytes(slot: Slot) -> int:
    return len(json_text.dumps(_placeholder(slot))) + 1
