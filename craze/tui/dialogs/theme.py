"""The theme picker, which shows each theme as the cursor reaches it."""

from craze.tui.dialogs.picker import Picker
from craze.tui.display import ScreenManager
from craze.tui.events import Input, Key
from craze.tui.state.popups import MenuItem
from craze.tui.themes import NAMES, Theme


class ThemePicker(Picker):
    width = 40
    dims_the_scene = False

    def __init__(self, stage: ScreenManager) -> None:
        self._stage, self._before = stage, stage.theme
        names = sorted(NAMES, key=lambda name: name != stage.theme.name)
        choices = [
            MenuItem(name, f"{number} {name}", tag="current" * (number == 1))
            for number, name in enumerate(names, 1)
        ]
        super().__init__(stage.keys, "theme", choices)

    def take(self, event: Input) -> None:
        typed = event.text if isinstance(event, Key) else ""
        if typed in ("j", "k"):
            self.move(1 if typed == "j" else -1)
        elif choice := next((each for each in self.choices if each.label[0] == typed), None):
            self.accept(choice)
        else:
            super().take(event)

    def move(self, step: int) -> None:
        super().move(step)
        self._stage.theme = Theme(self.choices[self.index].id)

    def close(self, outcome: MenuItem | None = None) -> None:
        if not self.closed.is_set():
            self._stage.theme = Theme(outcome.id) if outcome else self._before
        super().close(outcome)
