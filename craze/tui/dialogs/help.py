"""`/help`: the keys as they are bound now, then every command."""

from collections.abc import Sequence

from craze.system.terminal_text import pad_cells, row_text
from craze.tui.events import Input, Key, Mouse
from craze.tui.frames import Frame, Paint
from craze.tui.key_table import TABLE, TITLES
from craze.tui.keymap import Keymap, key_label
from craze.tui.stage import Dialog
from craze.tui.text.spans import ACCENT, PLAIN, STRONG, Line
from craze.tui.text.wrap import hanging, wrap
from craze.tui.widgets.box import box
from protocol.control.settings import SlashRow

_WIDTH = 72


class Help(Dialog[None]):
    def __init__(self, keys: Keymap, commands: Sequence[SlashRow]) -> None:
        super().__init__(keys)
        self._commands = commands
        self._top = 0
        self._page = 1

    def take(self, event: Input) -> None:
        if isinstance(event, Mouse):
            self._scroll(3 * event.wheel)
        elif isinstance(event, Key):
            actions = {
                "menu_up": lambda: self._scroll(-1),
                "menu_down": lambda: self._scroll(1),
                "menu_page_up": lambda: self._scroll(-self._page),
                "menu_page_down": lambda: self._scroll(self._page),
                "menu_accept": self.close,
                "menu_close": self.close,
            }
            self.keys.dispatch(event, actions)

    def paint(self, paint: Paint) -> Frame:
        width = min(_WIDTH, paint.width)
        lines, self._page = self._lines(width - 4), max(paint.height - 8, 8)
        top = self._top = min(self._top, max(len(lines) - self._page, 0))
        marks = "▲ " * (top > 0) + "▼ " * (top + self._page < len(lines))
        more, close = self.keys.label("menu_page_down"), self.keys.label("menu_close")
        footer = f"{marks}{more} more · {close} close"
        return box("help", Frame(lines[top : top + self._page]), width, footer)

    def _scroll(self, rows: int) -> None:
        self._top = max(self._top + rows, 0)

    def _lines(self, width: int) -> list[Line]:
        groups = {
            TITLES[scope]: [(self._keys_of(row.action), row.meaning) for row in rows]
            for scope, rows in TABLE.items()
        }
        groups["Commands"] = [
            (f"/{row.name} {row.run.arg_hint if row.run else ''}", row_text(row.description))
            for row in self._commands
        ]
        column, lines = min(21, width // 2 - 2), list[Line]()
        for title, entries in groups.items():
            lines += [(), (STRONG(title),)]
            for name, meaning in entries:
                mark = (ACCENT(pad_cells(ACCENT(name.rstrip()).text, column) + " "),)
                lines += hanging(mark, wrap((PLAIN(meaning),), width - column - 1))
        return lines[1:]

    def _keys_of(self, action: str) -> str:
        return ", ".join(map(key_label, self.keys.keys(action)[:2]))
