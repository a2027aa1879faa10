"""A journal as blocks of whole lines, from either end. A torn last line is left out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from craze.store.journal_reader import UnreadableJournal
from craze.store.paths import display_path
from craze.system.files import os_error_text
from protocol.text import KIB, MIB

BLOCK_BYTES = 256 * KIB
_LONG_TURN_BYTES = 4 * MIB
_TURN = b'"eventType":"turn"'


def blocks(path: Path, offset: int = 0) -> Iterator[bytes]:
    """Oldest first, from `offset`, where a line begins. Raises `UnreadableJournal`."""
    with _opened(path) as file:
        file.seek(offset)
        while (block := file.read(BLOCK_BYTES) + file.readline()).endswith(b"\n"):
            yield block
        yield _whole_lines(block)


def blocks_backward(path: Path) -> Iterator[bytes]:
    """Newest first. Raises `UnreadableJournal`."""
    with _opened(path) as file:
        end = file.seek(0, os.SEEK_END)
        while end:
            start = _line_start(file, end - BLOCK_BYTES)
            file.seek(start)
            yield _whole_lines(file.read(end - start))
            end = start


def start_of_last(path: Path, wanted: int) -> tuple[int, int]:
    """Where to begin so as to read at least the last `wanted` bytes, and the file's size.

    That is where a turn begins or ends, if one is near, so that its calls and asks are whole.
    """
    with _opened(path) as file:
        size = file.seek(0, os.SEEK_END)
        place = max(0, size - wanted)
        earliest = file.seek(max(0, place - _LONG_TURN_BYTES))
        if (turn := file.read(place - earliest).rfind(_TURN)) >= 0 or not earliest:
            place = earliest + turn
        return _line_start(file, place), size


def is_torn(path: Path) -> bool:
    """Whether it ends within a line, as when the disk filled up."""
    with _opened(path) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        return file.read() != b"\n"


def _line_start(file: BinaryIO, place: int) -> int:
    """Of the line that `place` is in."""
    while place > 0:
        start = file.seek(max(0, place - 16 * KIB))
        if (newline := file.read(place - start).rfind(b"\n")) >= 0:
            return start + newline + 1
        place = start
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
