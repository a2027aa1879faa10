"""Drawing the list's preview: the end of the selected session's transcript, and its open ask."""

from collections.abc import Sequence
from itertools import islice

from craze.fleet.listing.items import ListItem
from craze.fleet.search.hits import SNIPPET_CHARS
from craze.store.ci_records import CiRecord
from craze.system.terminal_text import row_text
from craze.tui.frame import RenderContext
from craze.tui.state.document import Document, Part
from craze.tui.state.list_view import ListView
from craze.tui.state.local_log import PathNames, paths_of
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
from craze.tui.text.wrap import with_prefix, wrap, wrap_text
from craze.tui.widgets.card import permission_detail
from craze.tui.widgets.entry_row import entry_parts
from craze.tui.widgets.list_rows import collision_line, snippet
from craze.tui.widgets.tool_row import ToolRowStyle
from protocol.control.asks import Permission, summary_of
from protocol.control.snapshot import Entry
from protocol.transcript.model import SessionModel


def preview(view: ListView, item: ListItem, context: RenderContext, height: int) -> list[Line]:
    def parts(entry: Entry) -> Sequence[Part]:
        names = tuple(map(PathNames().short, paths_of(entry.tool))) if entry.tool else ()
        return entry_parts(entry, ToolRowStyle(context.width, expand_key="", names=names), context)

    lines = [
        rule(
            context.width,
            (PLAIN(item.name),),
            (DIM(" · ".join(filter(None, (item.directory, item.branch)))),)
            if context.width >= 60
            else (),
            FAINT,
        )
    ]
    if item.pull:
        facts = (PLAIN(CiRecord(pull=item.pull).cell), DIM(f"  {item.pull.url}"))
        lines.append(clip(facts, context.width))
    lines += [clip(collision_line(each), context.width) for each in item.collisions[: height // 4]]
    room = height - len(lines)
    if item.hit:
        lines += with_prefix(
            PLAIN("  "), wrap(snippet(item.hit, SNIPPET_CHARS), context.width - 2)
        )[:room]
    elif not item.host_id:
        reply = view.saved_reply[1][: room * context.width]
        lines += with_prefix(PLAIN("  "), wrap_text(reply, PLAIN, context.width - 2))[:room]
    elif view.preview and view.preview[0] == item.key:
        model = view.preview[1]
        ask = _pending_ask(item, model, context, room)
        ask = [(), *ask] if 0 < len(ask) < room - 3 else ask
        rows = islice(Document([model.main.entries], parts).up_from(), room - len(ask))
        lines += [*reversed([row.line for row in rows]), *ask]
    return lines + [()] * (height - len(lines))


def _pending_ask(
    item: ListItem, model: SessionModel, context: RenderContext, room: int
) -> list[Line]:
    if (opened := model.asks.get(item.ask.id) if item.ask else None) is None:
        return []
    ask, keys, width = opened.body.ask, context.keys, context.width - 2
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
    return [clip(header, context.width), *with_prefix(WARN("┃ "), detail)]
