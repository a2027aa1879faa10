"""The end of the selected session's transcript, and what it is asking."""

from collections.abc import Sequence
from itertools import islice

from craze.fleet.search.hits import SNIPPET_CHARS
from craze.system.terminal_text import row_text
from craze.tui.frames import RenderContext
from craze.tui.state.document import Document, Part
from craze.tui.state.items import ListItem
from craze.tui.state.listing import ListView
from craze.tui.state.log import PathNames, paths_of
from craze.tui.text.spans import (
    ACCENT,
    DIM,
    FAINT,
    PLAIN,
    STRONG,
    WARN,
    ClickTarget,
    Line,
    clip,
    rule,
)
from craze.tui.text.wrap import behind, wrap, wrap_text
from craze.tui.widgets.card import permission_detail
from craze.tui.widgets.entry_row import entry_parts
from craze.tui.widgets.list_rows import clash_line, snippet
from craze.tui.widgets.tool_row import ToolRowStyle
from protocol.control.asks import Permission, summary_of
from protocol.control.snapshot import Entry
from protocol.transcript.model import SessionModel


def preview(view: ListView, item: ListItem, paint: RenderContext, height: int) -> list[Line]:
    def parts(entry: Entry) -> Sequence[Part]:
        names = tuple(map(PathNames().short, paths_of(entry.tool))) if entry.tool else ()
        return entry_parts(entry, ToolRowStyle(paint.width, expand_key="", names=names), paint)

    lines = [
        rule(paint.width, (PLAIN(item.name),), (DIM(item.place),) * (paint.width >= 60), FAINT)
    ]
    lines += [clip(clash_line(each), paint.width) for each in item.clashes[: height // 4]]
    room = height - len(lines)
    if item.hit:
        lines += behind(PLAIN("  "), wrap(snippet(item.hit, SNIPPET_CHARS), paint.width - 2))[:room]
    elif view.preview and view.preview[0] == item.key:
        model = view.preview[1]
        ask = _ask(item, model, paint, room)
        ask = [(), *ask] if 0 < len(ask) < room - 3 else ask
        rows = islice(Document([model.main.entries], parts).up_from(), room - len(ask))
        lines += [*reversed([row.line for row in rows]), *ask]
    return lines + [()] * (height - len(lines))


def _ask(item: ListItem, model: SessionModel, paint: RenderContext, room: int) -> list[Line]:
    if (opened := model.asks.get(item.ask.id) if item.ask else None) is None:
        return []
    ask, keys, width = opened.body.ask, paint.keys, paint.width - 2
    detail = permission_detail(ask, width) if isinstance(ask, Permission) else []
    detail = detail or wrap_text(summary_of(ask), STRONG, width)
    if len(detail) >= room:
        rest = DIM(f"… {len(detail) - room + 2} more lines: open the session to see them")
        detail = [*detail[: room - 2], clip((rest,), width)]
    choices: Line = (DIM(f"{keys.label('list_open')} opens it to answer"),)
    if opened.kind != "question":
        choices = (
            ACCENT(keys.label("list_allow"), ClickTarget("list_allow")),
            PLAIN(
                " allow once  " if opened.kind == "permission" else " accept  ",
                ClickTarget("list_allow"),
            ),
            ACCENT(keys.label("list_reject"), ClickTarget("list_reject")),
            PLAIN(" reject", ClickTarget("list_reject")),
        )
    header = (WARN._replace(bold=True)(f"{row_text(opened.kind)}  "), *choices)
    return [clip(header, paint.width), *behind(WARN("┃ "), detail)]
