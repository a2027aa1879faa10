"""How a session starts. One description serves the spawn, `session.create` and the index."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

PermissionMode: TypeAlias = Literal["bypass", "prompt"]
Profile: TypeAlias = Literal["", "read-only", "standard", "full"]


@dataclass(frozen=True, kw_only=True)
class LaunchSpec:
    """An empty setting leaves the choice to the agent, or on a load to the saved session."""

    provider: str = ""
    model: str = ""
    effort: str = ""
    fast: bool | None = None
    mode: str = ""
    """`plan`, `ask`, or one of the agent's own mode ids."""
    permission_mode: PermissionMode | None = None
    profile: Profile = ""
    unattended: bool = False
    """Nobody is there: questions take their first option, and a plan ends the turn."""
    plugin_dirs: tuple[str, ...] = ()

    @property
    def asks_permission(self) -> bool:
        """Whether a person decides on permission requests. By default they are all allowed."""
        if self.permission_mode is None:
            return self.profile in ("read-only", "standard")
        return self.permission_mode == "prompt"
