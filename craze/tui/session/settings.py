"""Handlers that change the mode, model, effort, permissions and theme, and run `/connect`."""

from functools import partial

import trio

from craze.client.display.models import ModelSelection, typed_value, value_label, values_of
from craze.errors import Failure
from craze.llm.models.files import native_dir
from craze.store.config_writer import save_setting
from craze.system.terminal_text import row_text
from craze.tui.dialogs.connect import connect, unconnected
from craze.tui.dialogs.model import CONNECT, ModelPicker
from craze.tui.dialogs.picker import Picker, ThemePicker
from craze.tui.session.controller import Job, SessionController
from craze.tui.session.turns import send_ahead
from craze.tui.state.popups import MenuItem
from craze.tui.state.session_view import SessionView, mode_kind
from craze.tui.themes import NAMES, find_theme
from protocol.control.commands import Set, SetPermissions
from protocol.control.errors import Refusal
from protocol.control.launch import PERMISSIONS
from protocol.control.queries import RefreshModels
from protocol.control.settings import ConfigOption, SelectValue, Setting

_IMPLEMENT = "Implement the plan above."
_REFRESH_MESSAGES = {
    "applied": "Its models are in /model now.",
    "current": "Its models are in /model now.",
    "pending": "Its models will be in /model after this turn.",
}
_NEW_SESSIONS_ONLY = "New sessions will have its models."
_ELSEWHERE = "This session reads another craze directory, so only new sessions have its models."


def change(controller: SessionController, job: Job) -> None:
    """Run a job that changes a setting.

    Between turns it is enqueued, so that it applies to the next prompt. During a turn it is
    spawned, so that a slow reply cannot delay a cancel.
    """

    async def counted_job() -> None:
        try:
            await job()
        finally:
            controller.pending_settings -= 1

    controller.pending_settings += 1
    if controller.is_busy:
        controller.spawn(counted_job)
    elif not controller.enqueue(counted_job):
        controller.pending_settings -= 1


def next_mode(controller: SessionController) -> None:
    async def step() -> None:
        ids = [mode.id for mode in controller.view.modes]
        current = controller.view.model.settings.mode
        after = ids.index(current) + 1 if current in ids else 0
        await controller.call(Set(Setting("mode", ids[after % len(ids)])))

    if controller.view.modes and controller.view.phase == "ready":
        change(controller, step)


def implement_plan(controller: SessionController) -> None:
    """Leave plan mode, and tell the agent to implement its plan."""

    async def switch_and_send(mode_id: str) -> None:
        await controller.call(Set(Setting("mode", mode_id)))
        await send_ahead(controller, _IMPLEMENT)

    view = controller.view
    rows = view.model.settings.slash.items if view.model.settings.slash else ()
    named = [r.run.setting.value for r in rows if r.name == "agent" and r.run and r.run.setting]
    modes = named or [mode.id for mode in view.modes if mode_kind(mode.id) == "implement"]
    view.offers_plan = False
    if not modes:
        raise Failure("the agent has no mode to implement a plan in")
    change(controller, partial(switch_and_send, modes[0]))


def choose_model(controller: SessionController, typed: str = "") -> None:
    view = controller.view
    if typed:
        models = [SelectValue(model.id, model.name) for model in view.models]
        name, _, effort = (typed, "", "") if typed_value(models, typed) else typed.partition(" ")
        wanted = ModelSelection(
            typed_value(models, name) or name, {"effort": effort} if effort else {}
        )
        change(controller, partial(_apply, controller, wanted))
        return

    def chosen(choice: MenuItem) -> None:
        if choice is CONNECT:
            connect_provider(controller)
        else:
            change(controller, partial(_apply, controller, dialog.change(choice)))

    dialog = ModelPicker(controller.keys, view, offers_connect=_can_connect_more(controller))
    controller.ask(dialog, chosen)


def choose_effort(controller: SessionController, typed: str = "") -> None:
    view, option = controller.view, controller.view.config.effort
    if controller.pending_settings or option is None:
        raise Failure("a model switch is still pending")
    model = view.model.settings.model or ""
    default = next((each.default_effort for each in view.models if each.id == model), "")

    def set_level(level: str) -> None:
        change(controller, partial(_apply, controller, ModelSelection(model, {option.id: level})))

    if typed:
        level = default if typed.lower() == "default" else ""
        if not (level := typed_value(option.select_values, typed) or level):
            levels = ", ".join(each.value for each in option.select_values)
            raise Failure(f"no effort {row_text(typed, 40)}: one of {levels}")
        set_level(level)
        return
    choices = [_level(each.value, option.current, default) for each in option.select_values]
    picker = Picker(controller.keys, f"effort · {view.model_name}", choices, option.current)
    controller.ask(picker, lambda choice: set_level(choice.id))


def choose_permissions(controller: SessionController, typed: str = "") -> None:
    def choose(name: str) -> None:
        if (wanted := next((each for each in PERMISSIONS if each == name), None)) is None:
            raise Failure(f"no permissions {row_text(name, 40)}: one of {', '.join(PERMISSIONS)}")
        change(controller, partial(controller.call, SetPermissions(wanted)))

    if typed:
        choose(typed.lower())
        return
    current = controller.view.limits.permissions
    choices = [
        MenuItem(name, name, about, tag="current" if name == current else "")
        for name, about in PERMISSIONS.items()
    ]
    picker = Picker(controller.keys, "permissions", choices, current)
    picker.width = 76
    controller.ask(picker, lambda choice: choose(choice.id))


def choose_theme(controller: SessionController, typed: str = "") -> None:
    def keep(name: str) -> None:
        controller.spawn(partial(trio.to_thread.run_sync, save_setting, "theme", name))

    if not typed:
        controller.ask(ThemePicker(controller.screens), lambda choice: keep(choice.id))
    elif theme := find_theme(typed):
        controller.screens.theme = theme
        keep(theme.name)
    else:
        controller.view.show_error(f"no theme {row_text(typed, 40)}: one of {', '.join(NAMES)}")


def _level(level: str, current: str, default: str) -> MenuItem:
    tags = ("current" if level == current else "", "default" if level == default else "")
    return MenuItem(level, level, tag=" · ".join(filter(None, tags)))


async def _apply(controller: SessionController, wanted: ModelSelection) -> None:
    """Set the model, and then each of the wanted options that this model has."""
    view = controller.view
    if wanted.model and wanted.model != view.model.settings.model:
        await controller.call(Set(Setting("model", wanted.model)))
    for option_id, word in wanted.options.items():
        option = _option(view, option_id)
        if option is None or (value := typed_value(values_of(option), word.strip())) is None:
            view.note(f"{view.model_name} does not offer {option_id} {value_label(word)}")
        elif value != option.current:
            for_model = view.model.settings.model or ""
            await controller.call(Set(Setting("config", value, option.id, for_model)))


def _option(view: SessionView, option_id: str) -> ConfigOption | None:
    by_role = view.config.effort if option_id == "effort" else None
    return next((each for each in view.config.options if each.id == option_id), by_role)


def _can_connect_more(controller: SessionController) -> bool:
    """Return whether the model dialog should offer to connect another provider."""
    if not (controller.view.can.models_refresh and controller.is_local):
        return False

    try:
        return bool(unconnected())
    except Failure:
        return False


def connect_provider(controller: SessionController) -> None:
    has_children = any(
        agent.info.status == "running" for agent in controller.view.model.agents.values()
    )
    if controller.is_busy or has_children:
        controller.view.note("Finish or stop the running work first, then /connect.")
    elif not controller.is_local:
        controller.view.show_error(
            "/connect: this session is on another machine; run craze auth login there"
        )
    else:
        controller.spawn(partial(_run_connect, controller))


async def _run_connect(controller: SessionController) -> None:

    try:
        outcome = await connect(controller.screens)
    except Failure as error:
        raise Failure(f"/connect: {error}") from None
    for note in outcome.notes if outcome else ():
        controller.view.note(note)
    if outcome and outcome.is_usable:
        controller.view.note(
            f"Connected {outcome.provider.name}. {await _refresh_models(controller)}"
        )


async def _refresh_models(controller: SessionController) -> str:
    """Ask the host to reload its models, and return a sentence about the result."""
    try:
        refreshed = await controller.call(RefreshModels(str(native_dir())))
    except Refusal:
        return _NEW_SESSIONS_ONLY
    if refreshed.same_dir is False:
        return _ELSEWHERE
    return _REFRESH_MESSAGES.get(refreshed.status, _NEW_SESSIONS_ONLY)
