"""A dialog that picks one row of a list. The others build on it."""

from collections.abc import Callable, Sequence

from craze.tui.display import Dialog
from craze.tui.events import Input, Key, Mouse
from craze.tui.frames import Frame, RenderContext
from craze.tui.keymap import Keymap
from craze.tui.state.draft import Draft
from craze.tui.state.popups import MenuItem, matching, moved
from craze.tui.text.spans import ACCENT, DIM, ERR, ClickTarget, Line
from craze.tui.text.wrap import wrap_text
from craze.tui.widgets.box import box
from craze.tui.widgets.field import short_field
from craze.tui.widgets.menu import menu, position


class Picker(Dialog[MenuItem]):
    width = 52
    most_rows = 10
    filters = False
    """Whether typing narrows the rows."""

    def __init__(
        self, keys: Keymap, title: str, choices: Sequence[MenuItem], start: str = ""
    ) -> None:
        super().__init__(keys)
        self.title, self.choices = title, choices
        self.index = next((n for n, choice in enumerate(choices) if choice.id == start), 0)
        self.field = self.query = Draft()
        self.error = ""

    @property
    def shown(self) -> Sequence[MenuItem]:
        return matching(self.choices, self.query.text) if self.query.text else self.choices

    @property
    def current(self) -> MenuItem | None:
        return next(iter(self.shown[self.index :]), None)

    def below(self, width: int) -> list[Line]:
        """Lines under the rows."""
        return wrap_text(self.error, ERR, width) if self.error else []

    def footer(self) -> str:
        return f"{self.keys.label('menu_accept')} choose · {self.keys.label('menu_close')} close"

    def accept(self, choice: MenuItem) -> None:
        self.close(choice)

    def move(self, step: int) -> None:
        self.index, self.error = moved(self.index, step, len(self.shown)), ""

    def actions(self) -> dict[str, Callable[[], object]]:
        return {
            "menu_up": lambda: self.move(-1),
            "menu_down": lambda: self.move(1),
            "menu_previous": lambda: self.move(-1),
            "menu_next": lambda: self.move(1),
            "menu_page_up": lambda: self.move(-self.most_rows),
            "menu_page_down": lambda: self.move(self.most_rows),
            "menu_accept": lambda: self.accept(self.current) if self.current else None,
            "menu_close": self.click_outside,
        }

    def take(self, event: Input) -> None:
        if isinstance(event, Mouse):
            self.move(event.wheel if 0 <= self.index + event.wheel < len(self.shown) else 0)
        elif isinstance(event, Key) and self.keys.dispatch(event, self.actions()):
            pass
        elif self.filters and self.query.take(event, self.keys):
            self.index = 0
            self.move(0)

    def click(self, target: ClickTarget) -> None:
        if target.kind == "dialog-row":
            self.move(0)
            self.index = int(target.id)
            if choice := self.current:
                self.accept(choice)

    def paint(self, paint: RenderContext) -> Frame:
        width, shown = min(self.width, paint.width), self.shown
        body = Frame()
        if self.filters:
            body.add(short_field(self.query, ACCENT("/ "), width - 4, "type to filter"))
        below = self.below(width - 4)[: paint.height // 2 - 1]
        below = [(), *below] if below else []
        most = max(min(self.most_rows, paint.height - 2 - len(body.lines) - len(below)), 1)
        rows = menu(shown, self.index, width - 4, most, "dialog-row") or [
            (DIM("  nothing matches"),)
        ]
        steady: list[Line] = [()] * (min(len(self.choices), most) - len(rows))
        body.lines += [*rows, *steady, *below]
        footer = " · ".join(filter(None, (position(len(shown), self.index, most), self.footer())))
        return box(self.title, body, width, footer)
