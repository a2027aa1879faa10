"""The settings that a client offers for a session, and the call that a choice makes."""

from collections.abc import Sequence
from typing import NamedTuple

from craze.client.display import models
from craze.client.mirror import Mirror
from craze.client.permission_limits import limits_of
from craze.errors import Failure
from protocol.control.commands import Set, SetPermissions
from protocol.control.launch import PERMISSIONS
from protocol.control.settings import ConfigSection, Setting


class SettingChoice(NamedTuple):
    value: str
    name: str
    about: str = ""


class SettingRow(NamedTuple):
    kind: str
    """`model`, `config`, `mode` or `permissions`."""
    label: str
    current: str
    choices: Sequence[SettingChoice]
    option_id: str = ""


def setting_rows(mirror: Mirror) -> list[SettingRow]:
    """The model, its own options, the mode and the permissions, each only if it offers a choice."""
    settings, can = mirror.model.settings, mirror.info.capabilities
    model, config = settings.model or "", settings.config or ConfigSection()
    in_order = models.in_picker_order(models.models_of(mirror), model)
    rows = [SettingRow("model", "Model", model, [_choice(m.id, m.name) for m in in_order])]
    for option in models.model_options(config):
        values = [_choice(each.value, each.name) for each in models.values_of(option)]
        label = models.option_label(config, option)
        rows.append(SettingRow("config", label, option.current, values, option.id))
    modes = [_choice(mode.id, mode.name) for mode in models.modes_of(mirror)]
    rows.append(SettingRow("mode", "Mode", settings.mode or "", modes))
    if can.permissions:
        current = limits_of(mirror.info, settings=settings).permissions or ""
        levels = [
            SettingChoice(name, name.capitalize(), text) for name, text in PERMISSIONS.items()
        ]
        rows.append(SettingRow("permissions", "Permissions", current, levels))
    return [row for row in rows if row.choices]


def settings_chip(mirror: Mirror) -> str:
    """The settings in a few words, such as `Opus 5 · high · fast`."""
    name = models.model_name_of(mirror) or mirror.info.provider.label
    limit = limits_of(mirror.info, settings=mirror.model.settings).mode
    tags = models.option_tags(mirror.model.settings.config or ConfigSection())
    return " · ".join(filter(None, (name, *tags, limit)))


def setting_call(kind: str, value: str, option_id: str, model: str) -> Set | SetPermissions:
    """`model` is the one whose options the user was shown."""
    match kind:
        case "model":
            return Set(Setting("model", value))
        case "mode":
            return Set(Setting("mode", value))
        case "config":  # The host refuses it if the model has changed since then.
            return Set(Setting("config", value, option_id, model))
        case "permissions" if level := next((each for each in PERMISSIONS if each == value), None):
            return SetPermissions(level)
    raise Failure("there is no such setting")


def _choice(value: str, name: str) -> SettingChoice:
    is_own_name = name.lower() not in ("", "true", "false")
    return SettingChoice(value, name if is_own_name else models.value_label(value))
