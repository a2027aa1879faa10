"""The session's screen: its bands from top to bottom, and which give way when rows are short."""

from dataclasses import replace
from pathlib import PurePosixPath

from craze.system.terminal_text import cut_cells, row_text
from craze.tui.frames import Frame, RenderContext
from craze.tui.state.completion import current_popup
from craze.tui.state.view import SessionView
from craze.tui.text.spans import DIM, PLAIN, ClickTarget, Line, rule
from craze.tui.widgets.agents import agent_rows
from craze.tui.widgets.card import card
from craze.tui.widgets.composer import composer
from craze.tui.widgets.menu import popup_lines
from craze.tui.widgets.queue import queue
from craze.tui.widgets.spinner import spinner
from craze.tui.widgets.status import facts_row, state_row
from craze.tui.widgets.tasks import tasks
from craze.tui.widgets.transcript import transcript
from protocol.frozen import frozen

_TRANSCRIPT_ROWS = 3
_ROOMY_ROWS = 30
_TITLE_CELLS = 40


@frozen
class _Rows:
    """The most that each band may take."""

    agents: int = 4
    tasks: int = 100
    composer: int = 6
    queue: int = 100
    spinner: int = 1
    card: int = 100
    band: int = 1


_SAVINGS = (
    {"agents": 2},
    {"tasks": 1},
    {"composer": 3},
    {"agents": 0},
    {"queue": 0},
    {"tasks": 0},
    {"spinner": 0},
    *({"card": rows} for rows in (16, 12, 9, 7, 5, 4, 3, 2)),
    {"card": 1, "band": 0},
)


def session_frame(view: SessionView, paint: RenderContext) -> Frame:
    rows = _Rows(agents=2, tasks=1, composer=3) if paint.height < _ROOMY_ROWS else _Rows()
    if view.tasks == "expanded":  # Asked for, so it is worth the rows while they last.
        rows = replace(rows, tasks=_Rows.tasks)
    for saving in ({}, *_SAVINGS):
        rows = replace(rows, **saving)
        top, bottom = _band(view, paint)[: rows.band], _bands(view, paint, rows)
        if (height := paint.height - len(top) - len(bottom.lines)) >= _TRANSCRIPT_ROWS:
            break
    popup, spare = current_popup(view), height - _TRANSCRIPT_ROWS
    menu = popup_lines(popup, view.popup.index, paint.width, spare) if popup else []
    air: list[Line] = [()] if not menu and spare > _TRANSCRIPT_ROWS else []
    height -= len(menu) + len(air)
    was_scrolled = view.viewport.top is not None
    frame = Frame([*top, *transcript(view, paint, height, len(top)), *air, *menu])
    if was_scrolled and view.viewport.top is None:  # The end turned out to be in view.
        bottom = _bands(view, paint, rows)
    frame.dialog_rows, frame.title = len(frame.lines), _tab_title(view)
    frame.wants_hover = bool(view.model.queue)
    frame.add(bottom)
    return frame


def _bands(view: SessionView, paint: RenderContext, rows: _Rows) -> Frame:
    activity = spinner(view, paint)
    frame = Frame([*tasks(view, paint)[: rows.tasks], *queue(view, paint)[: rows.queue]])
    frame.lines += [activity] if activity and rows.spinner else []
    frame.add(composer(view, paint, rows.composer))
    frame.lines += [
        *card(view, paint, rows.card),
        facts_row(view, paint),
        state_row(view, paint, () if rows.spinner else activity),
        *agent_rows(view, paint, rows.agents),
    ]
    return frame


def _band(view: SessionView, paint: RenderContext) -> list[Line]:
    if not view.list_was_opened:
        return []
    facts = f" · {view.provider} · {PurePosixPath(view.workspace).name}"
    back = DIM(f"{paint.keys.label('sessions')} sessions", ClickTarget("sessions"))
    return [
        rule(
            paint.width, (PLAIN(row_text(view.listed_title) or "new session"), DIM(facts)), (back,)
        )
    ]


def _tab_title(view: SessionView) -> str:
    is_busy = view.model.running or view.model.replaying
    mark = "⚠" if view.card else "✕" if view.error else "❖" if is_busy else "✦"
    return cut_cells(f"{mark} {row_text(view.title) or 'craze'}", _TITLE_CELLS)
