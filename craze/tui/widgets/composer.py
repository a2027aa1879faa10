"""Drawing the composer: the input field with its hints, or whatever has taken its place."""

from craze.system.terminal_text import cut_cells, row_text
from craze.tui.frame import Frame, RenderContext
from craze.tui.state.session_view import SessionView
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
    clip,
    rule,
    with_target,
)
from craze.tui.widgets.controls import field, short_field
from craze.tui.widgets.panels import agent_type, listed_agents
from craze.tui.widgets.tool_row import GLYPHS
from protocol.control.tools import Subagent


def composer(view: SessionView, context: RenderContext, most_rows: int) -> Frame:
    hint, style = _hint(view, context)
    if not hint and view.viewport.top:
        hint = (ACCENT(f"↓ more below · {context.keys.label('bottom')}", ClickTarget("bottom")),)
    title = (DIM(cut_cells(row_text(_title(view)), context.width // 2)),)
    crowded = hint and context.width < 60
    frame = Frame([rule(context.width, hint, () if crowded else title, style)])
    frame.add(_input(view, context, most_rows))
    frame.lines.append(rule(context.width, style=style))
    if view.focus or view.confirming or _is_choosing(view):
        frame.cursor = None
    return frame


def _title(view: SessionView) -> str:
    if view.aside:
        return "btw"
    if agent := view.model.agents.get(view.viewed_agent):
        return (f"({agent.info.model}) " if agent.info.model else "") + agent.info.description
    return view.title or "craze"


def _hint(view: SessionView, context: RenderContext) -> tuple[Line, Style]:
    """Return the hint for the line above the field, and the style of both lines around it."""
    enter, esc = context.keys.label("send"), context.keys.label("cancel")
    if view.search:
        keys = f"{enter} earlier · {context.keys.label('menu_down')} later · {esc} close"
        return (TEAL(f"find · {view.search.note or keys}"),), TEAL
    if view.editing:
        return (ACCENT(f"editing · {enter} save · {esc} cancel"),), ACCENT
    if view.in_shell_mode and not view.viewed_agent:
        return (PURPLE(f"shell · {enter} run · {esc} clear"),), PURPLE
    if view.card and view.draft.text.strip() and not (view.aside or view.viewed_agent):
        words = _what_enter_does(view, view.card.kind, context)
        return ((WARN(words),), WARN) if words else ((), BORDER)
    return (), BORDER


def _is_choosing(view: SessionView) -> bool:
    return bool(view.card and view.card_state and view.card_state.cursor is not None)


def _what_enter_does(view: SessionView, kind: str, context: RenderContext) -> str:
    enter, send_now = context.keys.label("send"), context.keys.label("send_now")
    reply = "answers with this" if kind == "question" else "rejects with this reason"
    if _is_choosing(view) or view.draft.text.startswith("/"):
        return ""
    if view.card_state and view.card_state.takes_draft:
        return f"{enter} {reply}"
    return f"{enter} queues your draft · {send_now} {reply}"


def _input(view: SessionView, context: RenderContext, most_rows: int) -> Frame:
    width, keys = context.width, context.keys
    if view.search:
        return short_field(view.search.query, TEAL("❯ "), width, "text to find")
    if view.aside:
        return field(view.aside.draft, HEADING("❯ "), width, most_rows, "ask a follow-up")
    if agent := view.model.agents.get(view.viewed_agent):
        return Frame(
            [with_target(clip(_banner(view, agent.info, context), width), ClickTarget("banner"))]
        )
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
    return field(view.draft, mark("❯ "), width, most_rows, _placeholder(view, context))


def _placeholder(view: SessionView, context: RenderContext) -> str:
    keys, enter = context.keys, context.keys.label("send")
    if view.card:
        return _card_placeholder(view, view.card.kind, context)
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


def _card_placeholder(view: SessionView, kind: str, context: RenderContext) -> str:
    keys, is_question = context.keys, kind == "question"
    enter, esc = keys.label("send"), keys.label("cancel")
    parts = [
        f"{enter} chooses" if _is_choosing(view) else f"{keys.label('card_down')} {enter} chooses",
        "or type an answer" if is_question else "or type why not",
        f"{esc} skips" if is_question else f"{esc} cancels the turn",
    ]
    return "  ·  ".join(parts) if context.width >= 64 else ", ".join(parts[:2])


def _banner(view: SessionView, info: Subagent, context: RenderContext) -> Line:
    """Draw the line that replaces the field while a sub-agent's transcript is shown."""
    keys, is_running = context.keys, info.status == "running"
    state = ("read-only" if view.can.subagent_transcript else "") if is_running else info.status
    parts = [
        f"{'○' if is_running else GLYPHS.get(info.status, DIM('○')).text} @{agent_type(info)}",
        state,
        "" if view.can.subagent_transcript else "receipt only",
        f"{keys.label('agent_leave')} to return",
        f"{keys.label('agent_next')} next agent" if len(listed_agents(view, context)) > 1 else "",
        f"{keys.label('agent_stop').replace('delete', 'del')} to stop"
        if is_running and view.can.subagent_cancel
        else "",
    ]
    while len(text := " · ".join(filter(None, parts))) > context.width and len(parts) > 4:
        parts.pop()
    return ((TEAL if is_running else WARN)(text),)
