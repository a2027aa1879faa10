"""The groups and rows of the session list, in columns that are aligned by cells."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from craze.system.terminal_text import cells, cut_cells, pad_cells, row_text
from craze.tui.frames import Paint
from craze.tui.state.items import Group, Item
from craze.tui.state.listing import SAVED, ListView
from craze.tui.text.figures import age
from craze.tui.text.spans import (
    ACCENT,
    BORDER,
    DIM,
    ERR,
    FAINT,
    PLAIN,
    STRONG,
    TEAL,
    WARN,
    Line,
    Target,
    aimed,
    clip,
    on_background,
    pad,
    width_of,
)

MARKS = {
    "needs you": WARN._replace(bold=True)("!"),
    "working": TEAL("✳"),
    "failed": ERR("✗"),
    "idle": DIM("○"),
    "unreachable": DIM("?"),
    "saved": FAINT("·"),
}
_DETAIL_STYLES = {"needs you": WARN, "failed": ERR}
_AGE_CELLS, _MODEL_CELLS = 4, 20


class _Columns(NamedTuple):
    title: int
    detail: int
    provider: int
    model: int
    place: int


def list_rows(view: ListView, paint: Paint, height: int) -> list[Line]:
    """At most `height` of them, around the cursor."""
    groups, cursor = view.groups(), view.cursor
    rows: list[Group | Item] = []
    for group in groups:
        rows += [group, *(group.items if group.name != SAVED or view.is_saved_open else ())]
    at = next((n for n, row in enumerate(rows) if _key(row) == cursor), 0)
    start = max(min(at - height // 2, len(rows) - height), 0)
    columns = _columns(view, [row for row in rows if isinstance(row, Item)], paint.width)
    lines = []
    for row in rows[start : start + height]:
        is_current = _key(row) == cursor
        if isinstance(row, Item):
            line = _item(view, row, columns, paint, is_current)
        else:
            line = _heading(view, row, paint.width, is_current)
        line = aimed(pad(line, paint.width), Target("item", _key(row)))
        lines.append(on_background(line, "panel") if is_current else line)
    return lines or [(DIM("  no session matches" if view.query else "  no sessions"),)]


def _key(row: Group | Item) -> str:
    return row.key if isinstance(row, Item) else SAVED if row.name == SAVED else "-"


def _columns(view: ListView, items: Sequence[Item], width: int) -> _Columns:
    def widest(texts: Sequence[str], most: int) -> int:
        return min(max(map(cells, texts), default=0), most)

    provider = widest([row_text(item.provider) for item in items], 10) * (width >= 70)
    place = widest([_place(view, item) for item in items], width // 5) * (width >= 56)
    model = widest([row_text(item.model) for item in items], _MODEL_CELLS) * (width >= 100)
    room = width - 4 - _AGE_CELLS - sum(size + 2 for size in (provider, model, place) if size)
    title = max(widest([_title(item) for item in items], room // 2), 8)
    return _Columns(title, room - title - 4, provider, model, place)


def _heading(view: ListView, group: Group, width: int, is_current: bool) -> Line:
    if group.name == SAVED:
        label = f"{'▾' if view.is_saved_open else '▸'} saved · {len(group.items)} not running"
        return ((STRONG if is_current else DIM)(label),)
    style = MARKS[group.name].style if group.name in MARKS else PLAIN
    start = clip((style(group.name), DIM(f" {len(group.items)} ")), width)
    return (*start, BORDER("─" * (width - width_of(start))))


def _item(view: ListView, item: Item, columns: _Columns, paint: Paint, is_current: bool) -> Line:
    mark = TEAL(paint.spinner()) if item.state == "working" else MARKS[item.state]
    title_style = STRONG if is_current else DIM if item.state == "saved" else PLAIN
    texts = (_title(item), row_text(item.detail), item.provider, item.model, _place(view, item))
    styles = (title_style, _DETAIL_STYLES.get(item.state, DIM), DIM, FAINT, DIM)
    fields = (
        style(pad_cells(style(text).text, size) + "  ")
        for text, style, size in zip(texts, styles, columns, strict=True)
        if size > 0
    )
    step = 1 if item.since and paint.now - item.since < 60 else 60
    when = age(paint.since(item.since, step)) if item.since else "-"
    gutter = ACCENT("❯ " if is_current else "  ")
    return (gutter, mark, PLAIN(" "), *fields, DIM(when.rjust(_AGE_CELLS - 1)))


def _title(item: Item) -> str:
    return cut_cells(item.name, 28) + " · sub-agent" if item.delegated else item.name


def _place(view: ListView, item: Item) -> str:
    name = f"{item.machine}:" * bool(item.machine) + (PurePosixPath(item.workspace).name or "/")
    tag = "" if item.key != view.here else " · ended" if view.here_ended else " · here"
    return cut_cells(row_text(name), 24 - len(tag)) + tag
