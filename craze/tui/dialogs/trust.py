"""The dialog that asks whether a folder may run its own agent configuration."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeAlias

from craze.client.trust import TrustQuestion
from craze.store.paths import display_path
from craze.tui.events import Input, Mouse, Paste
from craze.tui.frame import Frame, RenderContext
from craze.tui.keymap import Keymap
from craze.tui.screens import Dialog, ScreenManager
from craze.tui.state.popups import MenuItem
from craze.tui.text.spans import DIM, PLAIN, STRONG, ClickTarget, Line
from craze.tui.text.wrap import wrap_text
from craze.tui.widgets.controls import box, menu
from craze.workspace.trust import decide

TrustAnswer: TypeAlias = Literal["declined", "trusted", "later"]
_ANSWERS: tuple[TrustAnswer, ...] = ("declined", "trusted")
_CHOICES = (
    MenuItem("declined", "No, keep it off"),
    MenuItem("trusted", "Yes, trust this folder"),
)
_WIDTH = 84
_NO_ROW = -1


async def ask_trust(screens: ScreenManager, question: TrustQuestion) -> None:
    """Ask the question and store the answer. Raises `Failure` if it cannot be stored."""

    def replay_typed(_: TrustAnswer) -> None:
        for event in typed:
            if screens.current:
                screens.current.handle(event)

    answer: TrustAnswer | None = None
    typed: list[Input] = []
    while answer is None:  # A change of screen dismisses the dialog, so ask again.
        dialog = TrustDialog(screens.keys, question, typed)
        dialog.then = replay_typed  # This runs as it closes, so that no later key overtakes them.
        answer = await screens.ask(dialog)
    if answer != "later":
        decide(Path(question.folder), answer)


class TrustDialog(Dialog[TrustAnswer]):
    """Shows what the folder's configuration would run, and asks whether to trust it.

    It can open while the user is typing, and typing must never answer it. So no row is selected
    until an arrow key selects one, and typing clears the selection. What is typed is added to
    `typed`, to be replayed on the screen behind.
    """

    def __init__(self, keys: Keymap, question: TrustQuestion, typed: list[Input]) -> None:
        super().__init__(keys)
        self._folder = display_path(question.folder)
        self._files = question.files
        self._typed = typed
        self._row, self._top, self._page = _NO_ROW, 0, 1
        self._wrapped: dict[int, list[Line]] = {}

    def handle(self, event: Input) -> None:
        if isinstance(event, Mouse):
            self._scroll(3 * event.wheel)
        elif isinstance(event, Paste) or event.text or event.name == "backspace":
            self._row = _NO_ROW
            self._typed.append(event)
        else:
            self.keys.dispatch(event, self._actions())

    def click(self, target: ClickTarget) -> None:
        if target.kind == "dialog-row":
            self.close(_ANSWERS[int(target.id)])

    def click_outside(self) -> None:
        """Ignore the click, so that a stray one does not dismiss the question."""

    def render(self, context: RenderContext) -> Frame:
        width = min(_WIDTH, context.width)
        lines = self._lines(width - 4)
        self._page = max(context.height - 3 - len(_CHOICES), 1)
        top = self._top = min(self._top, max(len(lines) - self._page, 0))
        rows = menu(_CHOICES, self._row, width - 4, len(_CHOICES), "dialog-row")
        label = self.keys.label
        hints = [f"↑↓ then {label('menu_accept')}", f"{label('menu_close')} not now"]
        if below := max(len(lines) - top - self._page, 0):
            hints.append(f"{label('menu_page_down')} {below} more lines")
        body = Frame([*lines[top : top + self._page], (), *rows])
        return box("Trust this folder?", body, width, " · ".join(hints))

    def _actions(self) -> dict[str, Callable[[], object]]:
        return {
            "menu_up": lambda: self._move(-1),
            "menu_down": lambda: self._move(1),
            "menu_page_up": lambda: self._scroll(-self._page),
            "menu_page_down": lambda: self._scroll(self._page),
            "menu_accept": self._accept,
            "menu_close": lambda: self.close("later"),
        }

    def _accept(self) -> None:
        if self._row != _NO_ROW:
            self.close(_ANSWERS[self._row])

    def _move(self, step: int) -> None:
        self._row = min(max(self._row + step, 0), len(_CHOICES) - 1)

    def _scroll(self, rows: int) -> None:
        self._top = max(self._top + rows, 0)

    def _lines(self, width: int) -> list[Line]:
        if width not in self._wrapped:
            lead = f"{self._folder} has agent configuration that runs programs or grants rights:"
            lines = wrap_text(lead, PLAIN, width)
            for name, details in self._files:
                lines += [(), *wrap_text(name, STRONG, width)]
                for detail in details:
                    lines += [(DIM("  "), *row) for row in wrap_text(detail, PLAIN, width - 2)]
            self._wrapped[width] = lines
        return self._wrapped[width]
