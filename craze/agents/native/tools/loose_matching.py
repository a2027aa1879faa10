"""Finding the text that an edit means when its copy is inexact, and fitting the new text."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import accumulate
from typing import TypeAlias

from craze.agents.native.tools.outcome import ToolError

Span: TypeAlias = tuple[int, int]
_Lines: TypeAlias = list[str]

_SIMILAR = 0.8
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def find_spans(text: str, wanted: str) -> list[Span]:
    """Find `wanted` by the strictest way of matching that finds it. The spans never overlap."""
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
    """Match whatever the whitespace. That at the ends is included: the new text brings its own."""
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


_DIFFERS = (
    "oldString differs from the file in its {}, so the edit would damage that. "
    "Read the file and copy the text exactly."
)


def fit_replacement(found: str, old: str, new: str) -> str:
    """Adapt `new` to `found`, which the model copied as `old`. Raises `ToolError` if unclear.

    A line that the model did not change stays as the file has it. The others get its indentation.
    """
    if found == old:
        return new
    present, before, after = (each.split("\n") for each in (found, old, new))
    if len(present) != len(before):
        _check_copy(present, before, after)
        known = set(map(_indent, present))
        if _indent(present[0]) != _indent(before[0]) or not _indents(after) <= known:
            raise ToolError(_DIFFERS.format("line breaks"))
        return new
    indents, lines = _indents_in_file(present, before), list[str]()
    for change, start, end, new_start, new_end in SequenceMatcher(a=before, b=after).get_opcodes():
        if change == "equal":
            lines += present[start:end]
        else:
            _check_copy(present[start:end], before[start:end], after[new_start:new_end])
            lines += (_indented(line, indents) for line in after[new_start:new_end])
    return "\n".join(lines)


def _check_copy(present: Sequence[str], before: Sequence[str], after: Sequence[str]) -> None:
    """Refuse an edit whose old lines miscopy tabs or escapes, since its new lines will too."""

    def count(character: str, lines: Sequence[str]) -> int:
        return sum(line.strip().count(character) for line in lines)

    if after and count("\t", present) > count("\t", before) and not count("\t", after):
        raise ToolError(_DIFFERS.format("tabs"))
    if count("\\", before) > count("\\", present) and count("\\", after):
        raise ToolError(_DIFFERS.format("backslashes"))


def _indents_in_file(present: Sequence[str], before: Sequence[str]) -> Mapping[str, str] | None:
    """Map each indentation that the model used to the file's. None if they are all the same."""
    pairs = {(_indent(b), _indent(p)) for b, p in zip(before, present, strict=True) if p.strip()}
    if all(copied == actual for copied, actual in pairs):
        return None
    if len(indents := dict(pairs)) < len(pairs):
        raise ToolError(_DIFFERS.format("indentation"))
    if not any("\t" in copied for copied in indents):  # Then a tab in the new text is the file's.
        indents |= {actual: actual for _, actual in pairs if "\t" in actual}
    return indents


def _indented(line: str, indents: Mapping[str, str] | None) -> str:
    if indents is None or not line.strip():
        return line
    if (indent := _indent(line)) not in indents:
        raise ToolError(_DIFFERS.format("indentation"))
    return indents[indent] + line[len(indent) :]


def _indents(lines: Sequence[str]) -> set[str]:
    return {_indent(line) for line in lines if line.strip()}


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
