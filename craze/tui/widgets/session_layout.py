"""Laying out the session's screen: its panels in order, and which shrink on a short terminal."""

from dataclasses import replace
from pathlib import PurePosixPath

from craze.system.terminal_text import cut_cells, row_text
from craze.tui.frame import Frame, RenderContext
from craze.tui.state.session_view import SessionView
from craze.tui.state.slash import current_popup
from craze.tui.text.spans import DIM, PLAIN, ClickTarget, Line, rule
from craze.tui.widgets.card import card
from craze.tui.widgets.composer import composer
from craze.tui.widgets.controls import popup_lines
from craze.tui.widgets.panels import agent_rows, queue_rows, task_rows
from craze.tui.widgets.status import facts_row, spinner, state_row
from craze.tui.widgets.transcript import transcript
from protocol.frozen import frozen

_TRANSCRIPT_ROWS = 3
_ROOMY_ROWS = 30
_TITLE_CELLS = 40
_REDUCTIONS = (
    {"agents": 2},
    {"tasks": 1},
    {"composer": 3},
    {"agents": 0},
    {"queue": 0},
    {"tasks": 0},
    {"spinner": 0},
    *({"card": rows} for rows in (16, 12, 9, 7, 5, 4, 3, 2)),
    {"card": 1, "header": 0},
)
"""These limits are applied one after another, until the transcript has enough rows."""


@frozen
class _RowLimits:
    """The most rows that each panel may take."""

    agents: int = 4
    tasks: int = 100
    composer: int = 6
    queue: int = 100
    spinner: int = 1
    card: int = 100
    header: int = 1


def session_frame(view: SessionView, context: RenderContext) -> Frame:
    rows = (
        _RowLimits(agents=2, tasks=1, composer=3) if context.height < _ROOMY_ROWS else _RowLimits()
    )
    if view.tasks == "expanded":  # The user asked for it, so a short terminal shows it too.
        rows = replace(rows, tasks=_RowLimits.tasks)
    for reduction in ({}, *_REDUCTIONS):
        rows = replace(rows, **reduction)
        top, bottom = _header(view, context)[: rows.header], _panels(view, context, rows)
        if (height := context.height - len(top) - len(bottom.lines)) >= _TRANSCRIPT_ROWS:
            break
    popup, spare = current_popup(view), height - _TRANSCRIPT_ROWS
    menu = popup_lines(popup, view.popup.index, context.width, spare) if popup else []
    gap: list[Line] = [()] if not menu and spare > _TRANSCRIPT_ROWS else []
    height -= len(menu) + len(gap)
    was_scrolled = view.viewport.top is not None
    frame = Frame([*top, *transcript(view, context, height, len(top)), *gap, *menu])
    if was_scrolled and view.viewport.top is None:  # The "more below" hint is stale.
        bottom = _panels(view, context, rows)
    frame.dialog_rows, frame.title = len(frame.lines), _tab_title(view)
    frame.wants_hover = bool(view.model.queue)
    frame.add(bottom)
    return frame


def _panels(view: SessionView, context: RenderContext, rows: _RowLimits) -> Frame:
    activity = spinner(view, context)
    frame = Frame(
        [*task_rows(view, context)[: rows.tasks], *queue_rows(view, context)[: rows.queue]]
    )
    frame.lines += [activity] if activity and rows.spinner else []
    frame.add(composer(view, context, rows.composer))
    frame.lines += [
        *card(view, context, rows.card),
        facts_row(view, context),
        state_row(view, context, () if rows.spinner else activity),
        *agent_rows(view, context, rows.agents),
    ]
    return frame


def _header(view: SessionView, context: RenderContext) -> list[Line]:
    """Draw the line that names the session. It appears once the user has opened the list."""
    if not view.list_was_opened:
        return []
    facts = f" · {view.provider} · {PurePosixPath(view.workspace).name}"
    back = DIM(f"{context.keys.label('sessions')} sessions", ClickTarget("sessions"))
    return [
        rule(
            context.width,
            (PLAIN(row_text(view.listed_title) or "new session"), DIM(facts)),
            (back,),
        )
    ]


def _tab_title(view: SessionView) -> str:
    is_busy = view.model.running or view.model.replaying
    mark = "⚠" if view.card else "✕" if view.error else "❖" if is_busy else "✦"
    return cut_cells(f"{mark} {row_text(view.title) or 'craze'}", _TITLE_CELLS)
