"""Handlers for reading a session: scroll, fold, find, copy, move the focus, and view sub-agents."""

from collections.abc import Callable
from functools import partial

from craze.system.terminal_text import cut_cells, strip_controls
from craze.tui.events import Input, Key
from craze.tui.frame import RenderContext
from craze.tui.session.controller import SessionController
from craze.tui.state.draft import Draft
from craze.tui.state.search import TranscriptSearch
from craze.tui.state.session_view import TasksShown
from craze.tui.state.viewport import Viewport
from craze.tui.text.spans import ClickTarget
from craze.tui.widgets.panels import listed_agents
from protocol.control.commands import CancelSubagent
from protocol.text import KIB, head, size

_MOST_BYTES = 64 * KIB
_CUT = "… (truncated)"
_NEXT_TASKS: dict[TasksShown, TasksShown] = {
    "compact": "expanded",
    "expanded": "hidden",
    "hidden": "compact",
}


def reading_actions(controller: SessionController) -> dict[str, Callable[[], object]]:
    """Return the key handlers that work wherever a transcript is shown."""
    viewport = controller.view.viewport
    return {
        "page_up": partial(viewport.scroll_pages, -1),
        "page_down": partial(viewport.scroll_pages, 1),
        "top": viewport.scroll_to_start,
        "bottom": viewport.follow,
        "expand": controller.view.folds.toggle_all,
        "expand_row": partial(_toggle_lowest_fold, controller),
        "copy": partial(copy_selection_or_reply, controller),
    }


def toggle_fold(controller: SessionController, entry_id: str) -> None:
    """Fold or unfold one entry, without moving the rows above it."""
    if page := controller.view.viewport.page():
        controller.view.viewport.top = page[0].position
    controller.view.folds.toggle(entry_id)


def cycle_tasks(controller: SessionController) -> None:
    view = controller.view
    if not view.model.todos:
        controller.flash("no tasks")
        return
    view.tasks, view.tasks_done_at = _NEXT_TASKS[view.tasks], controller.screens.now()


def find(controller: SessionController, text: str = "") -> None:
    controller.view.search = TranscriptSearch(Draft.of(text))
    controller.view.search.restart(controller.view.viewport, controller.view.folds)


def handle_search_input(
    controller: SessionController, search: TranscriptSearch, event: Input
) -> None:
    view, before = controller.view, search.query.text
    earlier, later = (partial(search.step, view.viewport, view.folds, way) for way in (-1, 1))
    actions: dict[str, Callable[[], object]] = {
        "menu_accept": earlier,
        "find": earlier,
        "menu_up": earlier,
        "menu_down": later,
        "menu_close": partial(setattr, view, "search", None),
        **reading_actions(controller),
    }
    if not (isinstance(event, Key) and controller.keys.dispatch(event, actions)):
        search.query.handle(event, controller.keys)
    if search.query.text != before:
        search.restart(view.viewport, view.folds)


def focusable_rows(controller: SessionController, kind: str) -> list[ClickTarget]:
    """Return the rows of one `kind` that can take the focus: `queue`, `agent` or `plan`."""
    view = controller.view
    if kind == "plan":
        return [ClickTarget(kind)] if view.offers_plan and not view.draft.text else []
    if kind == "queue":
        return [ClickTarget(kind, row.id) for row in view.model.queue]
    agents = listed_agents(view, RenderContext(0, 0, controller.screens.now()))
    return [ClickTarget(kind, info.id) for info in agents]


def move_focus(controller: SessionController, step: int) -> None:
    """Move the focus by one row. Leaving the panel gives it back to the composer."""
    focus = controller.view.focus
    assert focus
    rows = focusable_rows(controller, focus.kind)
    index = rows.index(focus) + step
    if focus.kind == "plan" and step > 0:
        rows += focusable_rows(controller, "agent")
    if focus.kind != "queue":
        index = min(index, len(rows) - 1)
    controller.view.focus = rows[index] if 0 <= index < len(rows) else None


def view_agent(controller: SessionController, agent_id: str) -> None:
    """Show a sub-agent's transcript, or the session's own if `agent_id` is empty."""
    view = controller.view
    view.viewed_agent, view.agent_viewport = agent_id, Viewport()
    view.focus = view.search = None


def stop_agent(controller: SessionController, agent_id: str) -> None:
    agent = controller.view.model.agents.get(agent_id)
    if agent and agent.info.status == "running" and controller.view.can.subagent_cancel:
        controller.spawn(partial(controller.call, CancelSubagent(agent_id)))


def agent_view_actions(controller: SessionController) -> dict[str, Callable[[], object]]:
    """Return the key handlers that work while a sub-agent's transcript is shown."""
    view = controller.view

    def step(by: int) -> None:
        ids = [row.id for row in focusable_rows(controller, "agent")]
        view_agent(controller, ids[(ids.index(view.viewed_agent) + by) % len(ids)])

    return {
        "agent_leave": partial(view_agent, controller, ""),
        "agent_next": partial(step, 1),
        "agent_previous": partial(step, -1),
        "agent_stop": partial(stop_agent, controller, view.viewed_agent),
        "rows_up": partial(view.viewport.scroll, -1),
        "rows_down": partial(view.viewport.scroll, 1),
        "find": partial(find, controller),
        **reading_actions(controller),
    }


def _toggle_lowest_fold(controller: SessionController) -> None:
    targets = [span.target for row in controller.view.viewport.page() for span in row.line]
    if folds := [target.id for target in targets if target and target.kind == "fold"]:
        toggle_fold(controller, folds[-1])


def copy_selection_or_reply(controller: SessionController) -> None:
    viewport = controller.view.viewport
    if viewport.selection:
        copy(controller, viewport.selection.text(viewport.document))
        return
    replies = [entry.text for entry in viewport.document.entries() if entry.kind == "assistant"]
    copy(controller, strip_controls("".join(replies[-1:])))


def copy(controller: SessionController, text: str) -> None:
    if not text.strip() or controller.screens.display is None:
        controller.flash("nothing to copy")
        return
    if size(text) > _MOST_BYTES:
        text = head(text, _MOST_BYTES - size(_CUT)) + _CUT
    controller.spawn(partial(controller.screens.display.copy, text))
    lines = len(text.strip().split("\n"))
    controller.flash(
        f"copied {lines} lines" if lines > 1 else f'copied "{cut_cells(text.strip(), 30)}"'
    )
