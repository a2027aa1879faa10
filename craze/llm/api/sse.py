"""Splits a stream of server-sent events.

It works on bytes, because text splitters also break lines at U+2028, which JSON may contain.
"""

import codecs

from protocol.text import MIB

EVENT_BYTES = 16 * MIB


class EventTooLarge(ValueError):
    pass


class EventSplitter:
    """Yields each event's data. Its name is dropped, as all three APIs repeat that in the data."""

    def __init__(self, limit: int = EVENT_BYTES) -> None:
        self._limit = limit
        self._line = bytearray()
        self._data = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the events that `chunk` completes. The stream may be cut anywhere."""
        if self._after_cr and chunk:
            self._after_cr, chunk = False, chunk.removeprefix(b"\n")
        events = []
        for piece in chunk.splitlines(keepends=True):
            self._line += piece
            self._after_cr = piece.endswith(b"\r")
            if len(self._line) + len(self._data) > self._limit:
                raise EventTooLarge
            if piece.endswith((b"\n", b"\r")) and (event := self._end_line()):
                events.append(event)
        return events

    def finish(self) -> list[bytes]:
        """Return the last event of a server that omits the final blank line, if it is whole."""
        if self._line and self._line.strip() != b"data: [DONE]":
            return []
        return self.feed(b"\r\n\n")

    def _end_line(self) -> bytes:
        line = self._line.rstrip(b"\r\n").removeprefix(codecs.BOM_UTF8)
        self._line.clear()
        if line.startswith(b"data:"):
            self._data += line[5:] + b"\n"
        elif not line:
            event, self._data = bytes(self._data.strip()), bytearray()
            return event
        return b""
