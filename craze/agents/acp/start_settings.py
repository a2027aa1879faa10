"""Applying a launch's model, mode, effort and speed, before any prompt can reach the agent."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import trio

from craze.agents.acp.run import AcpRun
from craze.agents.interface import AgentFailed, Diagnostic
from craze.agents.permission_levels import cannot_keep, flag_of, is_restricted
from protocol.control.errors import Refusal
from protocol.control.settings import Setting

ANSWER_SECONDS = 15
_MODELS_NAMED = 5


async def apply_start_settings(run: AcpRun) -> None:
    """Apply the launch's settings. Raises `AgentFailed` for a model or a limit that is refused.

    An effort or a speed is only a preference, and is skipped if it cannot be set.
    """
    spec = run.launch.spec
    if spec.model:
        await _choose_model(run, spec.model)
    await _enter_mode(run)
    if spec.effort:
        await _choose_effort(run, spec.effort)
    if spec.fast is not None:
        await _choose_speed(run, spec.fast)


def match_choice(wanted: str, choices: Iterable[tuple[str, str]]) -> str | None:
    """Find `wanted` among `(id, name)` pairs: by id, then ignoring case, then by name."""
    pairs, lower = list(choices), wanted.lower()
    steps = (
        [key for key, _ in pairs if key == wanted],
        [key for key, _ in pairs if key.lower() == lower],
        [key for key, name in pairs if name.lower() == lower],
    )
    return next((hits[0] for hits in steps if len(hits) == 1), None)


async def _choose_model(run: AcpRun, wanted: str) -> None:
    """Set the model, even one that is not listed: many agents list only their favourites.

    A new session fails if the agent refuses it. A loaded one goes on with another model.
    """
    model = match_choice(wanted, ((m.id, m.name) for m in run.settings.models)) or wanted
    if model == run.settings.model or not await _set(run, "model", Setting("model", model)):
        return
    if not run.launch.resume:
        raise AgentFailed(no_such_model(wanted, [each.id for each in run.settings.models]))
    kept = run.settings.model or "its own"
    run.reports.notice("setting", f"the agent refused the model {wanted}; using {kept}")


def no_such_model(wanted: str, offered: Sequence[str]) -> str:
    near = get_close_matches(wanted[:256], offered, n=_MODELS_NAMED, cutoff=0)
    hint = f"the nearest names are {', '.join(near)}" if near else "it lists none"
    return f'the agent has no model "{wanted[:256]}"; {hint}'


async def _enter_mode(run: AcpRun) -> None:
    modes, provider, saved = run.modes, run.provider, run.launch.spec.mode
    if obstacle := modes.obstacle:
        raise AgentFailed(cannot_keep(provider, *obstacle))
    mode, binding = modes.start, modes.is_limited
    if saved not in ("", "plan", mode):
        _skip(run, "start_setting_refused", "mode", saved, "the session does not offer it")
    if mode not in ("", modes.current):
        why = await _set(run, "mode", Setting("mode", mode))
        if why and modes.asks_instead_of(mode):
            run.reports.notice("permissions", f"{provider.id} will ask before edits too: {why}")
        elif binding and (why or modes.current != mode):
            raise AgentFailed(
                f"acp: the agent did not enter mode {mode}: {why or 'it kept its own'}"
            )
    if is_restricted(modes.level) and not (modes.is_checked or modes.is_confined):
        run.reports.notice(
            "permissions",
            f"{flag_of(modes.level)}: every request of {provider.id} will be shown, "
            "but its own settings decide what it asks about",
        )


async def _choose_effort(run: AcpRun, wanted: str) -> None:
    option = run.settings.config.effort
    levels = option.select_values if option else ()
    value = match_choice(wanted, ((level.value, level.name) for level in levels))
    if option is None or value is None:
        offered = ", ".join(level.value for level in levels) or "no effort levels"
        _skip(run, "effort_unmatched", "effort", wanted, f"the model has {offered}")
    elif value != option.current:
        await _set(run, "effort", Setting("config", value, option.id))


async def _choose_speed(run: AcpRun, fast: bool) -> None:
    option, spellings = run.settings.config.fast, ("true", "on") if fast else ("false", "off")
    values = option.select_values if option else ()
    value = next((each.value for each in values if each.value.lower() in spellings), None)
    if option is None or value is None:
        _skip(run, "fast_unmatched", "fast", spellings[1], "the model has no fast option")
    elif value != option.current:
        await _set(run, "fast", Setting("config", value, option.id))


async def _set(run: AcpRun, name: str, setting: Setting) -> str | None:
    """Change a setting. Return the agent's reason if it refuses, and None if it does not."""
    with trio.move_on_after(ANSWER_SECONDS):
        try:
            await run.controls.change(setting)
        except Refusal as refusal:
            _skip(run, "start_setting_refused", name, setting.value, str(refusal))
            return str(refusal)
        return None
    message = f"acp: the agent did not answer within {ANSWER_SECONDS} s when its {name} was set"
    raise AgentFailed(message, "deadline_exceeded")


def _skip(run: AcpRun, kind: str, name: str, value: str, why: str) -> None:
    fields = {"setting": name, "value": value, "reason": why}
    run.reports.add(Diagnostic(kind, f'{name} "{value}" was not set: {why}', fields))
