"""What a hub, a host and an agent inherit from the process that starts them."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from craze.system.processes import SPAWNER_VARIABLE

SANDBOX_VARIABLE = "CRAZE_SANDBOXED"
"""Set for all that runs in a sandbox of craze's."""
FORGE_TOKEN_VARIABLE = "CRAZE_FORGE_TOKEN"
PROXY_URL_VARIABLE, PROXY_BEARER_VARIABLE = "CRAZE_PROXY_URL", "CRAZE_PROXY_BEARER"
"""How the agent of one of the runner's assignments reaches the forge."""
LOCATING_VARIABLES = ("HOME", "CRAZE_HOME", "CRAZE_RUNTIME_DIR")
"""They say where craze's own files and sockets are."""
PYTHON_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONUSERBASE")
"""Some installs of Python, or of craze, do not start without them."""
_OF_THE_HUB = (
    *LOCATING_VARIABLES,
    *PYTHON_VARIABLES,
    *("CRAZE_HUB_IDLE", "LANG", "LOGNAME", "PATH", "SHELL", "USER", "XDG_RUNTIME_DIR"),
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
        SPAWNER_VARIABLE,
    }
)
_NEVER_INHERITED = _NESTING_MARKERS | _SET_AT_EACH_SPAWN | {FORGE_TOKEN_VARIABLE}
_OF_ONE_LAUNCH = ("CRAZE_PROVIDER", "CRAZE_AGENT_BIN", "CRAZE_DETACH", "CRAZE_CONTROL_SOCKET")
_OF_ONE_ASSIGNMENT = (PROXY_URL_VARIABLE, PROXY_BEARER_VARIABLE)
_OF_ONE_TERMINAL = ("TMUX", "TMUX_PANE", "STY")
_MULTIPLEXER_PREFIXES = ("HERDR_", "ROOST_")
_STATUS_HOOKS = {"herdr": "HERDR_ENV", "roost": "ROOST_AGENT_HOOK"}


def hub_variables(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """All that the hub keeps of whoever starts it."""
    return {k: v for k, v in host_environment(environ).items() if k in _OF_THE_HUB}


def caller_environment(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """For a host in the background, which belongs to no terminal and no launch."""
    return {
        name: value
        for name, value in host_environment(environ).items()
        if name not in _OF_ONE_LAUNCH + _OF_ONE_ASSIGNMENT + _OF_ONE_TERMINAL
        and not name.startswith(_MULTIPLEXER_PREFIXES)
    }


def host_environment(
    environ: Mapping[str, str] = os.environ, *, own_provider: bool = True
) -> dict[str, str]:
    """For a host that the TUI launches. `CRAZE_AGENT_BIN` is for the launch's own provider only."""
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
    """For an agent, with `extra` on top.

    While craze is `reporting_to` `herdr` or `roost`, the agent's own hooks must not take the pane.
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
    return Path(os.path.normpath(Path(path).absolute()))  # Cleaned, with its links unresolved.


def _without(environ: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    return {k: v for k, v in environ.items() if k not in _NEVER_INHERITED and k not in names}
