"""The picker of `--resume`."""

from collections.abc import Callable, Sequence

from craze.store.index_rules import IndexRow
from craze.system.terminal_text import cut_cells, row_text
from craze.tui.dialogs.picker import Picker
from craze.tui.keymap import Keymap
from craze.tui.state.popups import MenuItem
from craze.tui.text.units import age


class ResumePicker(Picker):
    width = 72

    def __init__(self, keys: Keymap, rows: Sequence[IndexRow], now: float, start: str = "") -> None:
        super().__init__(keys, "resume", [_choice(row, now) for row in rows], start)

    def actions(self) -> dict[str, Callable[[], object]]:
        return {**super().actions(), "menu_close": self.close}

    def click_outside(self) -> None:
        """Closing this one quits, which a stray click should not do."""

    def footer(self) -> str:
        return f"{self.keys.label('menu_accept')} resume · {self.keys.label('menu_close')} quit"


def _choice(row: IndexRow, now: float) -> MenuItem:
    title = cut_cells(row_text(row.title) or "(untitled)", 40)
    label = f"{title} · {row.provider} · {age(now - row.updated)}"
    is_delegated = row.unattended is not None
    return MenuItem(row.id, label, tag="sub-agent" * is_delegated, dim=is_delegated)
