"""Which providers could start here and now, and what to do about those that could not."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypeAlias

from craze.agents.providers import (
    Provider,
    all_providers,
    chosen_agent_bin,
    find_binary,
    resolve_provider,
)
from craze.errors import Failure
from craze.store.config import Config
from craze.store.paths import config_path
from craze.system.login_session import outside_login_session
from craze.system.terminal_text import row_text
from protocol.control.settings import Model
from protocol.frozen import frozen

State: TypeAlias = Literal["ready", "needs_setup", "unavailable"]
Listing: TypeAlias = Literal["usual", "all", "picker"]

OUTSIDE_LOGIN = (
    "this craze runs outside the macOS login session (over ssh), "
    "where cursor may not reach the login keychain"
)
OUTSIDE_LOGIN_FIX = "run craze from a terminal on the Mac"


@frozen
class ProviderState:
    """Whether a provider can start. `reason` and `fix` are one line each, and empty if it can."""

    id: str
    label: str
    state: State
    reason: str = ""
    fix: str = ""
    note: str = ""
    is_tour: bool = False


def provider_states(
    config: Config,
    listing: Listing = "usual",
    *,
    agent_bin: str | None = None,
    own: str = "",
    environ: Mapping[str, str] = os.environ,
) -> list[ProviderState]:
    """The state of each provider that `listing` shows.

    The usual list is cursor, grok, native, those of the config and whatever is installed.
    `agent_bin` (by default `CRAZE_AGENT_BIN`; the hub passes `""`) counts only for the provider
    `own`, by default the one that a plain `craze` would start.
    """
    own = own or resolve_provider("", config).provider.id
    agent_bin = chosen_agent_bin("") if agent_bin is None else agent_bin
    states = []
    for provider in all_providers(config):
        state = state_of(provider, agent_bin if provider.id == own else "", environ=environ)
        if _is_listed(provider, state, listing, provider.id == own):
            states.append(state)
    return sorted(states, key=lambda state: state.is_tour)


def state_of(
    provider: Provider,
    agent_bin: str = "",
    outside: Callable[[], bool] = outside_login_session,
    *,
    environ: Mapping[str, str] = os.environ,
) -> ProviderState:
    state: State = "unavailable"
    path = environ.get("PATH")
    if provider.kind == "native":
        state, reason, fix = _native(environ)
    elif find_binary(provider, agent_bin, path) is None:
        reason, fix = _missing(provider, agent_bin)
    elif provider.needs and not (
        agent_bin or provider.configured or shutil.which(provider.needs, path=path)
    ):
        reason, fix = f"{provider.needs} not found on PATH", provider.install
    elif provider.needs_keychain and outside():
        reason, fix = OUTSIDE_LOGIN, OUTSIDE_LOGIN_FIX
    else:
        state, reason, fix = "ready", "", ""
    return ProviderState(
        provider.id,
        provider.label,
        state,
        row_text(reason),
        row_text(fix),
        provider.note,
        provider.is_tour,
    )


def start_warning(
    provider: Provider, outside: Callable[[], bool] = outside_login_session
) -> str | None:
    """A line to show while a provider starts if it may be about to fail, or else None."""
    if provider.needs_keychain and outside():
        return f"{provider.id} may not start here: {OUTSIDE_LOGIN}; {OUTSIDE_LOGIN_FIX}"
    return None


def known_models(provider_id: str) -> Sequence[Model] | None:
    """All the models that a provider takes, or None if only its running agent can say."""
    if provider_id != "native":
        return None
    from craze.llm.models.files import native_dir
    from craze.llm.models.table_loader import load_table

    try:
        return load_table(native_dir(), os.environ).offered()
    except Failure:
        return ()


def _is_listed(provider: Provider, state: ProviderState, listing: Listing, own: bool) -> bool:
    if provider.listed == "picker":
        return listing == "picker"
    if listing == "all" or provider.listed == "always" or (own and listing == "picker"):
        return True
    return state.state == "ready" and provider.listed == "installed"


def _native(environ: Mapping[str, str]) -> tuple[State, str, str]:
    from craze.llm.models.table_loader import readiness

    found = readiness(environ)
    return found.state, found.reason, found.fix


def _missing(provider: Provider, agent_bin: str) -> tuple[str, str]:
    """The reason and the fix for a provider whose program was not found."""
    program, key = provider.programs[0], f"[agents].{provider.id}"
    if agent_bin:
        return (
            f"CRAZE_AGENT_BIN {agent_bin} not found",
            "point CRAZE_AGENT_BIN at an existing binary, or unset it",
        )
    if provider.configured:
        return f"{key} {program} not found", f"point {key} in {config_path()} at an existing binary"
    install = provider.install or f"install {program}"
    return f"{program} not found on PATH", f"{install}, or set {key} in {config_path()}"
