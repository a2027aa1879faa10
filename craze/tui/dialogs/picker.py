"""Dialogs that pick one row of a list: the base class, prompt history, and themes."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from craze.tui.events import Input, Key, Mouse
from craze.tui.frame import Frame, RenderContext
from craze.tui.keymap import Keymap
from craze.tui.screens import Dialog, ScreenManager
from craze.tui.state.draft import Draft
from craze.tui.state.popups import MenuItem, matching, moved
from craze.tui.text.spans import ACCENT, DIM, ERR, ClickTarget, Line
from craze.tui.text.wrap import wrap_text
from craze.tui.themes import NAMES, Theme
from craze.tui.widgets.controls import box, menu, position, short_field

_SHOWN_CHARS = 200


class Picker(Dialog[MenuItem]):
    """A list that closes with the chosen row. `start` is the id of the row to begin on."""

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
        """The rows that match the filter."""
        return matching(self.choices, self.query.text) if self.query.text else self.choices

    @property
    def current(self) -> MenuItem | None:
        return next(iter(self.shown[self.index :]), None)

    def below(self, width: int) -> list[Line]:
        """Return the lines to draw under the rows."""
        return wrap_text(self.error, ERR, width) if self.error else []

    def footer(self) -> str:
        return f"{self.keys.label('menu_accept')} choose · {self.keys.label('menu_close')} close"

    def accept(self, choice: MenuItem) -> None:
        self.close(choice)

    def move(self, step: int) -> None:
        self.index, self.error = moved(self.index, step, len(self.shown)), ""

    def actions(self) -> dict[str, Callable[[], object]]:
        """Return the key handlers, by their action names in the key table."""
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

    def handle(self, event: Input) -> None:
        if isinstance(event, Mouse):
            self.move(event.wheel if 0 <= self.index + event.wheel < len(self.shown) else 0)
        elif isinstance(event, Key) and self.keys.dispatch(event, self.actions()):
            pass
        elif self.filters and self.query.handle(event, self.keys):
            self.index = 0
            self.move(0)

    def click(self, target: ClickTarget) -> None:
        if target.kind == "dialog-row":
            self.move(0)
            self.index = int(target.id)
            if choice := self.current:
                self.accept(choice)

    def render(self, context: RenderContext) -> Frame:
        width, shown = min(self.width, context.width), self.shown
        body = Frame()
        if self.filters:
            body.add(short_field(self.query, ACCENT("/ "), width - 4, "type to filter"))
        below = self.below(width - 4)[: context.height // 2 - 1]
        below = [(), *below] if below else []
        most = max(min(self.most_rows, context.height - 2 - len(body.lines) - len(below)), 1)
        rows = menu(shown, self.index, width - 4, most, "dialog-row") or [
            (DIM("  nothing matches"),)
        ]
        steady: list[Line] = [()] * (min(len(self.choices), most) - len(rows))
        body.lines += [*rows, *steady, *below]
        footer = " · ".join(filter(None, (position(len(shown), self.index, most), self.footer())))
        return box(self.title, body, width, footer)


class HistoryPicker(Picker):
    """Searches earlier prompts."""

    width = 88
    filters = True

    def __init__(self, keys: Keymap, prompts: Sequence[str]) -> None:
        rows = [MenuItem(text, text[:_SHOWN_CHARS].replace("\n", " ⏎ ")) for text in prompts]
        super().__init__(keys, "history", rows)
        self._containing = lru_cache(maxsize=1)(self._search)

    @property
    def shown(self) -> Sequence[MenuItem]:
        return self._containing(self.query.text)

    def actions(self) -> dict[str, Callable[[], object]]:
        return {**super().actions(), "history": lambda: self.move(1)}

    def _search(self, query: str) -> list[MenuItem]:
        """Return the prompts that contain every word of `query`, newest first."""
        words = query.lower().split()
        return [row for row in self.choices if all(word in row.id.lower() for word in words)]


class ThemePicker(Picker):
    """Previews each theme as the cursor reaches it. Dismissing it restores the old theme."""

    width = 40
    dims_the_screen = False

    def __init__(self, screens: ScreenManager) -> None:
        self._screens, self._before = screens, screens.theme
        names = sorted(NAMES, key=lambda name: name != screens.theme.name)
        choices = [
            MenuItem(name, f"{number} {name}", tag="current" if number == 1 else "")
            for number, name in enumerate(names, 1)
        ]
        super().__init__(screens.keys, "theme", choices)

    def handle(self, event: Input) -> None:
        typed = event.text if isinstance(event, Key) else ""
        if typed in ("j", "k"):
            self.move(1 if typed == "j" else -1)
        elif choice := next((each for each in self.choices if each.label[0] == typed), None):
            self.accept(choice)
        else:
            super().handle(event)

    def move(self, step: int) -> None:
        super().move(step)
        self._screens.theme = Theme(self.choices[self.index].id)

    def close(self, outcome: MenuItem | None = None) -> None:
        if not self.closed.is_set():
            self._screens.theme = Theme(outcome.id) if outcome else self._before
        super().close(outcome)
