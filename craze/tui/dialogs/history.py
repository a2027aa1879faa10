"""Searching earlier prompts."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from craze.tui.dialogs.picker import Picker
from craze.tui.keymap import Keymap
from craze.tui.state.popups import MenuItem

_SHOWN_CHARS = 200


class HistoryPicker(Picker):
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
        """Newest first, and every word must be there."""
        words = query.lower().split()
        return [row for row in self.choices if all(word in row.id.lower() for word in words)]
