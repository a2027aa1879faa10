"""`craze auth login --agent`: hand the terminal to the login that an ACP agent offers."""

import os
import signal
from typing import NoReturn

from craze.agents.acp.handshake import with_login_advice
from craze.agents.acp.sessionless import open_sessionless
from craze.agents.providers import find_binary, not_found, resolve_provider
from craze.errors import Failure, UsageError
from craze.store.callers import require_person
from craze.store.config import load_config
from craze.system.environment import agent_environment, home_directory
from craze.system.files import os_error_text
from craze.system.terminal_text import row_text


async def log_in_to_agent(name: str, method: str) -> NoReturn:
    """Become the agent's own login program, whose exit status then says how it went."""
    require_person("log in to an agent")
    provider = resolve_provider(name, load_config()).provider
    if provider.kind != "acp":
        raise UsageError(f"provider {provider.id} is no ACP agent, so it offers no login")
    if not (binary := find_binary(provider)):
        raise Failure(not_found(provider))
    async with open_sessionless(provider) as agent:
        greeting = agent.greeting
    if not (logins := greeting.terminal_logins):
        message = f"{provider.id} offers no login for a terminal"
        raise Failure(with_login_advice(message, provider, greeting))
    if len(chosen := [each for each in logins if method in ("", each.id)]) != 1:
        ways = ", ".join(row_text(f"{each.id} ({each.name})") for each in logins)
        raise UsageError(f"--method must be one of: {ways}")
    argv = [binary, *provider.arguments, *chosen[0].args]
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and an exec keeps that.
    try:
        os.chdir(home_directory())  # No project's configuration is loaded there.
        os.execve(binary, argv, agent_environment({**provider.env, **chosen[0].env}))
    except (OSError, ValueError) as error:
        why = os_error_text(error) if isinstance(error, OSError) else error
        raise Failure(f"cannot run {binary}: {why}") from None
