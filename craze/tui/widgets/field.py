"""A draft on screen: wrapped, scrolled to its cursor, with its chips picked out."""

import re
from functools import lru_cache

from craze.system.terminal_text import cells, cut_cells_left
from craze.tui.frames import Frame
from craze.tui.state.draft import Draft
from craze.tui.text.spans import BRIGHT, FAINT, PLAIN, Line, Style, TextSpan, clip
from craze.tui.text.wrap import breaks

_CHIP = Style("teal", "panel")


def field(draft: Draft, mark: TextSpan, width: int, most_rows: int, placeholder: str = "") -> Frame:
    margin = cells(mark.text)
    if not draft.text:
        return Frame([clip((mark, FAINT(placeholder)), width)], (margin, 0))
    rows = _rows(draft.text, width - margin - 1)
    at = max(index for index, (start, _) in enumerate(rows) if start <= draft.cursor)
    first = max(at - most_rows + 1, 0)
    lines = [
        clip((PLAIN(" " * margin) if index else mark, *_spans(draft, start, end)), width, "")
        for index, (start, end) in enumerate(rows[first : first + most_rows], first)
    ]
    column = margin + cells(_shown(draft.text[rows[at][0] : draft.cursor]))
    return Frame(lines, (min(column, width - 1), at - first))


def short_field(
    draft: Draft, mark: TextSpan, width: int, hint: str = "", *, masked: bool = False
) -> Frame:
    """One row, which slides sideways."""
    text = "•" * len(draft.text) if masked else _shown(draft.text)
    before = cut_cells_left(text[: draft.cursor], width - cells(mark.text) - 1)
    line = (mark, BRIGHT(before + text[draft.cursor :]) if text else FAINT(hint))
    return Frame([clip(line, width)], (cells(mark.text + before), 0))


@lru_cache(maxsize=2)
def _rows(text: str, width: int) -> list[tuple[int, int]]:
    rows, offset = [], 0
    for line in text.split("\n"):
        ends = _breaks(_shown(line), width)
        rows += [
            (offset + start, offset + end) for start, end in zip([0, *ends], ends, strict=False)
        ]
        offset += len(line) + 1
    return rows


_breaks = lru_cache(maxsize=1024)(breaks)


def _shown(text: str) -> str:
    return text.replace("\t", " ").replace("\n", " ")


def _spans(draft: Draft, start: int, end: int) -> Line:
    text = _shown(draft.text[start:end])
    if not draft.chips:
        return (BRIGHT(text),)
    pieces = re.split(f"({'|'.join(map(re.escape, draft.chips))})", text)
    return tuple((_CHIP if piece in draft.chips else BRIGHT)(piece) for piece in pieces)
