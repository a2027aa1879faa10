"""Wrapping styled text to a width, at spaces where possible, and indenting the result."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from craze.system.terminal_text import cells, cut_cells, text_lines
from craze.tui.text.spans import PLAIN, Line, Style, TextSpan, width_of

_WORDS = re.compile(r"[^ ]+ *| +")


def wrap(line: Line, width: int) -> list[Line]:
    if width_of(line) <= width:
        return [line]
    text = "".join(span.text for span in line)
    rows, spans, start = [], list(reversed(line)), 0
    for end in breaks(text, width):
        rows.append(_pop_characters(spans, end - start))
        start = end
    return rows


def breaks(text: str, width: int) -> list[int]:
    """Return the index at which each wrapped row ends. Spaces at a break stay on the row before."""
    ends, used, width = [], 0, max(width, 2)
    for match in _WORDS.finditer(text):
        word, start = match.group().rstrip(" "), match.start()
        spaces, size = match.end() - start - len(word), cells(word)
        if used and used + size > width:
            ends.append(start)
            used = 0
        while size > width:
            head = cut_cells(word[: width * 8], width, "") or word[0]
            word, start, size = word[len(head) :], start + len(head), size - cells(head)
            ends.append(start)
        used += size + spaces
    return [*ends, len(text)]


def wrap_text(text: str, style: Style, width: int) -> list[Line]:
    """Wrap plain text of any number of lines, in one style."""
    return [row for line in text_lines(text) for row in _wrapped(line, style, width)]


def hanging(first: Sequence[TextSpan], lines: Iterable[Line]) -> list[Line]:
    """Put `first` before the first line, and indent the other lines to match."""
    indent = (PLAIN(" " * width_of(first)),)
    return [(*(indent if index else first), *line) for index, line in enumerate(lines)]


def with_prefix(prefix: TextSpan, lines: Iterable[Line]) -> list[Line]:
    return [(prefix, *line) for line in lines]


@lru_cache(maxsize=1024)
def _wrapped(line: str, style: Style, width: int) -> list[Line]:
    return wrap((style(line),), width)


def _pop_characters(stack: list[TextSpan], characters: int) -> Line:
    row = []
    while stack and characters > 0:
        span = stack.pop()
        if len(span.text) > characters:
            stack.append(span._replace(text=span.text[characters:]))
            span = span._replace(text=span.text[:characters])
        row.append(span)
        characters -= len(span.text)
    if row:
        row[-1] = row[-1]._replace(text=row[-1].text.rstrip(" "))
    return tuple(row)
