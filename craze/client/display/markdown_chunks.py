"""Splitting Markdown into chunks that can each be rendered alone.

A reply grows at its end, so only its last chunk is rendered again, and only chunks in view are
rendered at all. A frame therefore costs the same however long the reply is.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

_FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,})\s*([^\s`]*)")
_PROSE_LINES = 24
_CODE_LINES = 80
_LONGEST_LINE = 3000


class Chunk(NamedTuple):
    source: str
    language: str | None = None
    """The language of fenced code, which may be `""`. None for prose."""
    spaced: bool = False
    """Whether a blank line goes before the chunk."""


def chunks(text: str) -> list[Chunk]:
    found: list[Chunk] = []
    lines, prose, spaced = iter(text.split("\n")), list[str](), False
    for line in lines:
        fence = _FENCE.match(line) if "``" in line or "~~" in line else None
        if fence and (line[0] != " " or not prose):
            found += _prose(prose, spaced)
            found += _code(lines, fence[1], fence[2], spaced=bool(found))
            prose, spaced = [], True
        elif prose and _may_start_a_chunk(line, prose):
            found += _prose(prose, spaced)
            prose, spaced = [line], not prose[-1].strip()
        elif prose or line.strip():
            prose.append(line)
    return found + _prose(prose, spaced)


def fenced(text: str, language: str = "") -> str:
    """Return `text` as a code block, which nothing inside it can close."""
    fence = max(["``", *re.findall("`+", text)], key=len) + "`"
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _may_start_a_chunk(line: str, prose: list[str]) -> bool:
    if not line or line[0] in " \t":
        return False
    if not prose[-1].strip():
        return True
    return (len(prose) >= _PROSE_LINES or len(prose[-1]) > _LONGEST_LINE) and "|" not in line


def _prose(lines: list[str], spaced: bool) -> list[Chunk]:
    source, found = "\n".join(lines).rstrip(), []
    if source and max(map(len, lines)) > _LONGEST_LINE:
        while len(source) > _LONGEST_LINE:
            end = source.rfind(" ", 0, _LONGEST_LINE) + 1 or _LONGEST_LINE
            found.append(Chunk(source[:end], None, spaced))
            source, spaced = source[end:], False
    return [*found, Chunk(source, None, spaced)] if source else found


def _code(lines: Iterator[str], fence: str, language: str, *, spaced: bool) -> list[Chunk]:
    body = []
    for line in lines:
        if line.lstrip().startswith(fence) and not line.strip().strip(fence[0]):
            break
        body.append(line)
    return [
        Chunk("\n".join(body[start : start + _CODE_LINES]), language, spaced and not start)
        for start in range(0, len(body), _CODE_LINES)
    ]
