"""An agent's modes, models and config options, in one shape whichever way it lists them."""

from collections.abc import Iterable
from dataclasses import replace

from protocol.acp.calls import readable
from protocol.acp.sessions import ModelInfo, Option, SessionMode, SessionResult
from protocol.control.settings import ConfigOption, ConfigSection, Mode, Model, SelectValue

_MOST_MODELS = 512
_SWITCH = (SelectValue("false", "Off"), SelectValue("true", "On"))


class AcpOptions:
    """The settings as the agent last gave them. Config options outrank `modes` and `models`."""

    def __init__(self) -> None:
        self.config = ConfigSection()
        self.modes: tuple[Mode, ...] = ()
        self.models: tuple[Model, ...] = ()
        self.mode = self.model = ""
        self.mode_option = self.model_option = ""
        """The ids of the options that stand for the mode and the model, if there are any."""
        self.switches: set[str] = set()
        """The ids of boolean options, which are shown as a choice of `false` and `true`."""

    def option(self, option_id: str) -> ConfigOption | None:
        return next((each for each in self.config.options if each.id == option_id), None)

    def install(self, state: SessionResult) -> None:
        if state.modes:
            modes = readable(SessionMode, state.modes.available_modes)
            self.modes = tuple(Mode(m.id, m.name or m.id, m.description) for m in modes)
            self.set_mode(state.modes.current_mode_id)
        if state.models:
            models = readable(ModelInfo, state.models.available_models)[:_MOST_MODELS]
            self.models = tuple(Model(m.model_id, m.name or m.model_id) for m in models)
            self.set_model(state.models.current_model_id)
        if state.config_options is not None:
            self.replace_options(state.config_options)

    def replace_options(self, listed: Iterable[object]) -> None:
        options = [o for o in readable(Option, listed) if o.type in ("select", "boolean")]
        self.config = ConfigSection(tuple(map(_converted, options)))
        self.switches = {option.id for option in options if option.type == "boolean"}
        if mode := _standing_for("mode", options):
            self.mode_option, self.mode = mode.id, _current(mode)
            self.modes = tuple(
                Mode(c.value, c.name or c.value, c.description) for c in mode.choices
            )
        if model := _standing_for("model", options):
            self.model_option, self.model = model.id, _current(model)
            choices = model.choices[:_MOST_MODELS]
            self.models = tuple(Model(c.value, c.name or c.value) for c in choices)
        if self._modes_are_efforts():
            self.modes, self.mode = (), ""

    def set_mode(self, mode: str) -> None:
        if self.modes:
            self.mode = mode
            self.set_option(self.mode_option, mode)

    def set_model(self, model: str) -> None:
        self.model = model
        self.set_option(self.model_option, model)

    def set_option(self, option_id: str, value: str) -> None:
        options = self.config.options
        self.config = ConfigSection(
            tuple(replace(o, current=value) if o.id == option_id else o for o in options)
        )

    def _modes_are_efforts(self) -> bool:
        """Whether the modes only repeat the effort levels, as Pi's do."""
        levels = self.config.effort.select_values if self.config.effort else ()
        return bool(levels) and [m.id for m in self.modes] == [level.value for level in levels]


def _standing_for(name: str, options: list[Option]) -> Option | None:
    """The option that stands for the mode or the model, by its id or else its category."""
    selects = [option for option in options if option.type == "select"]
    ranked = [o for o in selects if o.id == name] + [o for o in selects if o.category == name]
    return next(iter(ranked), None)


def _current(option: Option) -> str:
    value = option.current_value
    return value if isinstance(value, str) else str(value).lower() if value is not None else ""


def _converted(option: Option) -> ConfigOption:
    values = tuple(SelectValue(c.value, c.name or c.value) for c in option.choices[:_MOST_MODELS])
    values = _SWITCH if option.type == "boolean" else values
    return ConfigOption(option.id, option.name, option.category, "select", _current(option), values)
