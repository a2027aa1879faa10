"""Dialogs that scroll through lines of text: the base class, and `/help`."""

from collections.abc import Callable, Iterable, Sequence

from craze.system.terminal_text import pad_cells, row_text
from craze.tui.events import Input, Key, Mouse
from craze.tui.frame import Frame, RenderContext
from craze.tui.key_table import TABLE, TITLES
from craze.tui.keymap import Keymap, key_label
from craze.tui.screens import Dialog
from craze.tui.text.spans import ACCENT, PLAIN, STRONG, Line
from craze.tui.text.wrap import hanging, wrap
from craze.tui.widgets.controls import box
from protocol.control.settings import SlashRow

_WHEEL_ROWS = 3


class Pager(Dialog[None]):
    """A scrolling dialog. A subclass supplies `lines`, and may add `hints` and `actions`."""

    width = 72
    margin = 6
    """How many rows of the screen behind stay visible, if the terminal is tall enough."""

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

    def handle(self, event: Input) -> None:
        if isinstance(event, Mouse):
            self._scroll(_WHEEL_ROWS * event.wheel)
        elif isinstance(event, Key):
            self.keys.dispatch(event, self.actions())

    def render(self, context: RenderContext) -> Frame:
        width = min(self.width, context.width)
        lines = self.lines(width - 4)
        self._page = min(max(context.height - 2 - self.margin, 10), context.height - 2)
        top = self.top = min(self.top, max(len(lines) - self._page, 0))
        marks = ("▲ " if top > 0 else "") + ("▼ " if top + self._page < len(lines) else "")
        footer = marks + " · ".join([*self.hints(), f"{self.keys.label('menu_close')} close"])
        return box(self.title, Frame([*lines[top : top + self._page]]), width, footer)

    def _scroll(self, rows: int) -> None:
        self.top = max(self.top + rows, 0)


class HelpDialog(Pager):
    """Lists the keys of `scopes` as they are bound now, and then the slash commands."""

    def __init__(
        self, keys: Keymap, commands: Sequence[SlashRow] = (), scopes: Iterable[str] = TABLE
    ) -> None:
        super().__init__(keys, "help")
        self._commands, self._scopes = commands, scopes

    def lines(self, width: int) -> list[Line]:
        groups = {
            TITLES[scope]: [(self._keys_of(row.action), row.meaning) for row in TABLE[scope]]
            for scope in self._scopes
        }
        groups["Commands"] = [
            (f"/{row.name} {row.run.arg_hint if row.run else ''}", row_text(row.description))
            for row in self._commands
        ]
        column, lines = min(21, width // 2 - 2), list[Line]()
        for title, entries in groups.items():
            lines += [(), (STRONG(title),)] if entries else []
            for name, meaning in entries:
                mark = (ACCENT(pad_cells(ACCENT(name.rstrip()).text, column) + " "),)
                lines += hanging(mark, wrap((PLAIN(meaning),), width - column - 1))
        return lines[1:]

    def _keys_of(self, action: str) -> str:
        return ", ".join(map(key_label, self.keys.keys(action)[:2]))
