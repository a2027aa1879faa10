"""Finding a provider by name, choosing one for a launch, and finding the program that it runs."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import replace

from craze.agents.permission_levels import known_obstacle
from craze.agents.provider import Provider
from craze.agents.provider_table import ALIASES, CURSOR, KNOWN
from craze.errors import UsageError
from craze.store.config import Config
from craze.store.config_tables import AgentConfig
from craze.store.paths import config_path
from craze.system.terminal_text import row_text
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen

__all__ = [
    "Provider",
    "ProviderSelection",
    "all_providers",
    "chosen_agent_bin",
    "find_binary",
    "find_provider",
    "not_found",
    "refuse_launch",
    "resolve_provider",
]


@frozen
class ProviderSelection:
    provider: Provider
    warning: str = ""
    """Set when the name was unknown, and cursor was chosen instead."""
    explicit: bool = False
    """True if `--provider` named it."""

    @property
    def save(self) -> bool:
        """Whether a successful start should make it the default."""
        return self.provider.remembered and not self.warning


def all_providers(config: Config) -> list[Provider]:
    """The known providers as the config amends them, then the config's own."""
    rows = {row.id: row for row in KNOWN}
    for name, path in config.agent_paths.items():
        if name in rows:
            rows[name] = replace(rows[name], programs=(path,), configured=True)
    for name, agent in config.agents.items():
        if agent.command:
            rows[name] = _defined(rows.get(name) or Provider(name, name), agent)
        if name in rows:
            rows[name] = replace(rows[name], fallback=agent.fallback)
    return list(rows.values())


def find_provider(name: str, config: Config) -> Provider | None:
    rows = {row.id: row for row in all_providers(config)}
    lower = name.lower()
    return rows.get(name) or rows.get(lower) or rows.get(ALIASES.get(lower, ""))


def resolve_provider(
    flag: str | None, config: Config, environ: Mapping[str, str] = os.environ
) -> ProviderSelection:
    """Choose by the flag, else `CRAZE_PROVIDER`, else the config, else cursor.

    Raises `UsageError`.
    """
    if flag:
        if provider := find_provider(flag, config):
            return ProviderSelection(provider, explicit=True)
        raise UsageError(
            "unknown provider: want cursor, grok, gx, native, demo, "
            "or another that `craze providers --all` lists"
        )
    variable = environ.get("CRAZE_PROVIDER", "").strip()
    if provider := find_provider(variable or config.provider or CURSOR.id, config):
        return ProviderSelection(provider)
    name, source = row_text(variable or config.provider, 64), "CRAZE_PROVIDER"
    warning = f'unknown provider "{name}" in {source if variable else "config.toml"}; using cursor'
    return ProviderSelection(find_provider(CURSOR.id, config) or CURSOR, warning)


def chosen_agent_bin(flag: str | None, environ: Mapping[str, str] = os.environ) -> str:
    """The binary that the flag or `CRAZE_AGENT_BIN` names for a launch's own provider.

    A relative path is made absolute, because the agent runs in another directory.
    """
    chosen = flag or environ.get("CRAZE_AGENT_BIN", "")
    return os.path.abspath(chosen) if os.sep in chosen else chosen  # noqa: PTH100


def refuse_launch(
    provider: Provider,
    spec: LaunchSpec,
    agent_bin: str | None = "",
    environ: Mapping[str, str] = os.environ,
) -> None:
    """Raise `UsageError` for what is known to be impossible before anything is started.

    `agent_bin` is the flag as it was given.
    """
    if spec.budget:
        from craze.agents.usage import budget_obstacle  # Most commands never need it.

        if uncounted := budget_obstacle(provider, spec.budget, agent_bin or ""):
            raise UsageError(uncounted)
    if provider.kind == "native":
        fault = "cannot be used with provider native, which runs inside craze"
        if agent_bin:
            raise UsageError(f"--agent-bin {fault}")
        if environ.get("CRAZE_AGENT_BIN"):
            raise UsageError(f"CRAZE_AGENT_BIN {fault}; unset it")
    elif obstacle := known_obstacle(provider, spec):
        raise UsageError(obstacle)


def _defined(row: Provider, agent: AgentConfig) -> Provider:
    """Apply an `[agents]` table to a row. A known name keeps its dialect, so a wrapper works."""
    text = agent.protocol == "text"
    return replace(
        row,
        label=row_text(agent.label, 64) or row.id,
        programs=agent.command[:1],
        arguments=agent.command[1:],
        bypass_arguments=(),
        kind="text" if text else row.kind,
        asks=agent.asks,
        call_delay=None if text else row.call_delay,
        listed="always",
        remembered=True,
        env=agent.env,
        configured=True,
    )


def find_binary(provider: Provider, agent_bin: str = "", path: str | None = None) -> str | None:
    """The absolute path of the provider's program, or None. `agent_bin` replaces its names."""
    path = provider.env.get("PATH", path)
    for program in (agent_bin,) if agent_bin else provider.programs:
        if "\0" not in program and (found := shutil.which(program, path=path)):
            return os.path.abspath(found)  # noqa: PTH100 - a link may be what selects the agent
    return None


def not_found(provider: Provider, agent_bin: str = "") -> str:
    """The error message for a program that `find_binary` did not find."""
    program, *others = (agent_bin,) if agent_bin else provider.programs
    fault = "is not on PATH"
    if os.sep in program:
        fault = "is not an executable file" if os.path.lexists(program) else "does not exist"
    if agent_bin:
        advice = "it was named by --agent-bin or CRAZE_AGENT_BIN"
    elif provider.configured:
        advice = f"correct [agents].{provider.id} in {config_path()}"
    else:
        how = f" ({provider.install})" if provider.install else ""
        advice = f"install it{how}, or set [agents].{provider.id} in {config_path()}"
    also = f" (also tried {', '.join(others)})" if others else ""
    return f"agent binary not found: {program} {fault}{also}; {advice}"
