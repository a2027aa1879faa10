"""The mouse: the wheel, clicks on what is drawn, and selecting text."""

import re
from collections.abc import Callable
from functools import partial

import trio

from craze.system.terminal_text import cells
from craze.tui.events import Mouse
from craze.tui.session import cards, composer, navigation, queue, settings
from craze.tui.session.controller import SessionController
from craze.tui.session.copying import copy_selection_or_reply
from craze.tui.state.completion import current_popup
from craze.tui.state.viewport import Cell, TextSelection
from craze.tui.text.spans import ClickTarget, plain

_WHEEL_ROWS = 3
_DOUBLE_CLICK_SECONDS = 0.4
_EDGE_SCROLL_SECONDS = 0.05
_WORD = re.compile(r"[\w~/@-]+(?:[.:?=&#%+]+[\w~/@-]+)*")


class MouseHandler:
    def __init__(self, seat: SessionController) -> None:
        self._seat = seat
        self._anchor: Cell | None = None
        self._drag: Mouse | None = None
        self._last_press = (Mouse("press", -1), 0.0)

    @property
    def is_selecting(self) -> bool:
        return self._anchor is not None

    def take(self, mouse: Mouse) -> None:
        target = self._seat.stage.frame.target_at(mouse.x, mouse.y)
        match mouse.action:
            case "press":
                self._press(mouse, target)
            case "drag":
                self._extend(mouse)
            case "release":
                self._release(target)
            case "hover":
                is_queue = target is not None and target.kind.startswith("queue")
                self._seat.view.hovered_row = target.id if target and is_queue else ""
            case _:
                self._wheel(mouse.wheel)

    def _wheel(self, step: int) -> None:
        view = self._seat.view
        if (popup := current_popup(view)) and popup.word.text.startswith("/"):
            view.popup.index = max(min(view.popup.index + step, len(popup.choices) - 1), 0)
        else:
            view.viewport.scroll(step * _WHEEL_ROWS)

    def _press(self, mouse: Mouse, target: ClickTarget | None) -> None:
        viewport, (earlier, at) = self._seat.view.viewport, self._last_press
        self._last_press, viewport.selection = (mouse, trio.current_time()), None
        self._anchor = self._drag = None
        is_double = mouse == earlier and trio.current_time() - at <= _DOUBLE_CLICK_SECONDS
        if target and target.kind == "option":
            # The second half of a double click would land on the next card.
            if (card := cards.shown_card(self._seat.view)) and not is_double:
                cards.click(self._seat, card, target)
            return None
        cards.unchoose(self._seat.view)
        if not 0 <= mouse.y - viewport.screen_row < viewport.height:
            return _click(self._seat, target) if target else None
        cell = viewport.cell_at(mouse.x, mouse.y)
        if cell and is_double and not target:
            self._select_word(cell)
        else:
            self._anchor = cell

    def _select_word(self, cell: Cell) -> None:
        viewport = self._seat.view.viewport
        text = next(plain(row.line) for row in viewport.page() if row.place == cell.place)
        for word in _WORD.finditer(text):
            first, last = cells(text[: word.start()]), cells(text[: word.end()]) - 1
            if first <= cell.column <= last:
                viewport.selection = TextSelection(Cell(cell.place, first), Cell(cell.place, last))
                copy_selection_or_reply(self._seat)

    def _extend(self, mouse: Mouse) -> None:
        viewport = self._seat.view.viewport
        if self._anchor and (head := viewport.cell_at(mouse.x, mouse.y)):
            if self._drag is None:
                self._seat.spawn(partial(self._scroll_at_edges, self._anchor))
            self._drag, viewport.selection = mouse, TextSelection(self._anchor, head)

    async def _scroll_at_edges(self, anchor: Cell) -> None:
        """A terminal reports nothing while the mouse is held still."""
        viewport = self._seat.view.viewport
        while True:
            await trio.sleep(_EDGE_SCROLL_SECONDS)
            if self._anchor is not anchor or self._drag is None:
                return
            row = self._drag.y - viewport.screen_row
            if step := -1 if row <= 0 else 1 if row >= viewport.height - 1 else 0:
                viewport.scroll(step)
                self._extend(self._drag)
                self._seat.touch()

    def _release(self, target: ClickTarget | None) -> None:
        if self._drag:
            copy_selection_or_reply(self._seat)
        elif self._anchor and target and target.kind == "fold":
            navigation.toggle_fold(self._seat, target.id)
        self._anchor = self._drag = None


def _click(seat: SessionController, target: ClickTarget) -> None:
    view = seat.view
    actions: dict[str, Callable[[], object]] = {"bottom": view.viewport.follow}
    if not view.aside:
        actions |= {
            "popup": partial(_accept_slash_row, seat, target),
            "tasks": partial(navigation.cycle_tasks, seat),
            "mode": partial(settings.next_mode, seat),
            "model": partial(settings.choose_model, seat),
            "sessions": lambda: seat.leave("list") if view.has_list else None,
            "queue": partial(setattr, view, "focus", target),
            "agent": partial(navigation.view_agent, seat, target.id),
            "banner": partial(navigation.view_agent, seat, ""),
            **queue.row_actions(seat, target.id),
        }
    if action := actions.get(target.kind):
        action()


def _accept_slash_row(seat: SessionController, target: ClickTarget) -> None:
    if (popup := current_popup(seat.view)) and popup.word.text.startswith("/"):
        seat.view.popup.index = min(int(target.id), len(popup.choices) - 1)
        composer.accept(seat, popup)
