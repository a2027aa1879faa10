"""Following lines from one version of a file to another, and a file to its new name. No I/O.

Lines are compared without the white space around them, so a line survives being indented.
"""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from functools import cached_property

from craze.workspace.diffs.patch import split_lines

_RENAME_LIKENESS = 0.5


class LineMap:
    """Where the lines of `old` are in `new`. Numbers count from 1, and ranges include both ends."""

    def __init__(self, old: bytes, new: bytes) -> None:
        self._old, self._new = _stripped(old), _stripped(new)

    def follow(self, first: int, last: int) -> tuple[int, int] | None:
        """The range from the first to the last of these lines that remain, or None if all are gone.

        Blank lines do not keep a range that had more than those.
        """
        kept = [number for number in range(first, last + 1) if number in self._numbers]
        block = self._old[first - 1 : last]
        if kept and (any(self._old[number - 1] for number in kept) or not any(block)):
            return self._numbers[kept[0]], self._numbers[kept[-1]]
        return self._moved(block)

    def keeps_all(self, first: int, last: int) -> bool:
        return all(number in self._numbers for number in range(first, last + 1))

    @cached_property
    def _numbers(self) -> dict[int, int]:
        """The new number of each line that remains. The common start and end need no search."""
        old, new = self._old, self._new
        start = _common_length(old, new)
        end = _common_length(old[start:][::-1], new[start:][::-1])
        middle = SequenceMatcher(None, old[start : len(old) - end], new[start : len(new) - end])
        runs = [
            (0, 0, start),
            *((start + a, start + b, size) for a, b, size in middle.get_matching_blocks()),
            (len(old) - end, len(new) - end, end),
        ]
        return {a + at: b + at for a, b, size in runs for at in range(1, size + 1)}

    def _moved(self, block: Sequence[bytes]) -> tuple[int, int] | None:
        """Where a block went, if each version has it exactly once."""
        was, now = _places(block, self._old), _places(block, self._new)
        return (now[0] + 1, now[0] + len(block)) if len(was) == len(now) == 1 else None


def likest(content: bytes, candidates: Iterable[tuple[str, bytes]]) -> str:
    """The name of the candidate that shares the most lines with `content`, if at least half."""
    lines = {*filter(None, _stripped(content))}

    def likeness(other: bytes) -> float:
        theirs = {*filter(None, _stripped(other))}
        return len(lines & theirs) / max(len(lines), len(theirs), 1)

    best, name = max(((likeness(other), name) for name, other in candidates), default=(0, ""))
    return name if best >= _RENAME_LIKENESS else ""


def _stripped(content: bytes) -> list[bytes]:
    return [line.strip() for line in split_lines(content)]


def _common_length(old: Sequence[bytes], new: Sequence[bytes]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(old), len(new)))


def _places(block: Sequence[bytes], lines: Sequence[bytes]) -> list[int]:
    starts = (at for at, line in enumerate(lines) if block and line == block[0])
    return [at for at in starts if lines[at : at + len(block)] == block]
