"""The mouse on a session's screen: the wheel, clicks, and selecting text in the transcript."""

import re
from collections.abc import Callable
from functools import partial

import trio

from craze.system.terminal_text import cells
from craze.tui.events import Mouse
from craze.tui.session import cards, composer, navigation, queue, settings
from craze.tui.session.controller import SessionController
from craze.tui.session.navigation import copy_selection_or_reply
from craze.tui.state.slash import current_popup
from craze.tui.state.viewport import Cell, TextSelection
from craze.tui.text.spans import ClickTarget, plain

_WHEEL_ROWS = 3
_DOUBLE_CLICK_SECONDS = 0.4
_EDGE_SCROLL_SECONDS = 0.05
_WORD = re.compile(r"[\w~/@-]+(?:[.:?=&#%+]+[\w~/@-]+)*")


class MouseHandler:
    def __init__(self, controller: SessionController) -> None:
        self._controller = controller
        self._anchor: Cell | None = None
        self._drag: Mouse | None = None
        self._last_press = (Mouse("press", -1), 0.0)

    @property
    def is_selecting(self) -> bool:
        return self._anchor is not None

    def handle(self, mouse: Mouse) -> None:
        target = self._controller.screens.frame.target_at(mouse.x, mouse.y)
        match mouse.action:
            case "press":
                self._press(mouse, target)
            case "drag":
                self._extend(mouse)
            case "release":
                self._release(target)
            case "hover":
                is_queue = target is not None and target.kind.startswith("queue")
                self._controller.view.hovered_row = target.id if target and is_queue else ""
            case _:
                self._wheel(mouse.wheel)

    def _wheel(self, step: int) -> None:
        view = self._controller.view
        if (popup := current_popup(view)) and popup.word.text.startswith("/"):
            view.popup.index = max(min(view.popup.index + step, len(popup.choices) - 1), 0)
        else:
            view.viewport.scroll(step * _WHEEL_ROWS)

    def _press(self, mouse: Mouse, target: ClickTarget | None) -> None:
        viewport, (earlier, at) = self._controller.view.viewport, self._last_press
        self._last_press, viewport.selection = (mouse, trio.current_time()), None
        self._anchor = self._drag = None
        is_double = mouse == earlier and trio.current_time() - at <= _DOUBLE_CLICK_SECONDS
        if target and target.kind == "option":
            # The second half of a double click would land on the next card.
            if (card := cards.shown_card(self._controller.view)) and not is_double:
                cards.click(self._controller, card, target)
            return
        cards.clear_choice(self._controller.view)
        if not 0 <= mouse.y - viewport.screen_row < viewport.height:
            if target:
                _on_click(self._controller, target)
            return
        cell = viewport.cell_at(mouse.x, mouse.y)
        if cell and is_double and not target:
            self._select_word(cell)
        else:
            self._anchor = cell

    def _select_word(self, cell: Cell) -> None:
        viewport = self._controller.view.viewport
        text = next(plain(row.line) for row in viewport.page() if row.position == cell.position)
        for word in _WORD.finditer(text):
            first, last = cells(text[: word.start()]), cells(text[: word.end()]) - 1
            if first <= cell.column <= last:
                viewport.selection = TextSelection(
                    Cell(cell.position, first), Cell(cell.position, last)
                )
                copy_selection_or_reply(self._controller)

    def _extend(self, mouse: Mouse) -> None:
        """Extend the selection to the mouse's position."""
        viewport = self._controller.view.viewport
        if self._anchor and (head := viewport.cell_at(mouse.x, mouse.y)):
            if self._drag is None:
                self._controller.spawn(partial(self._scroll_at_edges, self._anchor))
            self._drag, viewport.selection = mouse, TextSelection(self._anchor, head)

    async def _scroll_at_edges(self, anchor: Cell) -> None:
        """Scroll while a drag rests at an edge. A still mouse sends no events, so this polls."""
        viewport = self._controller.view.viewport
        while True:
            await trio.sleep(_EDGE_SCROLL_SECONDS)
            if self._anchor is not anchor or self._drag is None:
                return
            row = self._drag.y - viewport.screen_row
            if not 0 < row < viewport.height - 1:
                viewport.scroll(-1 if row <= 0 else 1)
                self._extend(self._drag)
                self._controller.invalidate()

    def _release(self, target: ClickTarget | None) -> None:
        if self._drag:
            copy_selection_or_reply(self._controller)
        elif self._anchor and target and target.kind == "fold":
            navigation.toggle_fold(self._controller, target.id)
        self._anchor = self._drag = None


def _on_click(controller: SessionController, target: ClickTarget) -> None:
    """Handle a click outside the transcript."""
    view = controller.view
    actions: dict[str, Callable[[], object]] = {"bottom": view.viewport.follow}
    if not view.aside:
        actions |= {
            "popup": partial(_accept_slash_row, controller, target),
            "tasks": partial(navigation.cycle_tasks, controller),
            "mode": partial(settings.next_mode, controller),
            "model": partial(settings.choose_model, controller),
            "sessions": lambda: controller.leave("list") if view.has_list else None,
            "queue": partial(setattr, view, "focus", target),
            "agent": partial(navigation.view_agent, controller, target.id),
            "banner": partial(navigation.view_agent, controller, ""),
            **queue.queue_row_actions(controller, target.id),
        }
    if action := actions.get(target.kind):
        action()


def _accept_slash_row(controller: SessionController, target: ClickTarget) -> None:
    if (popup := current_popup(controller.view)) and popup.word.text.startswith("/"):
        controller.view.popup.index = min(int(target.id), len(popup.choices) - 1)
        composer.accept(controller, popup)
