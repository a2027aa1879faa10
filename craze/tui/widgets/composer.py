"""The input between its two rules, or whatever has taken its place."""

from craze.system.terminal_text import cut_cells, row_text
from craze.tui.frames import Frame, RenderContext
from craze.tui.state.view import SessionView
from craze.tui.text.spans import (
    ACCENT,
    BORDER,
    DIM,
    FAINT,
    HEADING,
    PURPLE,
    STRONG,
    TEAL,
    WARN,
    ClickTarget,
    Line,
    Style,
    aimed,
    clip,
    rule,
)
from craze.tui.widgets.agents import agent_type, listed_agents
from craze.tui.widgets.field import field, short_field
from craze.tui.widgets.tool_row import GLYPHS
from protocol.control.tools import Subagent


def composer(view: SessionView, paint: RenderContext, most_rows: int) -> Frame:
    hint, style = _hint(view, paint)
    if not hint and view.viewport.top:
        hint = (ACCENT(f"↓ more below · {paint.keys.label('bottom')}", ClickTarget("bottom")),)
    title = (DIM(cut_cells(row_text(_title(view)), paint.width // 2)),)
    crowded = hint and paint.width < 60
    frame = Frame([rule(paint.width, hint, () if crowded else title, style)])
    frame.add(_input(view, paint, most_rows))
    frame.lines.append(rule(paint.width, style=style))
    if view.focus or view.confirming or _is_choosing(view):
        frame.cursor = None
    return frame


def _title(view: SessionView) -> str:
    if view.aside:
        return "btw"
    if agent := view.model.agents.get(view.child):
        return f"({agent.info.model}) " * bool(agent.info.model) + agent.info.description
    return view.title or "craze"


def _hint(view: SessionView, paint: RenderContext) -> tuple[Line, Style]:
    enter, esc = paint.keys.label("send"), paint.keys.label("cancel")
    if view.search:
        keys = f"{enter} earlier · {paint.keys.label('menu_down')} later · {esc} close"
        return (TEAL(f"find · {view.search.remark or keys}"),), TEAL
    if view.editing:
        return (ACCENT(f"editing · {enter} save · {esc} cancel"),), ACCENT
    if view.in_shell_mode and not view.child:
        return (PURPLE(f"shell · {enter} run · {esc} clear"),), PURPLE
    if view.card and view.draft.text.strip() and not (view.aside or view.child):
        words = _what_enter_does(view, view.card.kind, paint)
        return ((WARN(words),), WARN) if words else ((), BORDER)
    return (), BORDER


def _is_choosing(view: SessionView) -> bool:
    return bool(view.card and view.picks and view.picks.cursor is not None)


def _what_enter_does(view: SessionView, kind: str, paint: RenderContext) -> str:
    enter, send_now = paint.keys.label("send"), paint.keys.label("send_now")
    reply = "answers with this" if kind == "question" else "rejects with this reason"
    if _is_choosing(view) or view.draft.text.startswith("/"):
        return ""
    if view.picks and view.picks.takes_draft:
        return f"{enter} {reply}"
    return f"{enter} queues your draft · {send_now} {reply}"


def _input(view: SessionView, paint: RenderContext, most_rows: int) -> Frame:
    width, keys = paint.width, paint.keys
    if view.search:
        return short_field(view.search.query, TEAL("❯ "), width, "text to find")
    if view.aside:
        return field(view.aside.draft, HEADING("❯ "), width, most_rows, "ask a follow-up")
    if agent := view.model.agents.get(view.child):
        return Frame([aimed(clip(_banner(view, agent.info, paint), width), ClickTarget("banner"))])
    if view.confirming:
        question = "cancel the running turn and send?" if width >= 48 else "cancel turn and send?"
        return Frame([(WARN(question), DIM(f" {keys.label('send')} · {keys.label('cancel')}"))])
    if view.focus == ClickTarget("plan"):
        return Frame(
            [
                clip(
                    (ACCENT("❯ "), STRONG("Implement this plan"), DIM(f"  {keys.label('send')}")),
                    width,
                )
            ]
        )
    mark = FAINT if view.focus or _is_choosing(view) else PURPLE if view.in_shell_mode else HEADING
    return field(view.draft, mark("❯ "), width, most_rows, _placeholder(view, paint))


def _placeholder(view: SessionView, paint: RenderContext) -> str:
    keys, enter = paint.keys, paint.keys.label("send")
    if view.card:
        return _card_placeholder(view, view.card.kind, paint)
    if view.phase == "failed":
        return f"the session did not start  ·  {keys.label('quit')} quits"
    if view.model.running:
        verb = "interjects" if view.can.interject else "sends now"
        return f"{enter} queues  ·  {keys.label('send_now')} {verb}"
    if view.offers_plan:
        leave = f"{keys.label('next_mode')} leaves plan mode"
        return (
            f"{keys.label('rows_down')} {enter} implements this plan  ·  type to refine  ·  {leave}"
        )
    return "message  / for commands"


def _card_placeholder(view: SessionView, kind: str, paint: RenderContext) -> str:
    keys, is_question = paint.keys, kind == "question"
    enter, esc = keys.label("send"), keys.label("cancel")
    parts = [
        f"{enter} chooses" if _is_choosing(view) else f"{keys.label('card_down')} {enter} chooses",
        "or type an answer" if is_question else "or type why not",
        f"{esc} skips" if is_question else f"{esc} cancels the turn",
    ]
    return "  ·  ".join(parts) if paint.width >= 64 else ", ".join(parts[:2])


def _banner(view: SessionView, info: Subagent, paint: RenderContext) -> Line:
    keys, is_running = paint.keys, info.status == "running"
    state = ("read-only" if view.can.subagent_transcript else "") if is_running else info.status
    parts = [
        f"{'○' if is_running else GLYPHS.get(info.status, DIM('○')).text} @{agent_type(info)}",
        state,
        "" if view.can.subagent_transcript else "receipt only",
        f"{keys.label('agent_leave')} to return",
        f"{keys.label('agent_next')} next agent" * (len(listed_agents(view, paint)) > 1),
        f"{keys.label('agent_stop').replace('delete', 'del')} to stop"
        * (is_running and view.can.subagent_cancel),
    ]
    while len(text := " · ".join(filter(None, parts))) > paint.width and len(parts) > 4:
        parts.pop()
    return ((TEAL if is_running else WARN)(text),)
