"""The picker that opens at launch: which agent to run."""

from craze.client.launcher import Launcher
from craze.errors import Failure
from craze.tui.dialogs.picker import Picker
from craze.tui.keymap import Keymap
from craze.tui.state.popups import MenuItem
from craze.tui.text.spans import DIM, PLAIN, Line
from craze.tui.text.wrap import wrap_text


class ProviderPicker(Picker):
    """Closes with a provider that can start, or with one that `/connect` can set up."""

    width = 64

    def __init__(self, keys: Keymap, launcher: Launcher, start: str = "", news: str = "") -> None:
        self._launcher, self._news = launcher, news
        self._states = {each.id: each for each in launcher.provider_choices()}
        ready = [each for each in self._states.values() if each.state == "ready"]
        # With no agent installed, Enter alone should still lead somewhere.
        only_a_tour = len(ready) == 1 and ready[0].is_tour
        start = start or (ready[0].id if only_a_tour else launcher.spec.provider)
        super().__init__(keys, "provider", [self._choice(name) for name in self._states], start)

    def needs_setup(self, choice: MenuItem) -> bool:
        return self._states[choice.id].state == "needs_setup"

    def accept(self, choice: MenuItem) -> None:
        state = self._states[choice.id]
        try:
            self._launcher.check_provider(choice.id)
        except Failure as refusal:
            self.error = str(refusal)
            return
        if state.state == "unavailable":
            self.error = f"can't start {choice.id}: {state.reason}"
        else:
            self.close(choice)

    def click_outside(self) -> None:
        default = self._launcher.spec.provider
        self.index = next(
            (n for n, each in enumerate(self.choices) if each.id == default), self.index
        )
        self.accept(self.choices[self.index])

    def footer(self) -> str:
        return f"{self.keys.label('menu_accept')} start · {self.keys.label('menu_close')} default"

    def below(self, width: int) -> list[Line]:
        state = self._states[self.choices[self.index].id]
        note = self._news or state.note
        lines = super().below(width) or wrap_text(state.reason or note, DIM, width)
        lines += wrap_text(state.fix, PLAIN, width) if state.fix else []
        return lines + [()] * (3 - len(lines))

    def _choice(self, name: str) -> MenuItem:
        each = self._states[name]
        is_default = name == self._launcher.spec.provider
        tag = each.state.replace("_", " ") if each.state != "ready" else "default" * is_default
        detail = each.label.removeprefix(f"{name} ") if each.label.lower() != name else " "
        return MenuItem(name, name, detail, tag, dim=each.state != "ready")
