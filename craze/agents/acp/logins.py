"""Telling the user how to log in to an agent. craze never opens a browser for one."""

import shlex

from craze.agents.provider import Provider
from craze.system.terminal_text import row_text
from protocol.acp.greeting import AuthMethod, Greeting


def with_login_advice(message: str, provider: Provider, greeting: Greeting) -> str:
    return f"{message.rstrip('.')}; to log in, {_advice(provider, greeting.logins)}"


def _advice(provider: Provider, logins: list[AuthMethod]) -> str:
    if provider.login:
        return f"run `{provider.login}`"
    if terminal := next((login for login in logins if login.type == "terminal"), None):
        # The configured arguments are left out, since they may hold a key.
        own = ("…",) if provider.configured and provider.arguments else provider.arguments
        return f"run `{provider.programs[0]} {' '.join((*own, shlex.join(terminal.args))).strip()}`"
    ways = [row_text(login.description or login.name or login.id) for login in logins[:3]]
    return f"use one of: {' / '.join(ways)}" if ways else f"see the manual of {provider.id}"
