"""`/help`: the keys as they are bound now, then every command."""

from collections.abc import Sequence

from craze.system.terminal_text import pad_cells, row_text
from craze.tui.dialogs.pager import Pager
from craze.tui.key_table import TABLE, TITLES
from craze.tui.keymap import Keymap, key_label
from craze.tui.text.spans import ACCENT, PLAIN, STRONG, Line
from craze.tui.text.wrap import hanging, wrap
from protocol.control.settings import SlashRow


class Help(Pager):
    def __init__(self, keys: Keymap, commands: Sequence[SlashRow]) -> None:
        super().__init__(keys, "help")
        self._commands = commands

    def lines(self, width: int) -> list[Line]:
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
