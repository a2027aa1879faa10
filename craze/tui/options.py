"""The TUI's options and its result. Commands import this without loading the TUI."""

from typing import TypeAlias

from protocol.frozen import frozen


@frozen
class PickProvider:
    """Start with the provider picker, on the launcher's default."""


@frozen
class PickSaved:
    """Start with the picker of saved sessions."""


@frozen
class OpenFirst:
    """Open the session that the command line named: new, continued or attached."""


@frozen
class OpenList:
    """Start with the session list, and no session."""


FirstScreen: TypeAlias = PickProvider | PickSaved | OpenFirst | OpenList


@frozen(kw_only=True)
class TuiOptions:
    first_screen: FirstScreen
    workspace: str
    theme: str | None = None
    """`--theme`, if it was given. Otherwise the config decides."""
    mouse: bool = True
    background: bool = True
    """False for `--no-background`. The config can turn it off too."""
    host_status: bool = True
    """False for `--no-host-status` and `craze attach`. The config can turn it off too."""
    viewer: bool = False
    """True for `craze attach`, which shows one session and has no session list."""


@frozen
class TuiResult:
    exit_code: int = 0
    lines: tuple[str, ...] = ()
    """Lines to print to stderr as they are, once the terminal is restored."""
