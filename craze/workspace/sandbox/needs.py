"""What one provider needs inside a sandbox, as a row of the provider table states it."""

import re
from collections.abc import Mapping
from pathlib import Path

from craze.system.environment import home_directory
from protocol.frozen import frozen

_DEFAULTED = re.compile(r"\$\{(\w+):-([^}]*)\}")


@frozen(kw_only=True)
class ProviderNeeds:
    """A path starts with `~`, `/` or `${VARIABLE:-default}`. That of a folder ends in `/`."""

    homes: tuple[str, ...] = ()
    """Its folders and files. The session has its own of each, with the user's settings in it."""
    settings: str = ""
    """The name of the file in its first home that it would take settings from, if it made one."""
    logins: tuple[str, ...] = ("*auth*", "*cred*", "*token*")
    """Patterns for the entries of a home that it may renew, and so shares with the user."""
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
        return [name for path in self.homes for name, _ in _DEFAULTED.findall(path)]


def expand(path: str, environ: Mapping[str, str]) -> Path:
    """`path` as an absolute one, with its links left as they are."""
    path = _DEFAULTED.sub(lambda found: environ.get(found[1]) or found[2], path)
    is_in_home = f"{path}/".startswith("~/")
    return Path(f"{home_directory(environ)}{path[1:]}" if is_in_home else path).absolute()
