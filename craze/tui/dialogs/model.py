"""The dialog of `/model`: a filtered list of models, and a row for each of their options."""

from collections.abc import Callable

from craze.client.display.models import (
    ModelSelection,
    in_picker_order,
    model_options,
    option_label,
    value_label,
    values_of,
)
from craze.system.terminal_text import pad_cells
from craze.tui.dialogs.picker import Picker
from craze.tui.keymap import PASS, Keymap
from craze.tui.state.popups import MenuItem
from craze.tui.state.session_view import SessionView
from craze.tui.text.spans import ACCENT, DIM, PLAIN, STRONG, ClickTarget, Line, joined
from craze.tui.text.wrap import hanging, wrap
from protocol.control.settings import ConfigOption, SelectValue

CONNECT = MenuItem("/connect", "Connect a provider…")


class ModelPicker(Picker):
    width = 64
    filters = True

    def __init__(self, keys: Keymap, view: SessionView, *, offers_connect: bool = False) -> None:
        self._view, current = view, view.model.settings.model or ""
        choices = [
            MenuItem(each.id, each.name or each.id, tag="current" if each.id == current else "")
            for each in in_picker_order(view.models, current)
        ] or [MenuItem(current, current or "the agent's default", tag="current")]
        super().__init__(keys, "model", [*choices, CONNECT] if offers_connect else choices, current)
        self._focus = 0
        """What has the focus: 0 is the list, and the options are numbered from 1."""
        self._values: dict[str, str] = {}

    def change(self, choice: MenuItem) -> ModelSelection:
        """Return the chosen model, with the options that the user changed."""
        values = {each.id: self._value(each) for each in self._options() if each.id in self._values}
        return ModelSelection(choice.id, values)

    def actions(self) -> dict[str, Callable[[], object]]:
        return {
            **super().actions(),
            "menu_next": lambda: self._move_focus(1),
            "menu_previous": lambda: self._move_focus(-1),
            "menu_left": lambda: self._step_value(-1),
            "menu_right": lambda: self._step_value(1),
        }

    def move(self, step: int) -> None:
        super().move(step)
        self._focus = 0

    def click(self, target: ClickTarget) -> None:
        if target.kind == "dialog-value":
            option, _, self._values[option] = target.id.partition("\n")
        super().click(target)

    def footer(self) -> str:
        options = (
            f"{self.keys.label('menu_next')} options · ←→ change · " if self._options() else ""
        )
        return f"{options}{self.keys.label('menu_accept')} apply"

    def below(self, width: int) -> list[Line]:
        options = list(enumerate(self._options(), 1))
        return [
            line for number, each in options for line in self._option_lines(number, each, width)
        ]

    def _options(self) -> list[ConfigOption]:
        """Return the options to offer for the highlighted model.

        The agent reports only the current model's options. For another model, the effort levels
        come from the catalog if it has them.
        """
        view, options = (
            self._view,
            [each for each in model_options(self._view.config) if values_of(each)],
        )
        wanted = self.current.id if self.current else ""
        model = next((each for each in view.models if each.id == wanted), None)
        if not view.can.effort_facts or model is None or wanted == view.model.settings.model:
            return options
        levels = tuple(SelectValue(level, level) for level in model.efforts)
        effort = ConfigOption("effort", "effort", "", "select", model.switch_effort, levels)
        return ([effort] if levels else []) + [
            each for each in options if each != view.config.effort
        ]

    def _value(self, option: ConfigOption) -> str:
        chosen = self._values.get(option.id)
        return next(
            (each.value for each in values_of(option) if each.value == chosen), option.current
        )

    def _move_focus(self, step: int) -> None:
        self._focus = (self._focus + step) % (len(self._options()) + 1)

    def _step_value(self, step: int) -> bool:
        """Change the focused option's value, or the first option's if the list has the focus."""
        if not (options := self._options()[max(self._focus - 1, 0) :]):
            return PASS
        values = [each.value for each in values_of(options[0])]
        at = values.index(now) if (now := self._value(options[0])) in values else -1
        self._values[options[0].id] = values[max(min(at + step, len(values) - 1), 0)]
        return True

    def _option_lines(self, number: int, option: ConfigOption, width: int) -> list[Line]:
        is_focused, chosen = number == self._focus, self._value(option)
        label = (STRONG if is_focused else PLAIN)(option_label(self._view.config, option))
        mark = (
            ACCENT("> " if is_focused else "  "),
            label._replace(text=pad_cells(label.text, 9) + " "),
        )
        values = []
        for each in values_of(option):
            text, target = (
                value_label(each.value),
                ClickTarget("dialog-value", f"{option.id}\n{each.value}"),
            )
            values.append(
                (ACCENT(f"[{text}]", target) if each.value == chosen else DIM(text, target),)
            )
        return hanging(mark, wrap(joined(values, PLAIN(" ")), width - 12))
