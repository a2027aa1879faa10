"""Watching the files that no snapshot holds, to report which a turn lost and where they went.

Nothing of them is stored on disk. Their times and first lines stay in memory during the turn.
"""

import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from craze.workspace.checkpoints.changes import is_on_disk, path_on_disk, path_text
from protocol.frozen import frozen
from protocol.text import KIB

_MOST_FILES = 10_000
_FOLDER_ENTRIES, _ALL_FOLDER_ENTRIES = 200, 2000
_MOST_SAMPLES, _SAMPLE_BYTES = 256, 4 * KIB
_SHORTEST_SAMPLE_LINE = 8
"""A shorter line, such as a brace, is in too many files to show where it came from."""


@frozen
class Sample:
    """The beginning of a file, by which a copy of it is recognised, even an edited one."""

    path: str
    start: bytes
    lines: frozenset[bytes]

    def is_in(self, start: bytes, lines: set[bytes]) -> bool:
        """Whether a file begins with the same bytes, or has at least half of the sample's lines."""
        return start == self.start or 2 * len(self.lines & lines) >= len(self.lines) > 0


class UnrecordedWatch:
    """The unrecorded files as a turn found them. It blocks, so make and use it in a thread."""

    def __init__(self, root: Path, unrecorded: Iterable[bytes], only_copies: Iterable[str]) -> None:
        """`only_copies` are recorded files that hold the last copy of something unrecorded."""
        self._root, self.only_copies = root, set(only_copies)
        paths = sorted(map(path_text, filter(None, unrecorded)), key=lambda each: each.count("/"))
        self._stamps = {path: self._stamp(path) for path in paths[:_MOST_FILES]}
        folders = [path for path in self._stamps if path.endswith("/")]
        self._inner = [*islice(self._entries_of(folders), _ALL_FOLDER_ENTRIES)]
        files = (
            path for path in (*self.only_copies, *self._stamps, *self._inner) if path[-1] != "/"
        )
        self._starts = {
            path: read_start(path_on_disk(root, path), _SAMPLE_BYTES)
            for path in islice(files, _MOST_SAMPLES)
        }

    def changed(self) -> list[str]:
        """The watched paths that were deleted or written since.

        Inside an ignored folder only deletions count, since caches and build output are rewritten
        all the time.
        """
        found = {path for path, stamp in self._stamps.items() if stamp != self._stamp(path)}
        for path in self._inner:  # A folder comes before what is in it.
            folders = (path[: at + 1] for at, each in enumerate(path) if each == "/")
            if found.isdisjoint(folders) and not is_on_disk(self._root, path):
                found.add(path)
        return sorted(found)

    def samples(self) -> list[Sample]:
        return [
            Sample(path, start, frozenset(lines_of(start)))
            for path, start in self._starts.items()
            if start.strip()
        ]

    def _stamp(self, path: str) -> tuple[int, ...] | None:
        try:
            status = path_on_disk(self._root, path).lstat()
        except OSError:
            return None
        return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else ()

    def _entries_of(self, folders: list[str]) -> Iterator[str]:
        """The first entries of each folder, the shallowest first."""
        for top in folders:
            yield from islice(self._walk(top), _FOLDER_ENTRIES)

    def _walk(self, top: str) -> Iterator[str]:
        waiting = deque([top])
        while waiting:
            folder = waiting.popleft()
            with suppress(OSError), os.scandir(path_on_disk(self._root, folder)) as entries:
                for entry in entries:
                    path = folder + path_text(os.fsencode(entry.name))
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(path := f"{path}/")
                    yield path


def sources_of(content: bytes, samples: Iterable[Sample]) -> set[str]:
    """The paths of the samples that `content` is a copy of."""
    start, lines = content[:_SAMPLE_BYTES], lines_of(content)
    return {sample.path for sample in samples if sample.is_in(start, lines)}


def lines_of(content: bytes) -> set[bytes]:
    return {
        line
        for line in map(bytes.strip, content.splitlines())
        if len(line) >= _SHORTEST_SAMPLE_LINE
    }


def read_start(path: Path, size: int) -> bytes:
    """The first `size` bytes of a regular file. Empty for a link, or anything unreadable."""
    with suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            with os.fdopen(descriptor, "rb", buffering=0) as file:
                return file.read(size) or b""
    return b""
