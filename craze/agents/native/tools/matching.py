"""Finding the text that a model meant, when its copy is not quite exact."""

import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import partial
from itertools import accumulate
from typing import TypeAlias

Span: TypeAlias = tuple[int, int]
_Lines: TypeAlias = list[str]

_SIMILAR = 0.8
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def find_spans(text: str, wanted: str) -> list[Span]:
    """The places that the strictest successful way of matching finds. They never overlap."""
    ways = (
        _exact,
        partial(_by_lines, _same_when_trimmed),
        _any_whitespace,
        _unescaped,
        partial(_by_lines, _same_ends_and_alike),
    )
    for way in ways if wanted.strip() else ways[:1]:
        if spans := list(way(text, wanted)):
            return spans
    return []


def _exact(text: str, wanted: str) -> Iterator[Span]:
    return (match.span() for match in re.finditer(re.escape(wanted), text))


def _unescaped(text: str, wanted: str) -> Iterator[Span]:
    return _exact(text, re.sub(r"""\\([ntr'"`$\\])""", lambda m: _ESCAPES.get(m[1], m[1]), wanted))


def _any_whitespace(text: str, wanted: str) -> Iterator[Span]:
    """Whitespace at either end is matched too, since the replacement brings its own."""
    words = r"\s+".join(map(re.escape, wanted.split()))
    indent = r"(?:(?<![ \t])[ \t]++|^)" if wanted[0] in " \t" else ""
    ending = {"\n": r"[ \t]*+\r?\n", " ": r"[ \t]++", "\t": r"[ \t]++"}.get(wanted[-1], "")
    return (match.span() for match in re.finditer(indent + words + ending, text, re.MULTILINE))


def _by_lines(alike: Callable[[_Lines, _Lines], bool], text: str, wanted: str) -> Iterator[Span]:
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    trimmed = [line.strip() for line in lines]
    block = [line.strip() for line in wanted.removesuffix("\n").split("\n")]
    after = 0
    for first in range(len(lines) - len(block) + 1):
        last = first + len(block) - 1
        anchored = first >= after and (trimmed[first], trimmed[last]) == (block[0], block[-1])
        if anchored and alike(trimmed[first : last + 1], block):
            after = last + 1
            line_end = starts[last] + len(lines[last].removesuffix("\r"))
            yield starts[first], min(starts[after], len(text)) if wanted[-1] == "\n" else line_end


def _same_when_trimmed(found: _Lines, wanted: _Lines) -> bool:
    return found == wanted


def _same_ends_and_alike(found: _Lines, wanted: _Lines) -> bool:
    middles = list(zip(found[1:-1], wanted[1:-1], strict=True))
    ratios = (1 if a == b else SequenceMatcher(None, a[:200], b[:200]).ratio() for a, b in middles)
    return bool(middles and wanted[0] and wanted[-1]) and all(r >= _SIMILAR for r in ratios)
