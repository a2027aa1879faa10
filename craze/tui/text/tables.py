"""A table fitted to a width: its widest columns wrap first."""

from collections.abc import Sequence
from itertools import zip_longest

from craze.tui.text.spans import FAINT, PLAIN, Line, joined, width_of
from craze.tui.text.wrap import wrap

_NARROWEST_COLUMN = 6


def table(rows: Sequence[Sequence[Line]], aligns: Sequence[str], width: int) -> list[Line]:
    """The first row is the header."""
    natural = [max(1, *map(width_of, column)) for column in zip(*rows, strict=True)]
    room = width - 3 * len(natural) - 1
    if sum(min(size, _NARROWEST_COLUMN) for size in natural) > room:
        return _records(rows, width)
    limit = next(n for n in range(room, 0, -1) if sum(min(size, n) for size in natural) <= room)
    widths = [min(size, limit) for size in natural]
    head, *body = (_row(row, widths, aligns) for row in rows)
    between = [_edge("├┼┤", widths)] if any(len(row) > 1 for row in body) else []
    lines = [line for row in body for line in (*between, *row)][len(between) :]
    return [_edge("╭┬╮", widths), *head, _edge("├┼┤", widths), *lines, _edge("╰┴╯", widths)]


def _edge(corners: str, widths: Sequence[int]) -> Line:
    return (FAINT(corners[0] + corners[1].join("─" * (size + 2) for size in widths) + corners[2]),)


def _row(row: Sequence[Line], widths: Sequence[int], aligns: Sequence[str]) -> list[Line]:
    wrapped = zip_longest(*map(wrap, row, widths), fillvalue=())
    return [
        (FAINT("│ "), *joined(map(_aligned, cells, widths, aligns), FAINT(" │ ")), FAINT(" │"))
        for cells in wrapped
    ]


def _aligned(cell: Line, width: int, align: str) -> Line:
    gap = width - width_of(cell)
    before = {"right": gap, "center": gap // 2}.get(align, 0)
    return (PLAIN(" " * before), *cell, PLAIN(" " * (gap - before)))


def _records(rows: Sequence[Sequence[Line]], width: int) -> list[Line]:
    """Too narrow for columns: each row becomes lines of `heading: value`."""
    lines: list[Line] = []
    for row in rows[1:]:
        lines.append(())
        for heading, cell in zip(rows[0], row, strict=True):
            lines += wrap((*heading, FAINT(": "), *cell), width)
    return lines[1:] or wrap(joined(rows[0], FAINT(" │ ")), width)
