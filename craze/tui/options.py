"""What the command line tells the TUI, and what it hears back. Light to import."""

from typing import TypeAlias

from protocol.frozen import frozen


@frozen
class PickProvider:
    """Open the provider picker, on the launcher's default."""


@frozen
class PickSaved:
    """Open the picker of the launcher's saved sessions."""


@frozen
class OpenFirst:
    """Open the session that the command line named: new, continued or attached."""


FirstScreen: TypeAlias = PickProvider | PickSaved | OpenFirst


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
    """`craze attach`: there is one session, and no list to leave it for."""


@frozen
class TuiResult:
    exit_code: int = 0
    lines: tuple[str, ...] = ()
    """For stderr once the screen is restored. Each is whole, with its `craze: ` if it has one."""
