"""Reading a journal's events quickly, forward as it grows or backward from its end.

Most lines of a long journal are chunks of streamed text. Consecutive chunks are matched by one
regular expression and returned as just two events, which give the same transcript as all of them
would.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from craze.store.journal_reader import blocks, blocks_backward
from protocol import json_text
from protocol.codec import from_json
from protocol.control.events import Event, TextEvent, ThoughtEvent
from protocol.patterns import lazy_pattern

_Found: TypeAlias = tuple[int, int, Event]
"""The offset in its block where an event's line ends, the event's seq, and the event."""

_REPLAYED = b'"replayed":true'  # Inside a JSON string its quotes would be escaped.
_CHUNK = rb'\{"ts":"[^"]*+","type":"event","seq":\d++,"at":"[^"]*+","eventType":"%b","event":\{'
_CHUNK += rb'"type":"\1","at":"[^"]*+"%b,"text":".*+\n'
_FIRST_CHUNK = _CHUNK % (b"(text|thought)", rb'((?:,"agent":"[^"]*+")?(?:,"replayed":true)?)')
_CHUNK_RUN = lazy_pattern(_FIRST_CHUNK + b"(?:%b){2,}" % (_CHUNK % (rb"\1", rb"\2")))
_CHUNK_TEXT = lazy_pattern(rb',"text":"(.*)"\}\}\n')


class EventReader:
    """Iterates over a journal's events from `offset`. Iterating again gives the new ones."""

    def __init__(self, path: Path, offset: int = 0, *, with_replay: bool) -> None:
        """Unless `with_replay` is set, what the agent replayed on a load is left out."""
        self.offset = offset
        """The offset just past the last whole line that was read."""
        self.damaged = 0
        """How many lines could not be understood. They are skipped."""
        self._path, self._with_replay = path, with_replay

    def __iter__(self) -> Iterator[tuple[int, Event]]:
        """Yield each event with its seq. Raises `UnreadableJournal`."""
        for block in blocks(self._path, self.offset):
            start = self.offset
            for end, seq, event in self._events_in(block):
                self.offset = start + end
                yield seq, event
            self.offset = start + len(block)

    def backward(self) -> Iterator[Event]:
        """Yield the events from the last to the first. Raises `UnreadableJournal`."""
        for block in blocks_backward(self._path):
            yield from reversed([event for _, _, event in self._events_in(block)])

    def _events_in(self, block: bytes) -> Iterator[_Found]:
        if not self._with_replay and block.count(_REPLAYED) == block.count(b"\n"):
            return
        start = 0
        while start < len(block):
            run = _CHUNK_RUN.match(block, start)
            end = run.end() if run else block.index(b"\n", start) + 1
            joined = self._joined(block, start, end) if run else []
            yield from joined or self._one_by_one(block, start, end)
            start = end

    def _joined(self, block: bytes, start: int, end: int) -> list[_Found]:
        """Turn consecutive chunks into two events: the first, and all the others joined.

        The list is empty if the chunks are damaged, or are a replay that is left out.
        """
        second, last = block.index(b"\n", start) + 1, block.rindex(b"\n", start, end - 1) + 1
        texts = _CHUNK_TEXT.findall(block, second, end)
        try:
            rest = json_text.loads(b'"%b"' % b"".join(texts))
            ends = self._event_in(block[start:second]), self._event_in(block[last:end])
        except (ValueError, TypeError, KeyError):
            return []
        match ends:
            case (first_seq, first), (seq, TextEvent() | ThoughtEvent() as chunk):
                if len(texts) == block.count(b"\n", second, end):
                    return [(second, first_seq, first), (end, seq, replace(chunk, text=rest))]
        return []

    def _one_by_one(self, block: bytes, start: int, end: int) -> Iterator[_Found]:
        while start < end:
            line = block[start : block.index(b"\n", start) + 1]
            start += len(line)
            try:
                numbered = self._event_in(line)
            except (ValueError, TypeError, KeyError):
                self.damaged += 1
                continue
            if numbered:
                yield start, *numbered

    def _event_in(self, line: bytes) -> tuple[int, Event] | None:
        if line.isspace() or (not self._with_replay and _REPLAYED in line):
            return None
        members = json_text.loads(line)
        if members["type"] == "event" and "event" in members:
            return int(members["seq"]), from_json(Event, members["event"])
        return None
