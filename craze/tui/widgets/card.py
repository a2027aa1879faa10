"""The card for an ask: a permission with what it would do, a question, or a plan."""

from craze.store.paths import display_path
from craze.system.terminal_text import row_text
from craze.tui.frames import Frame, Paint
from craze.tui.keymap import Keymap
from craze.tui.state.question import Picks
from craze.tui.state.view import SessionView
from craze.tui.text.diffs import diff_lines, tally
from craze.tui.text.spans import (
    ACCENT,
    BRIGHT,
    DIM,
    OK,
    PLAIN,
    STRONG,
    WARN,
    Line,
    Style,
    Target,
    aimed,
    clip,
    joined,
    width_of,
)
from craze.tui.text.wrap import behind, hanging, wrap, wrap_text
from craze.tui.widgets.box import box
from craze.tui.widgets.menu import first_shown
from protocol.control.asks import Permission, Plan, Question

ANSWER_KINDS = {
    "allow": ("allow_once",),
    "allow_always": ("allow_always",),
    "reject": ("reject_once", "reject_always"),
}
_WORDS = {"allow": "allow once", "allow_always": "Always", "reject": "reject"}
_KIND = Style("warn", bold=True)


def card(view: SessionView, paint: Paint, most_rows: int) -> list[Line]:
    if (shown := view.card) is None:
        return []
    ask = shown.body.ask
    if isinstance(ask, Question):
        return _question(picks_for(view, ask), paint, most_rows)
    if isinstance(ask, Plan):
        keys = [_key(paint.keys.label("allow"), "accept", "allow"), _reject_plan(paint.keys)]
        keys.append((DIM(f"{paint.keys.label('cancel')} cancel"),))
        return _header("plan", ask.name, keys, paint.width, most_rows)
    return _permission(view, ask, paint, most_rows)


def picks_for(view: SessionView, question: Question) -> Picks:
    if view.picks is None or view.picks.question != question:
        view.picks = Picks(question)
    return view.picks


def permission_detail(ask: Permission, width: int) -> list[Line]:
    """The command, or the change, that the agent asks about."""
    lines = hanging((DIM("$ "),), wrap_text(ask.command, BRIGHT, width - 2)) if ask.command else []
    for diff in ask.diffs:
        lines += wrap((BRIGHT(display_path(diff.path) + "  "), *tally([diff])), width)
        lines += diff_lines(diff, width)[0]
    return lines


def _permission(view: SessionView, ask: Permission, paint: Paint, most_rows: int) -> list[Line]:
    offered = [action for action, kinds in ANSWER_KINDS.items() if ask.option_of_kind(*kinds)]
    keys = [_key(paint.keys.label(action), _WORDS[action], action) for action in offered]
    names_its_file = any(ask.tool == diff.path for diff in ask.diffs)  # The diff says it below.
    header = _header(
        "permission", "edit" if names_its_file else ask.tool, keys, paint.width, most_rows
    )
    detail = permission_detail(ask, paint.width - 2)
    says_it_all = any(span.text == (ask.command or ask.tool) for span in header[0])
    if not ask.diffs:
        detail = [] if says_it_all else detail or wrap_text(ask.tool, BRIGHT, paint.width - 2)
    room = min(most_rows, max(paint.height // 3, 4)) - len(header)
    if len(detail) <= room or room < 2:
        view.card_scroll = 0
        return header + behind(WARN("┃ "), detail[:room])
    view.card_page = room - 1
    start = view.card_scroll = max(min(view.card_scroll, len(detail) - room + 1), 0)
    pages = f"{paint.keys.label('page_up')}/{paint.keys.label('page_down')}"
    where = DIM(
        f"… lines {start + 1}–{start + room - 1} of {len(detail)} · {pages}", Target("more")
    )
    return header + behind(WARN("┃ "), [*detail[start : start + room - 1], (where,)])


def _header(kind: str, subject: str, keys: list[Line], width: int, most_rows: int) -> list[Line]:
    start, end = (_KIND(f"{kind} "), STRONG(row_text(subject))), joined(keys, PLAIN("  "))
    if width - width_of(end) - 2 >= min(width_of(start), 24):
        return [(*clip(start, width - width_of(end) - 2), PLAIN("  "), *end)]
    if most_rows > 1:
        return [clip(start, width), clip(end, width)]
    letters = joined((key[:1] for key in keys), PLAIN(" "))
    return [(*clip(start, width - width_of(letters) - 1), PLAIN(" "), *letters)]


def _reject_plan(keys: Keymap) -> Line:
    return _key("r" if "r" in keys.keys("reject") else keys.label("reject"), "reject", "reject")


def _key(key: str, word: str, action: str) -> Line:
    rest = word[1:] if word[0] == key else f" {word}"
    return aimed((ACCENT(f"[{key}]"), PLAIN(rest)), Target("answer", action))


def _question(picks: Picks, paint: Paint, most_rows: int) -> list[Line]:
    item, width, keys = picks.item, paint.width, paint.keys
    count = _KIND(f"question {picks.number + 1}/{max(len(picks.question.questions), 1)}  ")
    options = [_option(picks, index, width - 4) for index in range(len(item.options))]
    if most_rows < 3:
        current = options[picks.cursor][0] if options else ()
        prompt = clip((count, STRONG(row_text(item.prompt))), width // 2 + 4)
        return [clip((*prompt, PLAIN(" "), *current), width)]
    fits = "\n" not in item.prompt and width_of((count, STRONG(item.prompt))) <= width - 6
    body = [] if fits else wrap_text(item.prompt, STRONG, width - 4)[: (most_rows - 2) // 2]
    room = most_rows - 2 - len(body)
    position = f"{picks.cursor + 1}/{len(options)} · " * (len(options) > room)
    if sum(map(len, options)) > room:
        start = first_shown(len(options), picks.cursor, room)
        options = [lines[:1] for lines in options[start : start + room]]
    body += [line for lines in options for line in lines]
    how = f"{keys.label('menu_toggle')} ticks · " if item.allow_multiple else "1–9 or "
    footer = f"{position}{how}{keys.label('menu_accept')} · {keys.label('menu_close')} skips"
    return box((count, STRONG(item.prompt * fits)), Frame(body), width, footer, WARN).lines


def _option(picks: Picks, index: int, width: int) -> list[Line]:
    option, is_current = picks.item.options[index], index == picks.cursor
    tick = (OK("[✓] ") if index in picks.ticked else DIM("[ ] "),) * picks.item.allow_multiple
    mark = (ACCENT("❯ " if is_current else "  "), DIM(f"{index + 1} "), *tick)
    text = (
        (STRONG if is_current else PLAIN)(option.label),
        DIM(f"  {option.description}".rstrip()),
    )
    lines = hanging(mark, wrap(text, width - width_of(mark)))
    return [aimed(line, Target("option", str(index))) for line in lines]
