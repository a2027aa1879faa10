"""What one provider needs inside a sandbox, as a row of the provider table states it."""

import re
from collections.abc import Mapping
from pathlib import Path

from craze.system.environment import home_directory
from protocol.frozen import frozen

_DEFAULTED = re.compile(r"\$\{(\w+):-([^}]*)\}")


@frozen(kw_only=True)
class ProviderNeeds:
    """The files, variables and hosts that a provider's program needs.

    A path starts with `~`, `/` or `${VARIABLE:-default}`. A folder's path ends in `/`.
    """

    homes: tuple[str, ...] = ()
    """Its folders and files. A session gets a private copy of each, with the user's settings."""
    settings: str = ""
    """The name of its settings file in the first of `homes`, which the agent must not create."""
    logins: tuple[str, ...] = ("*auth*", "*cred*", "*token*")
    """Patterns for the login files in a home. It may renew them, so the real ones are writable."""
    history: tuple[str, ...] = ()
    """Where it stores conversations. `{project}` is the workspace's path, with dashes."""
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    """Patterns for the names of the variables that it reads."""
    hosts: tuple[str, ...] = ()
    """Where its models and its sign-in are, unless its settings say otherwise."""

    @property
    def path_variables(self) -> list[str]:
        """The variables that the paths of `homes` depend on."""
        return [name for path in self.homes for name, _ in _DEFAULTED.findall(path)]


def expand(path: str, environ: Mapping[str, str]) -> Path:
    """Make `path` absolute, expanding `~` and variables. Links are not resolved."""
    path = _DEFAULTED.sub(lambda found: environ.get(found[1]) or found[2], path)
    is_in_home = f"{path}/".startswith("~/")
    return Path(f"{home_directory(environ)}{path[1:]}" if is_in_home else path).absolute()
