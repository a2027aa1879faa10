"""Drawing the card for an ask: a permission with what it would do, a question, or a plan."""

from craze.store.paths import display_path
from craze.system.terminal_text import row_text
from craze.tui.frame import Frame, RenderContext
from craze.tui.state.card import CardRow, CardState
from craze.tui.state.session_view import SessionView
from craze.tui.text.diffs import diff_lines, tally
from craze.tui.text.spans import (
    ACCENT,
    BRIGHT,
    DIM,
    OK,
    PLAIN,
    STRONG,
    WARN,
    ClickTarget,
    Line,
    Style,
    clip,
    width_of,
    with_target,
)
from craze.tui.text.wrap import hanging, with_prefix, wrap, wrap_text
from craze.tui.widgets.controls import box, first_shown
from protocol.control.asks import Ask, Permission, Plan, Question

_KIND = Style("warn", bold=True)
_BAR = WARN("┃ ")


def card(view: SessionView, context: RenderContext, most_rows: int) -> list[Line]:
    if (shown := view.card) is None:
        return []
    ask = shown.body.ask
    card_state = _card_state_for(view, ask)
    if isinstance(ask, Question):
        return _question(card_state, ask, context, most_rows)
    if isinstance(ask, Plan):
        return _decision(
            view, card_state, (_KIND("plan "), STRONG(row_text(ask.name))), [], context, most_rows
        )
    names_its_file = any(ask.tool == diff.path for diff in ask.diffs)  # The diff will name it.
    subject = "edit" if names_its_file else ask.tool
    header = (_KIND("permission "), STRONG(row_text(subject)))
    detail = permission_detail(ask, context.width - 2)
    if not ask.diffs:
        says_it_all = (
            header[1].text == (ask.command or ask.tool) and width_of(header) <= context.width
        )
        detail = [] if says_it_all else detail or wrap_text(ask.tool, BRIGHT, context.width - 2)
    return _decision(view, card_state, header, detail, context, most_rows)


def _card_state_for(view: SessionView, ask: Ask) -> CardState:
    if view.card_state is None or view.card_state.ask != ask:
        view.card_state = CardState(ask)
    return view.card_state


def permission_detail(ask: Permission, width: int) -> list[Line]:
    """Draw the command or the change that the agent asks about."""
    lines = hanging((DIM("$ "),), wrap_text(ask.command, BRIGHT, width - 2)) if ask.command else []
    for diff in ask.diffs:
        lines += wrap((BRIGHT(display_path(diff.path) + "  "), *tally([diff])), width)
        lines += diff_lines(diff, width)[0]
    return lines


def _decision(
    view: SessionView,
    card_state: CardState,
    header: Line,
    detail: list[Line],
    context: RenderContext,
    most_rows: int,
) -> list[Line]:
    """Draw a permission or a plan. When rows are short, the options shrink before the detail."""
    if most_rows < 2:
        return [_one_row(header, card_state, context)]
    wanted = min(len(detail), max(context.height // 3, 4) - 1)
    options = _options(card_state, context, context.width, max(most_rows - 1 - wanted, 1))
    room = min(wanted, most_rows - 1 - len(options))
    return [
        clip(header, context.width),
        *with_prefix(_BAR, _page(view, detail, room, context)),
        *options,
    ]


def _page(view: SessionView, detail: list[Line], room: int, context: RenderContext) -> list[Line]:
    """Return the part of `detail` that is scrolled into view, and a line that says which it is."""
    if len(detail) <= room or room < 2:
        view.card_scroll = 0
        return detail[:room]
    view.card_page = room - 1
    start = view.card_scroll = max(min(view.card_scroll, len(detail) - room + 1), 0)
    pages = f"{context.keys.label('page_up')}/{context.keys.label('page_down')}"
    where = DIM(
        f"… lines {start + 1}–{start + room - 1} of {len(detail)} · {pages}", ClickTarget("more")
    )
    return [*detail[start : start + room - 1], (where,)]


def _question(
    card_state: CardState, ask: Question, context: RenderContext, most_rows: int
) -> list[Line]:
    item, width = card_state.item, context.width
    count = _KIND(f"question {card_state.number + 1}/{max(len(ask.questions), 1)}  ")
    if most_rows < 3:
        return [_one_row((count, STRONG(row_text(item.prompt))), card_state, context)]
    title = row_text(ask.title) if ask.title != item.prompt else ""
    fits = "\n" not in item.prompt and width_of((count, STRONG(item.prompt))) <= width - 6
    if fits and not (title and most_rows > len(card_state.rows) + 2):
        heading, body = STRONG(item.prompt), []
    else:
        heading = DIM(title)
        prompt_rows = max(most_rows - 2 - len(card_state.rows), (most_rows - 2) // 2)
        body = wrap_text(item.prompt, STRONG, width - 4)[:prompt_rows]
    body += _options(card_state, context, width - 4, most_rows - 2 - len(body))
    footer = f"{context.keys.label('menu_toggle')} ticks" if item.allow_multiple else ""
    return box((count, heading), Frame(body), width, footer, WARN).lines


def _one_row(header: Line, card_state: CardState, context: RenderContext) -> Line:
    start = (*clip(header, context.width // 2 + 4), PLAIN(" "))
    option = _options(card_state, context, context.width - width_of(start), 1)
    return clip((*start, *(span for line in option for span in line)), context.width)


def _options(card_state: CardState, context: RenderContext, width: int, room: int) -> list[Line]:
    """Draw the options in full if they fit, else one line each, around the selected one."""
    rows = card_state.rows
    count, options = len(rows), list[list[Line]]()
    for index, row in enumerate(rows):
        number = f"{index + 1}/{count} " if count > room else ""
        options.append(_option(card_state, index, row, number, context, width))
    if sum(map(len, options)) > room:
        start = first_shown(count, card_state.cursor or 0, room)
        options = [lines[:1] for lines in options[start : start + room]]
    return [line for lines in options for line in lines]


def _option(
    card_state: CardState, index: int, row: CardRow, number: str, context: RenderContext, width: int
) -> list[Line]:
    is_current = index == card_state.cursor
    mark: Line = (ACCENT("❯ ") if is_current else DIM("· "), DIM(number))
    if card_state.item.allow_multiple:
        mark += (OK("[✓] ") if index in card_state.ticked else DIM("[ ] "),)
    about = (
        context.keys.label(row.action)
        if row.action and context.keys.keys(row.action)
        else row.about
    )
    text = ((STRONG if is_current else PLAIN)(row.label), DIM(f"  {about}".rstrip()))
    lines = hanging(mark, wrap(text, max(width - width_of(mark), 1)))
    return [with_target(line, ClickTarget("option", str(index))) for line in lines]
