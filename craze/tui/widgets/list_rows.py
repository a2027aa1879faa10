"""Drawing the session list's group headings and rows, in aligned columns."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from craze.fleet.listing.items import SAVED, CollisionNote, ListGroup, ListItem
from craze.fleet.search.hits import TranscriptHit
from craze.store.ci_records import PullState
from craze.system.terminal_text import cells, cut_cells, row_text
from craze.system.units import age
from craze.tui.frame import RenderContext
from craze.tui.state.list_view import ListView
from craze.tui.text.spans import (
    ACCENT,
    BORDER,
    DIM,
    ERR,
    FAINT,
    OK,
    PLAIN,
    PURPLE,
    STRONG,
    TEAL,
    WARN,
    ClickTarget,
    Line,
    Style,
    clip,
    joined,
    on_background,
    pad,
    width_of,
    with_target,
)
from craze.workspace.worktrees.record import BRANCH_PREFIX
from protocol.transcript.notes import short_count

MARKS = {
    "needs you": WARN._replace(bold=True)("!"),
    "interrupted": WARN("↯"),
    "blocked": ERR("⊘"),
    "failed": ERR("✗"),
    "check failed": ERR("✗"),
    "ready to review": PURPLE("◆"),
    "unread": ACCENT("●"),
    "working": TEAL("✳"),
    "limited": WARN("◔"),
    "waiting": DIM("◌"),
    "idle": DIM("○"),
    "landed": OK("✓"),
    "unreachable": DIM("?"),
    "saved": FAINT("·"),
}
_READ_AND_READY = PURPLE("◇")
_CI_MARKS = {"passing": OK("✓"), "failing": ERR("✗"), "pending": WARN("…")}
_DETAIL_STYLES = {
    "needs you": WARN,
    "limited": WARN,
    "interrupted": WARN,
    "blocked": ERR,
    "failed": ERR,
    "check failed": ERR,
}
_MATCH = Style("accent", bold=True)
_AGE_CELLS, _MODEL_CELLS, _ROOMY_DETAIL_CELLS = 4, 20, 20
_BRANCH_CELLS = 24


class _Columns(NamedTuple):
    """The width of each column. 0 hides it."""

    title: int
    detail: int
    changes: int
    pull: int
    provider: int
    model: int
    directory: int
    branch: int


def list_rows(view: ListView, context: RenderContext, height: int) -> list[Line]:
    """Draw at most `height` rows, around the cursor."""
    groups, cursor = view.groups(), view.cursor
    rows: list[ListGroup | ListItem] = []
    for group in groups:
        rows += [group, *(group.items if group.name != SAVED or view.is_saved_open else ())]
    at = next((n for n, row in enumerate(rows) if _key(row) == cursor), 0)
    start = max(min(at - height // 2, len(rows) - height), 0)
    columns = _columns(view, [row for row in rows if isinstance(row, ListItem)], context.width)
    lines = []
    for row in rows[start : start + height]:
        is_current = _key(row) == cursor
        if isinstance(row, ListItem):
            line = _item(view, row, columns, context, is_current)
        else:
            line = _heading(view, row, context.width, is_current)
        line = with_target(pad(line, context.width), ClickTarget("item", _key(row)))
        lines.append(on_background(line, "panel") if is_current else line)
    return lines or [(DIM("  nothing matches" if view.query and not view.search_status else ""),)]


def _key(row: ListGroup | ListItem) -> str:
    return row.row_key if isinstance(row, ListItem) else SAVED if row.name == SAVED else "-"


def _columns(view: ListView, items: Sequence[ListItem], width: int) -> _Columns:
    """Add the side columns, the most useful first, while the title and the detail keep room."""

    def widest(text_of: Callable[[ListItem], str], most: int) -> int:
        return min(max((cells(row_text(text_of(item))) for item in items), default=0), most)

    wanted = {
        "changes": max((width_of(changes(item)) for item in items), default=0),
        "pull": max((width_of(_pull(item.pull)) for item in items), default=0),
        "directory": widest(partial(_directory, view), width // 5) if width >= 56 else 0,
        "provider": widest(lambda item: item.provider, 10) if width >= 70 else 0,
        "branch": widest(_branch, min(_BRANCH_CELLS, width // 7)) if width >= 70 else 0,
        "model": widest(lambda item: item.model, _MODEL_CELLS) if width >= 100 else 0,
    }
    room, sizes = width - 4 - _AGE_CELLS, dict.fromkeys(wanted, 0)
    for name, size in wanted.items():
        if size and room - size - 2 >= width // 2:
            sizes[name], room = size, room - size - 2
    title = max(widest(_title, room // 2), 8)
    return _Columns(title, room - title - 4, **sizes)


def _heading(view: ListView, group: ListGroup, width: int, is_current: bool) -> Line:
    if group.name == SAVED:
        label = f"{'▾' if view.is_saved_open else '▸'} saved · {len(group.items)} not running"
        return ((STRONG if is_current else DIM)(label),)
    style = MARKS[group.name].style if group.name in MARKS else PLAIN
    start = clip((style(group.name), DIM(f" {len(group.items)} ")), width)
    return (*start, BORDER("─" * (width - width_of(start))))


def _item(
    view: ListView, item: ListItem, columns: _Columns, context: RenderContext, is_current: bool
) -> Line:
    mark = TEAL(context.spinner()) if item.state == "working" else MARKS[item.group]
    if item.group == "ready to review" and not item.next.unread:
        mark = _READ_AND_READY
    title_style = STRONG if is_current else DIM if item.group in (SAVED, "landed") else PLAIN
    if item.hit:  # The matching text gets the columns of the provider and the model.
        spared = sum(size + 2 for size in (columns.provider, columns.model) if size)
        columns = columns._replace(detail=columns.detail + spared, provider=0, model=0)
    texts = (
        (title_style(_title(item)),),
        snippet(item.hit, lead=columns.detail // 4) if item.hit else _detail(item, columns.detail),
        changes(item),
        _pull(item.pull),
        (DIM(item.provider),),
        (FAINT(item.model),),
        (DIM(_directory(view, item)),),
        (FAINT(_branch(item)),),
    )
    fields = (
        span
        for text, size in zip(texts, columns, strict=True)
        if size > 0
        for span in pad(clip(text, size), size + 2)
    )
    step = 1 if item.since and context.now - item.since < 60 else 60
    # Ages count from a whole second, so that one frame updates all the rows.
    when = age(context.since(int(item.since), step)) if item.since else "-"
    gutter = ACCENT("❯ " if is_current else "  ")
    return (gutter, mark, PLAIN(" "), *fields, DIM(when.rjust(_AGE_CELLS - 1)))


def snippet(hit: TranscriptHit, lead: int) -> Line:
    """Draw a hit's text with its matches marked, and at most `lead` characters before the first."""
    at = max(hit.matches[0].start - lead, 0) if hit.matches else 0
    spans = [DIM("…" if at else "")]
    for match in hit.matches:
        spans += [DIM(hit.snippet[at : match.start]), _MATCH(hit.snippet[match.start : match.end])]
        at = match.end
    return (*spans, DIM(hit.snippet[at:]))


def changes(item: ListItem) -> Line:
    """Draw the lines that were added and removed, or nothing if they are not known."""
    added, removed = item.next.added, item.next.removed
    if added is None or removed is None:
        return ()
    plus, minus = (DIM, DIM) if item.next.step == "landed" else (OK, ERR)
    return plus(f"+{short_count(added)}"), minus(f" −{short_count(removed)}")


def _pull(pull: PullState | None) -> Line:
    if pull is None:
        return ()
    if not pull.is_open:
        return (DIM._replace(strike=pull.state == "closed")(f"#{pull.number}"),)
    ci = (PLAIN(" "), _CI_MARKS[pull.ci]) if pull.ci in _CI_MARKS else ()
    return (PLAIN(f"#{pull.number}"), *ci)


def collision_line(clash: CollisionNote) -> Line:
    return ((WARN if clash.merges else ERR)(f"⇄ {clash.text}"),)


def _detail(item: ListItem, width: int) -> Line:
    """Draw the detail column: an ask or an error first, else the summary, else a collision."""
    reason = item.next.reason if item.group == item.next.step else ""
    text = row_text(reason or item.detail or ("" if item.group == SAVED else "not running"))
    if item.ask and width < _ROOMY_DETAIL_CELLS:
        text = row_text(item.ask.summary) or text
    detail, summary = (_DETAIL_STYLES.get(item.group, DIM)(text),), (PLAIN(row_text(item.summary)),)
    clash = collision_line(item.collisions[0]) if item.collisions else (PLAIN(""),)
    is_urgent = item.group in _DETAIL_STYLES
    parts = (
        (detail, summary) if is_urgent else (summary, detail) if item.summary else (clash, detail)
    )
    shown = [part for part in parts if part[0].text]
    mark = (clash[0].style("⇄ "),) if item.collisions and clash not in shown else ()
    return (*mark, *joined(shown, FAINT(" · ")))


def _title(item: ListItem) -> str:
    return cut_cells(item.name, 28) + " · sub-agent" if item.delegated else item.name


def _branch(item: ListItem) -> str:
    return item.branch.removeprefix(BRANCH_PREFIX)


def _directory(view: ListView, item: ListItem) -> str:
    name = (f"{item.machine}:" if item.machine else "") + (
        PurePosixPath(item.place.workspace).name or "/"
    )
    tag = "" if item.key != view.here else " · ended" if view.here_ended else " · here"
    return cut_cells(row_text(name), 24 - len(tag)) + tag
