"""Drawing the activity line above the composer, and the two status rows below it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice, takewhile
from pathlib import PurePosixPath

from craze.client.display.models import option_tags
from craze.client.display.tools import command_of
from craze.system.terminal_text import row_text
from craze.system.units import age, counted, dollars, elapsed, instant, tokens
from craze.tui.frame import RenderContext
from craze.tui.state.local_log import paths_of
from craze.tui.state.session_view import SessionView, mode_kind
from craze.tui.text.spans import (
    ACCENT,
    BRIGHT,
    DIM,
    ERR,
    FAINT,
    PLAIN,
    PURPLE,
    TEAL,
    WARN,
    ClickTarget,
    Line,
    Style,
    TextSpan,
    clip,
    joined,
    spread,
    width_of,
)
from protocol.control.snapshot import Settings
from protocol.control.tools import RUNNING_STATUSES, Tool
from protocol.transcript.model import running_check

_LOOKED_AT = 64
_VERBS = {"execute": "Running", "edit": "Editing", "read": "Reading"}
_QUIET_START_SECONDS = 1
_LEAST_ACTIVITY_CELLS = 20
_MODE_STYLES = {"implement": ACCENT, "plan": PURPLE, "read-only": TEAL}
_TOOL_NOUNS = {"read": "read", "edit": "edit", "execute": "command", "fetch": "download"}
_PHASES = {"unstarted": "not started", "failed": "failed to start"}


def spinner(view: SessionView, context: RenderContext) -> Line:
    """Draw what the agent is doing and for how long, or nothing if it is idle."""
    model, esc = view.model, context.keys.label("cancel")
    if view.reconnecting:
        return _spinner_line(context, "Reconnecting…", "", WARN)
    if view.card:
        return (WARN("⚠ Waiting for your answer"),)
    if view.aside and view.aside.asking:
        return _spinner_line(
            context, "Answering", _timed(context, view.aside.asked_at, f"{esc} closes")
        )
    if view.phase in ("starting", "restoring"):
        if context.before(view.opened_at + _QUIET_START_SECONDS):
            return ()
        hint = f"{context.keys.label('interrupt')} quits"
        doing = f"{view.phase.capitalize()} {view.provider}".strip()
        return _spinner_line(context, doing, _timed(context, view.opened_at, hint))
    if not model.turn.id:
        return _spinner_line(context, "compacting context…", "") if model.main.compacting else ()
    began = instant(model.turn.at, context.now)
    if view.cancelling:
        return _spinner_line(context, "Cancelling…", _timed(context, began, ""), WARN)
    # Where Esc closes something first, it is not the key that interrupts.
    key = context.keys.label("interrupt") if view.viewed_agent or view.search else esc
    hint = "" if view.aside else f"{key} to interrupt"
    return _spinner_line(context, _activity(view), _timed(context, began, hint))


def running_tools(view: SessionView) -> list[Tool]:
    """Return the running tool calls of the current turn, latest first."""
    recent = islice(reversed(view.model.main.entries), _LOOKED_AT if view.model.running else 0)
    turn = takewhile(lambda entry: entry.kind != "user" or entry.interject, recent)
    tools = (entry.tool for entry in turn if entry.tool and not entry.tool.task)
    return [tool for tool in tools if tool.status in RUNNING_STATUSES]


def _activity(view: SessionView) -> str:
    model = view.model
    if model.main.compacting:
        return "compacting context…"
    if command := running_check(model):
        return f"Checking: {row_text(command)}"
    agents = (agent.info for agent in model.agents.values())
    if waited := sum(info.status == "running" and not info.background for info in agents):
        return f"Waiting for {counted(waited, 'sub-agent')}"
    tools = running_tools(view)
    for kind, verb in _VERBS.items():
        if tool := next((tool for tool in tools if tool.kind == kind), None):
            names = ", ".join(map(view.paths.short, paths_of(tool)))
            return (
                f"{verb} {row_text(command_of(tool) if kind == 'execute' else names or 'a file')}"
            )
    return "Thinking…" if model.main.open_kind == "thought" else "Working"


def _timed(context: RenderContext, since: float, hint: str) -> str:
    return f" · {elapsed(context.since(since))}" + (f" · {hint}" if hint else "")


def _spinner_line(context: RenderContext, activity: str, rest: str, style: Style = ACCENT) -> Line:
    start: Line = (style(f"{context.spinner()} {activity}"),)
    if min(width_of(start), _LEAST_ACTIVITY_CELLS) + len(rest) > context.width:
        rest = rest.rpartition(" · ")[0] or rest
    end = (DIM(rest),)
    start = clip(start, context.width - width_of(end))
    return clip((*start, *end), context.width)


def facts_row(view: SessionView, context: RenderContext) -> Line:
    """Draw the first status row: the workspace, branch, provider, model and usage."""
    began = instant(view.mirror.info.started_at, context.now) if view.mirror else context.now
    seconds = context.since(began, 60)
    parts = {
        "workspace": BRIGHT(PurePosixPath(view.workspace).name or "/"),
        "branch": DIM(view.branch),
        "provider": DIM(view.provider),
        "model": PLAIN(_model(view), ClickTarget("model")),
        "usage": DIM(usage_text(view.model.settings)),
        "age": DIM(age(seconds) if seconds >= 60 else ""),
    }
    if view.phase != "ready":
        style = ERR if view.phase == "failed" else WARN
        parts["model"] = style(_PHASES.get(view.phase, f"{view.phase}…"))
    waiting = view.others_need_you
    waiting_label = (
        (WARN(f"! {waiting} need{'s' if waiting == 1 else ''} you", ClickTarget("sessions")),)
        if waiting
        else ()
    )
    room = context.width - (width_of(waiting_label) + 2 if waiting_label else 0)
    order = ("age", "branch", "usage", "provider", "model")
    return spread(_fitted(parts, order, FAINT(" │ "), room), waiting_label, context.width)


def state_row(view: SessionView, context: RenderContext, spinner: Line = ()) -> Line:
    """Draw the second status row: the mode, the permissions, and what is running or queued.

    `spinner` is passed when the terminal is too short for it to have a row of its own.
    """
    keys, toast = context.keys, (BRIGHT(view.toast),) if context.before(view.toast_until) else ()
    if toast and width_of(toast) > context.width - 24:
        return clip(toast, context.width)
    if view.aside or spinner:
        left = spinner or (TEAL(f"side question · {keys.label('cancel')} to return"),)
        return spread(left, toast, context.width)
    mode, model = view.model.settings.mode if view.modes else "", view.model
    agents = sum(agent.info.status == "running" for agent in model.agents.values())
    attached = view.mirror.attached if view.mirror and not view.reconnecting else 0
    parts = {
        "mode": _MODE_STYLES[mode_kind(mode or "")](
            f"◆ {mode}" if mode else "", ClickTarget("mode")
        ),
        "hint": FAINT(keys.label("next_mode") if mode else ""),
        "permissions": _permissions(view),
        "sandbox": DIM("sandboxed" if view.limits.sandbox else ""),
        "tools": DIM(_tools(view)),
        "queue": DIM(f"⧗ {len(model.queue)} queued" if model.queue else ""),
        "agents": TEAL(
            f"{'↓' if view.has_list else '←'} {counted(agents, 'agent')}" if agents else ""
        ),
        "attached": DIM(f"{attached} attached" if attached > 1 else ""),
    }
    room = context.width - (width_of(toast) + 2 if toast else 0)
    order = ("attached", "hint", "queue", "agents", "tools")
    return spread(_fitted(parts, order, FAINT(" · "), room), toast, context.width)


def usage_text(settings: Settings) -> str:
    if (usage := settings.usage) is None:
        return ""
    window = usage.context_window
    context = f"{round(100 * usage.context_tokens / window)}% ctx" if window else ""
    spends = (usage.turn, settings.whole_spend)
    if settings.whole_spend.cost_pico_usd:
        spent = " / ".join(
            dollars(each.cost_pico_usd) + ("+" if each.unpriced else "") for each in spends
        )
    else:
        counts = [each.tokens for each in spends]
        spent = f"{' / '.join(map(tokens, counts))} tok" if any(counts) else ""
    return " · ".join(filter(None, (context, spent)))


def _fitted(parts: Mapping[str, TextSpan], order: Sequence[str], gap: TextSpan, width: int) -> Line:
    """Join `parts` within `width`, dropping those named in `order` until the rest fit."""
    for dropped in range(len(order) + 1):
        kept = (span for name, span in parts.items() if span.text and name not in order[:dropped])
        if width_of(line := joined(((span,) for span in kept), gap)) <= width:
            break
    return clip(line, width)


def _model(view: SessionView) -> str:
    options = " · ".join(option_tags(view.config))
    return f"{view.model_name} ({options})".strip() if options else view.model_name


def _permissions(view: SessionView) -> TextSpan:
    if view.mirror is None:
        return Style()("")
    limits = view.limits
    if limits.permissions == "read-only" or limits.mode == "ask":
        return TEAL("▸ read-only")
    if limits.permissions == "prompt" or limits.mode == "plan":
        return WARN("▸ prompting for permissions")
    if limits.permissions == "standard":
        return WARN("▸ edits allowed, prompting for the rest")
    return ERR("▸▸ bypass permissions on")


def _tools(view: SessionView) -> str:
    nouns = Counter(_TOOL_NOUNS.get(tool.kind, "tool") for tool in reversed(running_tools(view)))
    return ", ".join(counted(count, noun) for noun, count in nouns.items())
