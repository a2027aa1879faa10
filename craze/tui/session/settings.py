"""Changing the mode, the model, its options, the permissions, and the theme."""

from functools import partial

import trio

from craze.errors import Failure
from craze.store.config_writer import save_setting
from craze.system.terminal_text import row_text
from craze.tui.dialogs.model import CONNECT, ModelPicker
from craze.tui.dialogs.picker import Picker
from craze.tui.dialogs.theme import ThemePicker
from craze.tui.session import connecting
from craze.tui.session.controller import Job, SessionController
from craze.tui.session.sending import send_ahead
from craze.tui.state.models import ModelRequestedChange, typed_value, values_of
from craze.tui.state.popups import MenuItem
from craze.tui.state.updates import value_label
from craze.tui.state.view import SessionView, mode_kind
from craze.tui.themes import NAMES, find_theme
from protocol.control.commands import Set, SetPermissions
from protocol.control.launch import PERMISSIONS
from protocol.control.settings import ConfigOption, SelectValue, Setting

_IMPLEMENT = "Implement the plan above."


def change(seat: SessionController, job: Job) -> None:
    """Ahead of the next prompt. During a turn, a slow answer must not hold a cancel up."""

    async def counted() -> None:
        try:
            await job()
        finally:
            seat.settings_on_the_way -= 1

    seat.settings_on_the_way += 1
    if seat.is_busy:
        seat.spawn(counted)
    elif not seat.order(counted):
        seat.settings_on_the_way -= 1


def next_mode(seat: SessionController) -> None:
    async def step() -> None:
        ids, current = [mode.id for mode in seat.view.modes], seat.view.model.settings.mode
        after = ids.index(current) + 1 if current in ids else 0
        await seat.call(Set(Setting("mode", ids[after % len(ids)])))

    if seat.view.modes and seat.view.phase == "ready":
        change(seat, step)


def implement_plan(seat: SessionController) -> None:
    async def switch_and_send(mode_id: str) -> None:
        await seat.call(Set(Setting("mode", mode_id)))
        await send_ahead(seat, _IMPLEMENT)

    rows = seat.view.model.settings.slash.items if seat.view.model.settings.slash else ()
    named = [r.run.setting.value for r in rows if r.name == "agent" and r.run and r.run.setting]
    modes = named or [mode.id for mode in seat.view.modes if mode_kind(mode.id) == "implement"]
    seat.view.offers_plan = False
    if not modes:
        raise Failure("the agent has no mode to implement a plan in")
    change(seat, partial(switch_and_send, modes[0]))


def choose_model(seat: SessionController, typed: str = "") -> None:
    view = seat.view
    if typed:
        models = [SelectValue(model.id, model.name) for model in view.models]
        name, _, effort = (typed, "", "") if typed_value(models, typed) else typed.partition(" ")
        wanted = ModelRequestedChange(
            typed_value(models, name) or name, {"effort": effort} if effort else {}
        )
        return change(seat, partial(_apply, seat, wanted))

    def chosen(choice: MenuItem) -> None:
        if choice is CONNECT:
            connecting.connect(seat)
        else:
            change(seat, partial(_apply, seat, dialog.change(choice)))

    dialog = ModelPicker(seat.keys, view, offers_connect=connecting.is_worth_offering(seat))
    seat.ask(dialog, chosen)


def choose_effort(seat: SessionController, typed: str = "") -> None:
    view, option = seat.view, seat.view.config.effort
    if seat.settings_on_the_way or option is None:
        raise Failure("a model switch is still pending")
    model = view.model.settings.model or ""
    default = next((each.default_effort for each in view.models if each.id == model), "")

    def set_level(level: str) -> None:
        change(seat, partial(_apply, seat, ModelRequestedChange(model, {option.id: level})))

    if typed:
        level = default if typed.lower() == "default" else ""
        if not (level := typed_value(option.select_values, typed) or level):
            levels = ", ".join(each.value for each in option.select_values)
            raise Failure(f"no effort {row_text(typed, 40)}: one of {levels}")
        return set_level(level)
    choices = [_level(each.value, option.current, default) for each in option.select_values]
    picker = Picker(seat.keys, f"effort · {view.model_name}", choices, option.current)
    seat.ask(picker, lambda choice: set_level(choice.id))


def choose_permissions(seat: SessionController, typed: str = "") -> None:
    def choose(name: str) -> None:
        if (wanted := next((each for each in PERMISSIONS if each == name), None)) is None:
            raise Failure(f"no permissions {row_text(name, 40)}: one of {', '.join(PERMISSIONS)}")
        change(seat, partial(seat.call, SetPermissions(wanted)))

    if typed:
        choose(typed.lower())
        return
    current = seat.view.limits.permissions
    choices = [
        MenuItem(name, name, about, tag="current" if name == current else "")
        for name, about in PERMISSIONS.items()
    ]
    picker = Picker(seat.keys, "permissions", choices, current)
    picker.width = 76
    seat.ask(picker, lambda choice: choose(choice.id))


def choose_theme(seat: SessionController, typed: str = "") -> None:
    def keep(name: str) -> None:
        seat.spawn(partial(trio.to_thread.run_sync, save_setting, "theme", name))

    if not typed:
        seat.ask(ThemePicker(seat.stage), lambda choice: keep(choice.id))
    elif theme := find_theme(typed):
        seat.stage.theme = theme
        keep(theme.name)
    else:
        seat.view.complain(f"no theme {row_text(typed, 40)}: one of {', '.join(NAMES)}")


def _level(level: str, current: str, default: str) -> MenuItem:
    tags = ("current" * (level == current), "default" * (level == default))
    return MenuItem(level, level, tag=" · ".join(filter(None, tags)))


async def _apply(seat: SessionController, wanted: ModelRequestedChange) -> None:
    """The model first, then each option that it turns out to have."""
    view = seat.view
    if wanted.model and wanted.model != view.model.settings.model:
        await seat.call(Set(Setting("model", wanted.model)))
    for option_id, word in wanted.options.items():
        option = _option(view, option_id)
        if option is None or (value := typed_value(values_of(option), word.strip())) is None:
            view.note(f"{view.model_name} does not offer {option_id} {value_label(word)}")
        elif value != option.current:
            for_model = view.model.settings.model or ""
            await seat.call(Set(Setting("config", value, option.id, for_model)))


def _option(view: SessionView, option_id: str) -> ConfigOption | None:
    by_role = view.config.effort if option_id == "effort" else None
    return next((each for each in view.config.options if each.id == option_id), by_role)
