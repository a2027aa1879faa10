"""A dialog that scrolls through lines."""

from collections.abc import Callable, Sequence

from craze.tui.display import Dialog
from craze.tui.events import Input, Key, Mouse
from craze.tui.frames import Frame, RenderContext
from craze.tui.keymap import Keymap
from craze.tui.text.spans import Line
from craze.tui.widgets.box import box

_WHEEL_ROWS = 3


class Pager(Dialog[None]):
    width = 72
    margin = 6
    """How many rows of the scene stay in view, if the terminal can spare them."""

    def __init__(self, keys: Keymap, title: str) -> None:
        super().__init__(keys)
        self.title, self.top = title, 0
        self._page = 1

    def lines(self, width: int) -> Sequence[Line]:
        raise NotImplementedError

    def hints(self) -> list[str]:
        return [f"{self.keys.label('menu_page_down')} more"]

    def actions(self) -> dict[str, Callable[[], object]]:
        return {
            "menu_up": lambda: self._scroll(-1),
            "menu_down": lambda: self._scroll(1),
            "menu_page_up": lambda: self._scroll(-self._page),
            "menu_page_down": lambda: self._scroll(self._page),
            "menu_accept": self.close,
            "menu_close": self.close,
        }

    def take(self, event: Input) -> None:
        if isinstance(event, Mouse):
            self._scroll(_WHEEL_ROWS * event.wheel)
        elif isinstance(event, Key):
            self.keys.dispatch(event, self.actions())

    def paint(self, paint: RenderContext) -> Frame:
        width = min(self.width, paint.width)
        lines = self.lines(width - 4)
        self._page = min(max(paint.height - 2 - self.margin, 10), paint.height - 2)
        top = self.top = min(self.top, max(len(lines) - self._page, 0))
        marks = "▲ " * (top > 0) + "▼ " * (top + self._page < len(lines))
        footer = marks + " · ".join([*self.hints(), f"{self.keys.label('menu_close')} close"])
        return box(self.title, Frame([*lines[top : top + self._page]]), width, footer)

    def _scroll(self, rows: int) -> None:
        self.top = max(self.top + rows, 0)
