"""Reading the journal of any run, as typed lines or as blocks of raw lines.

The run may be finished, running or cut short. A last line that was only half written (a torn line)
is skipped.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from craze.errors import Failure
from craze.store.journal_lines import EVENT_CODEC, FORMAT, EventLine, JournalHeader, JournalLine
from craze.store.paths import display_path, journal_dir
from craze.system.files import os_error_text
from craze.system.ids import is_session_id
from protocol.codec import DecodeError, decode, from_json
from protocol.frozen import frozen
from protocol.text import KIB, MIB


class UnreadableJournal(Failure):
    """The file cannot be opened, is damaged before its last line, or has a newer format."""


@frozen(kw_only=True)
class _Versions:
    format: int
    event_codec: int = EVENT_CODEC


@frozen(kw_only=True)
class _QueueRow:
    id: str
    text: str = ""


@frozen(kw_only=True)
class _QueueEvent:
    queue: _QueueRow
    queue_change: str
    queue_pos: int = 0


def find_journal(workspace: str | Path, incarnation: str) -> Path | None:
    """The journal of the run `incarnation`, or None."""
    if not is_session_id(incarnation):
        return None
    return next(journal_dir(workspace).glob(f"*_{incarnation}.jsonl"), None)


def read_journal(path: Path, *, containing: bytes = b"") -> Iterator[JournalLine]:
    """Yield the header, then each line that has `containing` in it. Raises `UnreadableJournal`."""
    number = 0
    try:
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                try:
                    if number == 1:
                        yield _header(path, text)
                    elif containing in text and text.strip():
                        yield decode(JournalLine, text)
                except DecodeError:
                    if text.endswith(b"\n"):
                        raise
    except OSError as error:
        raise UnreadableJournal(f"cannot read the journal {path}: {os_error_text(error)}") from None
    except DecodeError as error:
        raise UnreadableJournal(f"cannot read the journal {path}:{number}: {error}") from None


def unrun_prompts(workspace: str | Path, incarnation: str) -> list[str]:
    """The prompts that were still queued when a run ended, in order. Never raises.

    To get the previous run's, take `incarnation` from the index before the new run saves its own.
    """
    queue: list[_QueueRow] = []
    with suppress(OSError, UnreadableJournal, DecodeError):
        path = find_journal(workspace, incarnation)
        for line in read_journal(path, containing=b'"queueChange"') if path else ():
            if isinstance(line, EventLine) and line.event_type == "queue":
                queue = _changed(queue, from_json(_QueueEvent, line.event))
        return [row.text for row in queue]
    return []  # The journal is damaged, so any of the prompts may have run.


def _header(path: Path, text: bytes) -> JournalHeader:
    versions = decode(_Versions, text)
    if versions.format > FORMAT or versions.event_codec > EVENT_CODEC:
        raise UnreadableJournal(f"the journal {path} was written by a newer craze")
    return decode(JournalHeader, text)


def _changed(queue: list[_QueueRow], event: _QueueEvent) -> list[_QueueRow]:
    """Apply one queue event to `queue`."""
    others = [row for row in queue if row.id != event.queue.id]
    match event.queue_change:
        case "sent" | "removed":
            return others
        case "edited":
            return [event.queue if row.id == event.queue.id else row for row in queue]
        case _:
            return [*others[: event.queue_pos], event.queue, *others[event.queue_pos :]]


BLOCK_BYTES = 256 * KIB
_LONG_TURN_BYTES = 4 * MIB
_TURN = b'"eventType":"turn"'


def blocks(path: Path, offset: int = 0) -> Iterator[bytes]:
    """Yield blocks of whole lines from `offset`, which must start a line.

    Raises `UnreadableJournal`.
    """
    with _opened(path) as file:
        file.seek(offset)
        while (block := file.read(BLOCK_BYTES) + file.readline()).endswith(b"\n"):
            yield block
        yield _whole_lines(block)


def blocks_backward(path: Path) -> Iterator[bytes]:
    """Yield blocks of whole lines, the last block first. Raises `UnreadableJournal`."""
    with _opened(path) as file:
        end = file.seek(0, os.SEEK_END)
        while end:
            start = _line_start(file, end - BLOCK_BYTES)
            file.seek(start)
            yield _whole_lines(file.read(end - start))
            end = start


def start_of_last(path: Path, wanted: int) -> tuple[int, int]:
    """The offset to read from to get at least the last `wanted` bytes, and the file's size.

    If a turn begins or ends shortly before, reading starts there, so that its calls and asks are
    whole.
    """
    with _opened(path) as file:
        size = file.seek(0, os.SEEK_END)
        position = max(0, size - wanted)
        earliest = file.seek(max(0, position - _LONG_TURN_BYTES))
        if (turn := file.read(position - earliest).rfind(_TURN)) >= 0 or not earliest:
            position = earliest + turn
        return _line_start(file, position), size


def is_torn(path: Path) -> bool:
    """Whether the journal ends in the middle of a line, as when the disk filled up."""
    with _opened(path) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        return file.read() != b"\n"


def _line_start(file: BinaryIO, position: int) -> int:
    """The offset at which the line around `position` starts."""
    while position > 0:
        start = file.seek(max(0, position - 16 * KIB))
        if (newline := file.read(position - start).rfind(b"\n")) >= 0:
            return start + newline + 1
        position = start
    return 0


def _whole_lines(block: bytes) -> bytes:
    return block[: block.rfind(b"\n") + 1]


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        shown = display_path(path)
        raise UnreadableJournal(
            f"cannot read the journal {shown}: {os_error_text(error)}"
        ) from None
