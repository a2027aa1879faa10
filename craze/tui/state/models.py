"""Rules for models and their options: their order, their labels, and matching typed names."""

from collections.abc import Sequence
from dataclasses import field

from craze.tui.state.session_view import SessionView
from protocol.control.settings import ConfigOption, Model, SelectValue
from protocol.frozen import frozen

_FAMILIES = ("chatgpt/", "anthropic/")
_SWITCH = (SelectValue("false", "off"), SelectValue("true", "on"))


@frozen
class ModelSelection:
    """A model to switch to, and the options to set on it."""

    model: str
    options: dict[str, str] = field(default_factory=dict)
    """New values by option id, in the order to apply them. `effort` means the effort option."""


def in_picker_order(models: Sequence[Model], current: str) -> list[Model]:
    def rank(model: Model) -> tuple[bool, int, bool, str]:
        # All models of a family get the same key, so the stable sort keeps the catalog's order.
        family = next((each for each in _FAMILIES if model.id.startswith(each)), "")
        is_grok = "grok" in f"{model.id} {model.name}".lower()
        name = family or (model.name or model.id).lower()
        return model.id != current, model.recent or len(models) + 1, not is_grok, name

    return sorted(models, key=rank)


def values_of(option: ConfigOption) -> Sequence[SelectValue]:
    return option.select_values or (_SWITCH if option.current in ("true", "false") else ())


def typed_value(values: Sequence[SelectValue], word: str) -> str | None:
    """Return the value that `word` names: an exact id, else a unique id or name in any case."""
    for hits in (
        [each for each in values if each.value == word],
        [each for each in values if each.value.lower() == word.lower()],
        [each for each in values if each.name.lower() == word.lower()],
    ):
        if len(hits) == 1:
            return hits[0].value
    return None


def model_options(view: SessionView) -> list[ConfigOption]:
    """Return the current model's options, effort first."""
    others = ("model", "mode")
    options = [o for o in view.config.options if o.category not in others and o.id not in others]
    return sorted(options, key=lambda option: option != view.config.effort)


def option_label(view: SessionView, option: ConfigOption) -> str:
    return "effort" if option == view.config.effort else (option.name or option.id).lower()


def value_label(value: str) -> str:
    return {"true": "on", "false": "off"}.get(value, value)
