"""The boxes of `/connect`. What is typed into them is masked, and wiped when they close."""

from collections.abc import Callable

from craze.system.terminal_text import cut_cells
from craze.tui.display import Dialog
from craze.tui.events import Input, Key
from craze.tui.frames import Frame, RenderContext
from craze.tui.keymap import Keymap
from craze.tui.state.draft import Draft
from craze.tui.text.spans import ACCENT, DIM, ERR, PLAIN, ClickTarget, Line, Style, aimed
from craze.tui.text.wrap import wrap_text
from craze.tui.widgets.box import box
from craze.tui.widgets.field import short_field

BACK = ""


class SecretDialog(Dialog[str]):
    """Enter hands the field to `submit`. Esc closes it with `BACK`, unless it is busy."""

    width = 72

    def __init__(self, keys: Keymap, title: str, about: str, submit: Callable[[str], None]) -> None:
        super().__init__(keys)
        self.title, self.about, self._submit = title, about, submit
        self.error = ""
        self.busy = ""
        """What is being done with the secret."""
        self.field: Draft = Draft()

    def close(self, outcome: str | None = None) -> None:
        self.field = Draft()
        super().close(outcome)

    def click_outside(self) -> None:
        """A click that brings the window forward must not throw the attempt away."""

    def take(self, event: Input) -> None:
        actions = {"menu_accept": self._enter, "menu_close": lambda: self.close(BACK)}
        if not self.busy and not (isinstance(event, Key) and self.keys.dispatch(event, actions)):
            self.field.take(event, self.keys)

    def above(self, width: int, rows: int) -> list[Line]:
        return wrap_text(self.about, DIM, width)[:rows]

    def footer(self) -> str:
        return f"{self.keys.label('menu_accept')} save · {self.keys.label('menu_close')} back"

    def paint(self, paint: RenderContext) -> Frame:
        width = min(self.width, paint.width)
        error = wrap_text(self.error, ERR, width - 4)[:3] if self.error else []
        body = Frame([*self.above(width - 4, paint.height - 4 - len(error)), ()])
        if self.busy:
            body.lines.append((ACCENT(f"{paint.spinner()} {self.busy}"),))
        else:
            body.add(short_field(self.field, ACCENT("❯ "), width - 4, "paste it here", masked=True))
        body.lines += error
        return box(self.title, body, width, self.footer())

    def _enter(self) -> None:
        secret, self.field, self.error = self.field.text, Draft(), ""
        self._submit(secret)


class SignInDialog(SecretDialog):
    width = 104

    def __init__(
        self,
        keys: Keymap,
        address: str,
        about: str,
        submit: Callable[[str], None],
        copy: Callable[[], None],
    ) -> None:
        super().__init__(keys, "Sign in with ChatGPT", about, submit)
        self._address, self._copy, self._was_copied = address, copy, False

    def take(self, event: Input) -> None:
        if isinstance(event, Key) and self.keys.means(event, "copy"):
            self.click(ClickTarget("dialog-address"))
        else:
            super().take(event)

    def click(self, target: ClickTarget) -> None:
        if target.kind == "dialog-address":
            self._was_copied = True
            self._copy()

    def above(self, width: int, rows: int) -> list[Line]:
        about = super().above(width, max(rows - 4, 0))
        shown = cut_cells(self._address, width * max(rows - len(about) - 3, 1))
        link = wrap_text(shown, Style("teal", underline=True, link=self._address), width)
        opening = (PLAIN("Open this in a browser, and approve:"),)
        return [
            opening,
            (),
            *(aimed(line, ClickTarget("dialog-address")) for line in link),
            (),
            *about,
        ]

    def footer(self) -> str:
        copy = "address copied" if self._was_copied else f"{self.keys.label('copy')} copy"
        return f"{copy} · {self.keys.label('menu_close')} back"
