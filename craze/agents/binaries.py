"""Finding the program that a provider runs."""

import os
import shutil

from craze.agents.provider import Provider
from craze.store.paths import config_path


def find_binary(provider: Provider, agent_bin: str = "", path: str | None = None) -> str | None:
    """Its absolute path. An override that names a missing file ends the search."""
    path = provider.env.get("PATH", path)
    for program in (agent_bin,) if agent_bin else provider.programs:
        if "\0" not in program and (found := shutil.which(program, path=path)):
            return os.path.abspath(found)  # noqa: PTH100 - a link may be what selects the agent
    return None


def not_found(provider: Provider, agent_bin: str = "") -> str:
    """The error of a start that `find_binary` had nothing for."""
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
