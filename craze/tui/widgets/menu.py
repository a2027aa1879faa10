"""Rows to choose from, in a popup or a dialog."""

from collections.abc import Sequence

from craze.system.terminal_text import cells, cut_cells_left, pad_cells, row_text
from craze.tui.state.popups import MenuItem, Popup
from craze.tui.text.spans import (
    ACCENT,
    DIM,
    FAINT,
    OK,
    PLAIN,
    STRONG,
    ClickTarget,
    Line,
    aimed,
    on_background,
    pad,
    rule,
    spread,
)

POPUP_ROWS = 8


def menu(choices: Sequence[MenuItem], index: int, width: int, most: int, kind: str) -> list[Line]:
    """A window of rows around `index`. A click on one gives `ClickTarget(kind, its index)`."""
    start = first_shown(len(choices), index, most)
    shown = choices[start : start + most]
    longest = max((cells(each.label) for each in choices if each.detail), default=0)
    column = min(longest, max(width * 3 // 5, 14))
    return [
        aimed(_row(choice, number == index, column, width), ClickTarget(kind, str(number)))
        for number, choice in enumerate(shown, start)
    ]


def first_shown(count: int, index: int, most: int) -> int:
    return max(min(index - most // 2, count - most), 0)


def position(count: int, index: int, most: int) -> str:
    """`▲ 3/24 ▼`, for a menu that scrolls."""
    start = first_shown(count, index, most)
    marks = f"{'▲' * (start > 0)} {index + 1}/{count} {'▼' * (start + most < count)}"
    return marks.strip() if count > most else ""


def popup_lines(popup: Popup, index: int, width: int, room: int) -> list[Line]:
    most = min(POPUP_ROWS, max(room - 1, 1))
    rest = f"↓ {popup.more} more" if popup.more else ""
    right = "  ".join(filter(None, (position(len(popup.choices), index, most), rest)))
    top = rule(width, (DIM(popup.title),) if popup.title else (), (DIM(right),) if right else ())
    return [top, *menu(popup.choices, index, width, most, "popup")][-room:] if room > 0 else []


def _row(choice: MenuItem, is_current: bool, column: int, width: int) -> Line:
    style = DIM if choice.dim else STRONG if is_current else PLAIN
    if choice.detail:
        label = pad_cells(style(choice.label).text, column) + "  "
    else:
        label = cut_cells_left(choice.label, width - 2) if choice.id[:1] == "@" else choice.label
    left = (ACCENT("❯ " if is_current else "  "), style(label), DIM(row_text(choice.detail)))
    tag_style = OK if choice.tag == "✓" else DIM if is_current else FAINT
    tag = (tag_style(choice.tag + " "),) if choice.tag else ()
    line = pad(spread(left, tag if cells(choice.tag) < width // 2 else (), width), width)
    return on_background(line, "panel") if is_current else line
