"""Rules for models and their options: their order, their labels, and matching typed names."""

from collections.abc import Sequence
from dataclasses import field

from craze.client.mirror import Mirror
from protocol.control.settings import ConfigOption, ConfigSection, Mode, Model, SelectValue
from protocol.frozen import frozen

_FAMILIES = ("chatgpt/", "anthropic/")
_SWITCH = (SelectValue("false", "off"), SelectValue("true", "on"))


@frozen
class ModelSelection:
    """A model to switch to, and the options to set on it."""

    model: str
    options: dict[str, str] = field(default_factory=dict)
    """New values by option id, in the order to apply them. `effort` means the effort option."""


def modes_of(mirror: Mirror) -> tuple[Mode, ...]:
    changed = mirror.model.settings.permissions
    return changed.modes if changed else mirror.info.catalogs.modes


def models_of(mirror: Mirror) -> tuple[Model, ...]:
    told, later = mirror.info.catalogs, mirror.model.settings.catalog
    return later.models if later and later.revision >= told.revision else told.models


def model_name_of(mirror: Mirror) -> str:
    current = mirror.model.settings.model or ""
    return next((model.name for model in models_of(mirror) if model.id == current), "") or current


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


def model_options(config: ConfigSection) -> list[ConfigOption]:
    """Return the current model's options: effort and its like, fast, context, then the rest."""
    others = ("model", "mode")
    options = [o for o in config.options if o.category not in others and o.id not in others]

    def rank(option: ConfigOption) -> list[bool]:
        is_like_effort = option.category == "thought_level"
        return [option != effort, not is_like_effort, option != fast, option.id != "context"]

    effort, fast = config.effort, config.fast
    return sorted(options, key=rank)


def option_tags(config: ConfigSection) -> list[str]:
    """The words that follow a model's name, such as `high` and `fast`."""
    effort, fast = config.effort, config.fast
    level = effort.current if effort and effort.current != "default" else ""
    is_fast = fast is not None and fast.current in ("true", "on", "fast")
    return [*filter(None, (level, "fast" if is_fast else ""))]


def option_label(config: ConfigSection, option: ConfigOption) -> str:
    return "effort" if option == config.effort else (option.name or option.id).lower()


def value_label(value: str) -> str:
    return {"true": "on", "false": "off"}.get(value, value)
