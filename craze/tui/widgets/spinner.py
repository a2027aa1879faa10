"""What the agent is doing, and for how long."""

from itertools import islice, takewhile

from craze.system.terminal_text import row_text
from craze.tui.frames import RenderContext
from craze.tui.state.log import paths_of
from craze.tui.state.view import SessionView
from craze.tui.text.spans import ACCENT, DIM, WARN, Line, Style, clip, width_of
from craze.tui.text.units import counted, elapsed, instant
from craze.tui.widgets.tool_row import command_of
from protocol.control.tools import RUNNING_STATUSES, Tool
from protocol.transcript.model import running_check

_LOOKED_AT = 64
_VERBS = {"execute": "Running", "edit": "Editing", "read": "Reading"}
_QUIET_START_SECONDS = 1
_LEAST_ACTIVITY_CELLS = 20


def spinner(view: SessionView, paint: RenderContext) -> Line:
    model, esc = view.model, paint.keys.label("cancel")
    if view.reconnecting:
        return _line(paint, "Reconnecting…", "", WARN)
    if view.card:
        return (WARN("⚠ Waiting for your answer"),)
    if view.aside and view.aside.asking:
        return _line(paint, "Answering", _timed(paint, view.aside.asked_at, f"{esc} closes"))
    if view.phase in ("starting", "restoring"):
        if paint.before(view.opened_at + _QUIET_START_SECONDS):
            return ()
        hint = f"{paint.keys.label('interrupt')} quits"
        doing = f"{view.phase.capitalize()} {view.provider}".strip()
        return _line(paint, doing, _timed(paint, view.opened_at, hint))
    if not model.turn.id:
        return _line(paint, "compacting context…", "") if model.main.compacting else ()
    began = instant(model.turn.at, paint.now)
    if view.cancelling:
        return _line(paint, "Cancelling…", _timed(paint, began, ""), WARN)
    # Where Esc closes something first, it is not the key that interrupts.
    key = paint.keys.label("interrupt") if view.child or view.search else esc
    hint = "" if view.aside else f"{key} to interrupt"
    return _line(paint, _activity(view), _timed(paint, began, hint))


def running_tools(view: SessionView) -> list[Tool]:
    """Those of the present turn, latest first."""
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


def _timed(paint: RenderContext, since: float, hint: str) -> str:
    return f" · {elapsed(paint.since(since))}" + f" · {hint}" * bool(hint)


def _line(paint: RenderContext, activity: str, rest: str, style: Style = ACCENT) -> Line:
    start: Line = (style(f"{paint.spinner()} {activity}"),)
    if min(width_of(start), _LEAST_ACTIVITY_CELLS) + len(rest) > paint.width:
        rest = rest.rpartition(" · ")[0] or rest
    end = (DIM(rest),)
    start = clip(start, paint.width - width_of(end))
    return clip((*start, *end), paint.width)
