"""Lays rows of text out in columns, measured in terminal cells."""

import os
from collections.abc import Sequence

from craze.system.terminal_text import cells, cut_cells, cut_cells_left, pad_cells

_GAP = "  "
_LEAST_CELLS = 10
_PIPED_CELLS = 100
_Row = Sequence[str]


def aligned(rows: Sequence[_Row]) -> str:
    """Make a table whose columns are as wide as they need to be."""
    widths = _widths(rows)
    return "".join(f"{_line(row, widths)}\n" for row in rows)


def fitted(rows: Sequence[_Row], width: int | None, *, paths: int) -> str:
    """Make a table no wider than `width`.

    The last column is cut first, and then the column at the index `paths`, from its left.
    """
    widths = _widths(rows)
    if width is None:
        widths[-1] = _PIPED_CELLS
    else:
        before_last = sum(widths[:-1]) + len(_GAP) * (len(widths) - 1)
        wanted = min(_LEAST_CELLS, widths[-1]) - (width - before_last)
        given_up = max(0, min(wanted, widths[paths] - _LEAST_CELLS))
        widths[paths] -= given_up
        widths[-1] = max(1, width - before_last + given_up)
    lines = [
        _line([*row[:paths], _cut_path(row[paths], widths[paths]), *row[paths + 1 :]], widths)
        for row in rows
    ]
    return "".join(f"{line if width is None else cut_cells(line, width)}\n" for line in lines)


def least_width(rows: Sequence[_Row], *, paths: int) -> int:
    """The narrowest width at which `fitted` still shows something of every column."""
    widths = _widths(rows)
    for cut in (paths, -1):
        widths[cut] = min(widths[cut], _LEAST_CELLS)
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def terminal_width() -> int | None:
    """Return the width of stdout, or None unless it is a terminal that knows its size."""
    try:
        return os.get_terminal_size(1).columns or None
    except OSError:
        return None


def _cut_path(text: str, width: int) -> str:
    """Cut a path from its left. A worktree's branch after it never pushes out the folder's name."""
    path, at, branch = text.partition("@craze/")
    last_folder = cells(path.rpartition("/")[2]) + len("…/")
    room = min(width, max(width - cells(at + branch), last_folder)) if at else width
    return cut_cells(cut_cells_left(path, room) + at + branch, width)


def _widths(rows: Sequence[_Row]) -> list[int]:
    return [max(map(cells, column)) for column in zip(*rows, strict=True)]


def _line(row: _Row, widths: Sequence[int]) -> str:
    return _GAP.join(map(pad_cells, row, widths)).rstrip()
