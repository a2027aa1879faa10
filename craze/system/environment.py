"""The environment variables that a hub, a host and an agent inherit from whoever starts them."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from craze.system.processes import SPAWNER_VARIABLE

SANDBOX_VARIABLE = "CRAZE_SANDBOXED"
"""Is set for every process that runs in one of craze's sandboxes."""
BRIDGE_ENDS_VARIABLE = "CRAZE_BRIDGE_ENDS_WITH_INPUT"
"""Set by a link that never tells `craze bridge` that its reader has gone, as an engine's exec."""
PORT_VARIABLE = "CRAZE_PORT"
"""The first of the ports that belong to the worktree in which a process runs."""
FORGE_TOKEN_VARIABLE = "CRAZE_FORGE_TOKEN"
PROXY_URL_VARIABLE, PROXY_BEARER_VARIABLE = "CRAZE_PROXY_URL", "CRAZE_PROXY_BEARER"
"""These tell an agent that the runner started how to reach the forge."""
LOCATING_VARIABLES = ("HOME", "CRAZE_HOME", "CRAZE_RUNTIME_DIR")
"""These say where craze's own files and sockets are."""
PYTHON_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONUSERBASE")
"""Some installs of Python, or of craze, do not start without these."""
NO_EDITOR = dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true")
"""For commands that nobody watches: an "editor" that leaves the file as it is, and ends at once."""
_HUB_VARIABLES = (
    *LOCATING_VARIABLES,
    *PYTHON_VARIABLES,
    *("CRAZE_HUB_IDLE", "CRAZE_STARTER"),
    *("LANG", "LOGNAME", "PATH", "SHELL", "USER", "XDG_RUNTIME_DIR"),
)
_NESTING_MARKERS = frozenset(
    {
        # An agent that sees its own marker takes itself for a nested run, and some refuse to start.
        "CLAUDECODE",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_SSE_PORT",
        "CODEX_SANDBOX",
        "CODEX_SANDBOX_NETWORK_DISABLED",
        "CODEX_THREAD_ID",
        "CURSOR_AGENT",
        "GEMINI_CLI",
        "GEMINI_CLI_IN_SHELL",
        "GEMINI_CLI_NESTED_SESSION",
        "OPENCODE",
        "QWEN_CODE",
    }
)
_SET_AT_EACH_SPAWN = frozenset(
    {
        "CRAZE_READY_FD",
        "CRAZE_HOST_CHILD",
        "CRAZE_HUB_CHILD",
        "CRAZE_HOST_ID",
        "CRAZE_SESSION_ID",
        "CRAZE_SESSION_PROVIDER",
        PORT_VARIABLE,
        SPAWNER_VARIABLE,
    }
)
_NEVER_INHERITED = _NESTING_MARKERS | _SET_AT_EACH_SPAWN | {FORGE_TOKEN_VARIABLE}
_PER_LAUNCH = ("CRAZE_PROVIDER", "CRAZE_AGENT_BIN", "CRAZE_DETACH", "CRAZE_CONTROL_SOCKET")
_PER_ASSIGNMENT = (PROXY_URL_VARIABLE, PROXY_BEARER_VARIABLE)
_PER_TERMINAL = ("TMUX", "TMUX_PANE", "STY")
_MULTIPLEXER_PREFIXES = ("HERDR_", "ROOST_")
_STATUS_HOOKS = {"herdr": "HERDR_ENV", "roost": "ROOST_AGENT_HOOK"}


def hub_variables(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The few variables that the hub keeps from the process that starts it."""
    return {k: v for k, v in host_environment(environ).items() if k in _HUB_VARIABLES}


def caller_environment(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """The environment for a background host, without what is tied to one terminal or launch."""
    return {
        name: value
        for name, value in host_environment(environ).items()
        if name not in _PER_LAUNCH + _PER_ASSIGNMENT + _PER_TERMINAL
        and not name.startswith(_MULTIPLEXER_PREFIXES)
    }


def host_environment(
    environ: Mapping[str, str] = os.environ, *, own_provider: bool = True
) -> dict[str, str]:
    """The environment for a host that the TUI launches.

    `CRAZE_AGENT_BIN` names the program of the provider that craze was launched with, so it is
    dropped unless the host runs that `own_provider`.
    """
    inherited = _without(environ, () if own_provider else ("CRAZE_AGENT_BIN",))
    if chosen := chosen_craze_home(environ):  # The child has another working directory.
        inherited["CRAZE_HOME"] = str(chosen)
    return inherited


def agent_environment(
    extra: Mapping[str, str] | None = None,
    *,
    reporting_to: Collection[str] = (),
    environ: Mapping[str, str] = os.environ,
) -> dict[str, str]:
    """The environment for an agent, with `extra` added.

    `reporting_to` names the multiplexers (`herdr`, `roost`) that craze reports its status to. The
    agent's own hooks for those are switched off, or both would write the pane's status.
    """
    hooks = [_STATUS_HOOKS[multiplexer] for multiplexer in reporting_to]
    return {**_without(host_environment(environ), hooks), **(extra or {})}


def home_directory(environ: Mapping[str, str] = os.environ) -> Path:
    """`$HOME`, or else the account's home."""
    if home := environ.get("HOME"):
        return _absolute(home)
    import pwd

    return Path(pwd.getpwuid(os.getuid()).pw_dir)


def chosen_craze_home(environ: Mapping[str, str] = os.environ) -> Path | None:
    """`$CRAZE_HOME` as an absolute path, unless it is unset or blank."""
    chosen = environ.get("CRAZE_HOME", "").strip()
    if chosen == "~" or chosen.startswith("~/"):
        chosen = f"{home_directory(environ)}{chosen[1:]}"
    return _absolute(chosen) if chosen else None


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - cleaned, with its links unresolved


def _without(environ: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    return {k: v for k, v in environ.items() if k not in _NEVER_INHERITED and k not in names}
