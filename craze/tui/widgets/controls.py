"""Drawing the basic controls that screens and dialogs share: menus, boxes and text fields."""

import re
from collections.abc import Sequence
from functools import lru_cache

from craze.system.terminal_text import cells, cut_cells_left, pad_cells, row_text
from craze.tui.frame import Frame
from craze.tui.state.draft import Draft
from craze.tui.state.popups import MenuItem, Popup
from craze.tui.text.spans import (
    ACCENT,
    BRIGHT,
    DIM,
    FAINT,
    HEADING,
    OK,
    PLAIN,
    STRONG,
    ClickTarget,
    Line,
    Style,
    TextSpan,
    clip,
    on_background,
    pad,
    rule,
    spread,
    with_target,
)
from craze.tui.text.wrap import breaks

POPUP_ROWS = 8
_CHIP = Style("teal", "panel")


def menu(choices: Sequence[MenuItem], index: int, width: int, most: int, kind: str) -> list[Line]:
    """Draw at most `most` rows around `index`. Each row's target is `ClickTarget(kind, index)`."""
    start = first_shown(len(choices), index, most)
    shown = choices[start : start + most]
    longest = max((cells(each.label) for each in choices if each.detail), default=0)
    column = min(longest, max(width * 3 // 5, 14))
    return [
        with_target(
            _menu_row(choice, number == index, column, width), ClickTarget(kind, str(number))
        )
        for number, choice in enumerate(shown, start)
    ]


def first_shown(count: int, index: int, most: int) -> int:
    return max(min(index - most // 2, count - most), 0)


def position(count: int, index: int, most: int) -> str:
    """Return a label such as `▲ 3/24 ▼`, or `""` if the menu does not scroll."""
    start = first_shown(count, index, most)
    above = "▲" if start > 0 else ""
    below = "▼" if start + most < count else ""
    marks = f"{above} {index + 1}/{count} {below}"
    return marks.strip() if count > most else ""


def popup_lines(popup: Popup, index: int, width: int, room: int) -> list[Line]:
    most = min(POPUP_ROWS, max(room - 1, 1))
    rest = f"↓ {popup.more} more" if popup.more else ""
    right = "  ".join(filter(None, (position(len(popup.choices), index, most), rest)))
    top = rule(width, (DIM(popup.title),) if popup.title else (), (DIM(right),) if right else ())
    return [top, *menu(popup.choices, index, width, most, "popup")][-room:] if room > 0 else []


def _menu_row(choice: MenuItem, is_current: bool, column: int, width: int) -> Line:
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


def box(title: str | Line, body: Frame, width: int, footer: str = "", edge: Style = FAINT) -> Frame:
    """Draw a titled border around `body`, whose lines get `width - 4` cells."""
    heading = (HEADING(title),) if isinstance(title, str) else title
    frame = Frame([(edge("╭"), *rule(width - 2, heading, style=edge), edge("╮"))])
    cursor = (body.cursor[0] + 2, body.cursor[1]) if body.cursor else None
    frame.add(
        Frame([(edge("│ "), *pad(line, width - 4), edge(" │")) for line in body.lines], cursor)
    )
    while " · " in footer and len(footer) > width - 8:  # The last hint, how to close, stays.
        footer = footer.partition(" · ")[2]
    bottom = rule(width - 2, right=(DIM(footer),) if footer else (), style=edge)
    frame.lines.append((edge("╰"), *bottom, edge("╯")))
    return frame


def field(draft: Draft, mark: TextSpan, width: int, most_rows: int, placeholder: str = "") -> Frame:
    """Draw a draft on several rows: wrapped, scrolled to its cursor, with chips highlighted."""
    margin = cells(mark.text)
    if not draft.text:
        return Frame([clip((mark, FAINT(placeholder)), width)], (margin, 0))
    rows = _wrapped_rows(draft.text, width - margin - 1)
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
    """Draw a draft on one row, which scrolls sideways."""
    text = "•" * len(draft.text) if masked else _shown(draft.text)
    before = cut_cells_left(text[: draft.cursor], width - cells(mark.text) - 1)
    line = (mark, BRIGHT(before + text[draft.cursor :]) if text else FAINT(hint))
    return Frame([clip(line, width)], (cells(mark.text + before), 0))


@lru_cache(maxsize=2)
def _wrapped_rows(text: str, width: int) -> list[tuple[int, int]]:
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
