"""The two status rows. Each gives up its least useful parts as the terminal narrows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from craze.tui.frames import RenderContext
from craze.tui.state.view import SessionView, mode_kind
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
from craze.tui.text.units import age, counted, dollars, instant, tokens
from craze.tui.widgets.spinner import running_tools
from protocol.control.settings import Spend, Usage

_MODE_STYLES = {"implement": ACCENT, "plan": PURPLE, "read-only": TEAL}
_TOOL_NOUNS = {"read": "read", "edit": "edit", "execute": "command", "fetch": "download"}
_PHASES = {"unstarted": "not started", "failed": "failed to start"}


def facts_row(view: SessionView, paint: RenderContext) -> Line:
    usage = view.model.settings.usage
    began = instant(view.mirror.info.started_at, paint.now) if view.mirror else paint.now
    seconds = paint.since(began, 60)
    parts = {
        "workspace": BRIGHT(PurePosixPath(view.workspace).name or "/"),
        "branch": DIM(view.branch),
        "provider": DIM(view.provider),
        "model": PLAIN(_model(view), ClickTarget("model")),
        "usage": DIM(usage_text(usage) if usage else ""),
        "age": DIM(age(seconds) if seconds >= 60 else ""),
    }
    if view.phase != "ready":
        style = ERR if view.phase == "failed" else WARN
        parts["model"] = style(_PHASES.get(view.phase, f"{view.phase}…"))
    waiting = view.others_need_you
    call = (WARN(f"! {waiting} need{'s' * (waiting == 1)} you", ClickTarget("sessions")),) * bool(
        waiting
    )
    room = paint.width - (width_of(call) + 2 if call else 0)
    order = ("age", "branch", "usage", "provider", "model")
    return spread(_fitted(parts, order, FAINT(" │ "), room), call, paint.width)


def state_row(view: SessionView, paint: RenderContext, spinner: Line = ()) -> Line:
    """`spinner` is given when it has no row of its own."""
    keys, toast = paint.keys, (BRIGHT(view.toast),) if paint.before(view.toast_until) else ()
    if toast and width_of(toast) > paint.width - 24:
        return clip(toast, paint.width)
    if view.aside or spinner:
        said = spinner or (TEAL(f"side question · {keys.label('cancel')} to return"),)
        return spread(said, toast, paint.width)
    mode, model = view.model.settings.mode if view.modes else "", view.model
    agents = sum(agent.info.status == "running" for agent in model.agents.values())
    attached = view.mirror.attached if view.mirror and not view.reconnecting else 0
    parts = {
        "mode": _MODE_STYLES[mode_kind(mode or "")](f"◆ {mode}" * bool(mode), ClickTarget("mode")),
        "hint": FAINT(keys.label("next_mode") * bool(mode)),
        "permissions": _permissions(view),
        "sandbox": DIM("sandboxed" if view.limits.sandbox else ""),
        "tools": DIM(_tools(view)),
        "queue": DIM(f"⧗ {len(model.queue)} queued" * bool(model.queue)),
        "agents": TEAL(
            f"{'↓' if view.has_list else '←'} {counted(agents, 'agent')}" * bool(agents)
        ),
        "attached": DIM(f"{attached} attached" * (attached > 1)),
    }
    room = paint.width - (width_of(toast) + 2 if toast else 0)
    order = ("attached", "hint", "queue", "agents", "tools")
    return spread(_fitted(parts, order, FAINT(" · "), room), toast, paint.width)


def usage_text(usage: Usage) -> str:
    window = usage.context_window
    context = f"{round(100 * usage.context_tokens / window)}% ctx" if window else ""
    spends = (usage.turn, usage.session)
    if usage.session.cost_pico_usd:
        spent = " / ".join(dollars(each.cost_pico_usd) + "+" * each.unpriced for each in spends)
    else:
        counts = [_tokens_of(each) for each in spends]
        spent = f"{' / '.join(map(tokens, counts))} tok" if any(counts) else ""
    return " · ".join(filter(None, (context, spent)))


def _tokens_of(spend: Spend) -> int:
    return spend.input + spend.output + spend.cache_read + spend.cache_creation


def _fitted(parts: Mapping[str, TextSpan], order: Sequence[str], gap: TextSpan, width: int) -> Line:
    for dropped in range(len(order) + 1):
        kept = (span for name, span in parts.items() if span.text and name not in order[:dropped])
        if width_of(line := joined(((span,) for span in kept), gap)) <= width:
            break
    return clip(line, width)


def _model(view: SessionView) -> str:
    effort, fast = view.config.effort, view.config.fast
    level = effort.current if effort and effort.current != "default" else ""
    is_fast = fast is not None and fast.current in ("true", "on", "fast")
    options = " · ".join(filter(None, (level, "fast" * is_fast)))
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
