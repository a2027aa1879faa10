"""Looking around: scrolling, folding, finding, the tasks panel and the sub-agents' views."""

from collections.abc import Callable
from functools import partial

from craze.tui.events import Input, Key
from craze.tui.frames import RenderContext
from craze.tui.session.controller import SessionController
from craze.tui.session.copying import copy_selection_or_reply
from craze.tui.state.draft import Draft
from craze.tui.state.search import TranscriptSearch
from craze.tui.state.view import TasksShown
from craze.tui.state.viewport import Viewport
from craze.tui.text.spans import ClickTarget
from craze.tui.widgets.agents import listed_agents
from protocol.control.commands import CancelSubagent

_NEXT_TASKS: dict[TasksShown, TasksShown] = {
    "compact": "expanded",
    "expanded": "hidden",
    "hidden": "compact",
}


def reading_actions(seat: SessionController) -> dict[str, Callable[[], object]]:
    """What works wherever a transcript is shown."""
    viewport = seat.view.viewport
    return {
        "page_up": partial(viewport.scroll_pages, -1),
        "page_down": partial(viewport.scroll_pages, 1),
        "top": viewport.scroll_to_start,
        "bottom": viewport.follow,
        "expand": seat.view.folds.toggle_all,
        "expand_row": partial(_toggle_lowest_fold, seat),
        "copy": partial(copy_selection_or_reply, seat),
    }


def toggle_fold(seat: SessionController, entry_id: str) -> None:
    """The rows above it stay where they are."""
    if page := seat.view.viewport.page():
        seat.view.viewport.top = page[0].place
    seat.view.folds.toggle(entry_id)


def cycle_tasks(seat: SessionController) -> None:
    view = seat.view
    if not view.model.todos:
        return seat.flash("no tasks")
    view.tasks, view.tasks_done_at = _NEXT_TASKS[view.tasks], seat.stage.now()


def find(seat: SessionController, text: str = "") -> None:
    seat.view.search = TranscriptSearch(Draft.of(text))
    seat.view.search.restart(seat.view.viewport, seat.view.folds)


def take_for_search(seat: SessionController, search: TranscriptSearch, event: Input) -> None:
    view, before = seat.view, search.query.text
    earlier, later = (partial(search.step, view.viewport, view.folds, way) for way in (-1, 1))
    actions: dict[str, Callable[[], object]] = {
        "menu_accept": earlier,
        "find": earlier,
        "menu_up": earlier,
        "menu_down": later,
        "menu_close": partial(setattr, view, "search", None),
        **reading_actions(seat),
    }
    if not (isinstance(event, Key) and seat.keys.dispatch(event, actions)):
        search.query.take(event, seat.keys)
    if search.query.text != before:
        search.restart(view.viewport, view.folds)


def band_rows(seat: SessionController, kind: str) -> list[ClickTarget]:
    """The rows that can take the focus: `queue`, `agent`, or the offer to implement a `plan`."""
    if kind == "plan":
        return [ClickTarget(kind)] if seat.view.offers_plan and not seat.view.draft.text else []
    if kind == "queue":
        return [ClickTarget(kind, row.id) for row in seat.view.model.queue]
    return [
        ClickTarget(kind, info.id)
        for info in listed_agents(seat.view, RenderContext(0, 0, seat.stage.now()))
    ]


def move_focus(seat: SessionController, step: int) -> None:
    """Off either end of the queue, or above the sub-agents, is the composer."""
    focus = seat.view.focus
    assert focus
    rows = band_rows(seat, focus.kind)
    index = rows.index(focus) + step
    if focus.kind == "plan" and step > 0:
        rows += band_rows(seat, "agent")
    if focus.kind != "queue":
        index = min(index, len(rows) - 1)
    seat.view.focus = rows[index] if 0 <= index < len(rows) else None


def view_agent(seat: SessionController, agent_id: str) -> None:
    view = seat.view
    view.child, view.child_viewport, view.focus, view.search = agent_id, Viewport(), None, None


def stop_agent(seat: SessionController, agent_id: str) -> None:
    agent = seat.view.model.agents.get(agent_id)
    if agent and agent.info.status == "running" and seat.view.can.subagent_cancel:
        seat.spawn(partial(seat.call, CancelSubagent(agent_id)))


def child_actions(seat: SessionController) -> dict[str, Callable[[], object]]:
    view = seat.view

    def step(by: int) -> None:
        ids = [row.id for row in band_rows(seat, "agent")]
        view_agent(seat, ids[(ids.index(view.child) + by) % len(ids)])

    return {
        "agent_leave": partial(view_agent, seat, ""),
        "agent_next": partial(step, 1),
        "agent_previous": partial(step, -1),
        "agent_stop": partial(stop_agent, seat, view.child),
        "rows_up": partial(view.viewport.scroll, -1),
        "rows_down": partial(view.viewport.scroll, 1),
        "find": partial(find, seat),
        **reading_actions(seat),
    }


def _toggle_lowest_fold(seat: SessionController) -> None:
    targets = [span.target for row in seat.view.viewport.page() for span in row.line]
    if folds := [target.id for target in targets if target and target.kind == "fold"]:
        toggle_fold(seat, folds[-1])
