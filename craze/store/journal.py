"""Writing the journal of one run of a session, and reading events back from it for a client.

A write goes straight to the operating system, so a host that is killed has journaled all that it
published. Only `sync` waits for the disk. `sync` and `read_events` may run in a thread.
"""

import errno
import os
import time
from bisect import bisect_right
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Protocol

from craze.store.journal_lines import DiagNote, JournalHeader, Note, PromptEndNote, PromptNote
from craze.store.paths import display_path, journal_dir
from craze.system.directories import make_directories
from craze.system.files import os_error_text, sync_file
from protocol.codec import encode
from protocol.json_text import dumps
from protocol.patterns import lazy_pattern
from protocol.text import KIB, MIB, truncate_bytes
from protocol.times import Time, format_time

_SEEK_STRIDE = 64 * KIB
_PROMPT_BYTES = 8 * MIB
_DETAIL_BYTES = 64 * KIB
_DIAG_FIELDS = 64
_EVENT_LINE = b'{"ts":"%b","type":"event","seq":%d,"at":%b,"eventType":%b,%b%b}\n'
_EVENT_START = lazy_pattern(rb'\{"ts":"[^"]*","type":"event","seq":(\d+),.*?,"(event|omitted)":')


class EncodedEvent(Protocol):
    """An event that is already JSON. One that was too large has a `size` and no `body`."""

    @property
    def seq(self) -> int: ...
    @property
    def at(self) -> Time: ...
    @property
    def type(self) -> str: ...
    @property
    def body(self) -> bytes | None: ...
    @property
    def size(self) -> int: ...


class ReplayError(Exception):
    """The journal cannot supply the events that were asked for."""


class NoJournal(ReplayError):
    """Journaling is off, or the file has gone."""


class JournalGap(ReplayError):
    """Some of the events never reached the file."""


class EventOmitted(JournalGap):
    """One of the events was too large to keep."""


class ReplayTooLarge(ReplayError):
    """The events come to more bytes than the caller allowed."""


class Journal:
    """The journal of one run. The file is created by the first write, and writing never raises."""

    def __init__(
        self, header: JournalHeader, on_error: Callable[[str], object], *, enabled: bool = True
    ) -> None:
        """If a write fails, journaling stops, and `on_error` is called once with the reason."""
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        self.path = journal_dir(header.cwd) / f"{stamp}_{header.incarnation}.jsonl"
        self._header = replace(header, pid=header.pid or os.getpid())
        self._on_error = on_error
        self._writing = enabled
        self._descriptor: int | None = None
        self._sync_error: OSError | None = None
        self._size = 0
        self._last_seq = 0
        # Each is a seq and a file offset. All events before that offset have a lower seq.
        self._seek_points = [(0, 0)]

    def write_events(self, records: Sequence[EncodedEvent]) -> None:
        """Append a batch with one write."""
        if not (self._writing and records):
            return
        now, offset = _now(), self._size
        if self._append(b"".join([_event_line(now, record) for record in records])):
            if offset - self._seek_points[-1][1] >= _SEEK_STRIDE:
                self._seek_points.append((records[0].seq, offset))
            self._last_seq = records[-1].seq

    def write_note(self, note: Note) -> None:
        """Append a note. A `closing` note alone does not create the file."""
        only_closing = not self._size and isinstance(note, DiagNote) and note.kind == "closing"
        if self._writing and not only_closing:
            self._append(_stamped(_shortened(note)))

    def sync(self) -> None:
        """Block until what was written is on the disk."""
        if not self._size:
            return
        try:  # The file is opened again, since `close` may run meanwhile in another thread.
            sync_file(self.path)
            sync_file(self.path.parent)
        except OSError as error:
            if error.errno not in (errno.EMFILE, errno.ENFILE):  # The next sync can succeed.
                self._sync_error = error

    def close(self) -> None:
        """Stop writing. `sync` and `read_events` still work."""
        self._end(self._sync_error)

    def read_events(
        self, after_seq: int, through_seq: int, max_bytes: int
    ) -> list[tuple[int, bytes]]:
        """Read the seq and JSON of every event in a range, or raise `ReplayError`."""
        if not self._size:
            raise NoJournal
        if through_seq > self._last_seq:
            raise JournalGap
        events, wanted = [], range(after_seq + 1, through_seq + 1)
        with closing(self._events_from(wanted.start)) as found:
            for expected in wanted:
                seq, body = next(found, (0, None))
                if seq != expected:
                    raise JournalGap
                if body is None:
                    raise EventOmitted
                if (max_bytes := max_bytes - len(body)) < 0:
                    raise ReplayTooLarge
                events.append((seq, body))
        return events

    def _events_from(self, first: int) -> Generator[tuple[int, bytes | None], None, None]:
        nearest = bisect_right(self._seek_points, first, key=lambda point: point[0]) - 1
        try:
            with self.path.open("rb") as file:
                file.seek(self._seek_points[nearest][1])
                for line in file:
                    start = _EVENT_START.match(line)
                    if start and line.endswith(b"}\n") and (seq := int(start[1])) >= first:
                        yield seq, line[start.end() : -2] if start[2] == b"event" else None
        except OSError:
            raise NoJournal from None

    def _append(self, lines: bytes) -> bool:
        try:
            if self._sync_error:
                raise self._sync_error
            if self._descriptor is None:
                make_directories(self.path.parent)
                flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL
                self._descriptor = os.open(self.path, flags, 0o600)
                lines = _stamped(self._header) + lines
            while lines:  # On a full disk, one write is short and the next one fails.
                written = os.write(self._descriptor, lines)
                self._size += written
                lines = lines[written:]
        except OSError as error:
            self._end(error)
        return self._writing

    def _end(self, error: OSError | None) -> None:
        was_writing, self._writing = self._writing, False
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                os.close(descriptor)
        if was_writing and error:
            self._on_error(
                f"journal off: cannot write {display_path(self.path)}: {os_error_text(error)}"
            )


def _now() -> bytes:
    return format_time(time.time()).encode()


def _event_line(now: bytes, record: EncodedEvent) -> bytes:
    if record.body is None:
        name, value = b'"omitted":', b'{"reason":"oversized","bytes":%d}' % record.size
    else:
        name, value = b'"event":', record.body
    return _EVENT_LINE % (now, record.seq, _quoted(record.at), _quoted(record.type), name, value)


@lru_cache(maxsize=32)
def _quoted(text: str) -> bytes:
    """A JSON string. The events of a batch share one time and a few types."""
    return dumps(text)


def _stamped(line: JournalHeader | Note) -> bytes:
    return b'{"ts":"%b",%b\n' % (_now(), encode(line)[1:])


def _shortened(note: Note) -> Note:
    """Cut a note's long texts, and mark it as `truncated` if any was cut."""
    cut = note
    match note:
        case PromptNote():
            cut = replace(note, text=truncate_bytes(note.text, _PROMPT_BYTES))
        case PromptEndNote():
            cut = replace(note, err_message=truncate_bytes(note.err_message, _DETAIL_BYTES))
        case DiagNote():
            fields = {
                name: truncate_bytes(value, _DETAIL_BYTES) if isinstance(value, str) else value
                for name, value in islice(note.fields.items(), _DIAG_FIELDS)
            }
            cut = replace(note, fields=fields)
    return note if cut == note else replace(cut, truncated=True)
