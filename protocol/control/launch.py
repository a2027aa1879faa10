"""How a session starts. One description serves the spawn, `session.create` and the index."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, TypeAlias

from protocol.frozen import frozen

PermissionMode: TypeAlias = Literal["bypass", "prompt"]
Profile: TypeAlias = Literal["", "read-only", "standard", "full"]
Permissions: TypeAlias = Literal["read-only", "prompt", "standard", "bypass", "full"]
"""A profile and a permission mode, combined into one name."""
PERMISSIONS: Mapping[Permissions, str] = {
    "read-only": "only reads; every change is refused",
    "prompt": "asks before edits and commands",
    "standard": "edits the workspace, and asks before the rest",
    "bypass": "all that the agent asks is allowed",
    "full": "as bypass, and the agent's own sandbox is off",
}
"""What each means, from the tightest to the loosest."""
WORKTREE_SETUP_SECONDS = 600
"""How much longer a start may take when it makes a worktree."""


@frozen
class EarlierTurn:
    """One turn of a session, numbered as its checkpoints are."""

    session_id: str
    turn: int


@frozen(kw_only=True)
class UsageBudget:
    """The most that may be used. None is no limit."""

    cost_pico_usd: int | None = None
    tokens: int | None = None
    seconds: float | None = None


@frozen(kw_only=True)
class LaunchSpec:
    """An empty setting leaves the choice to the agent, or on a load to the saved session."""

    # Each field needs a row in the table of `inheritance.py`.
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
    parent: str = ""
    """The session that starts this one. Like `labels`, it counts only for a new session."""
    labels: tuple[str, ...] = ()
    follow_events: tuple[str, ...] = ()
    """The kinds of event that are forwarded to the parent. The only kind is `ci`."""
    worktree: str | None = None
    """The name of a worktree to make and work in. An empty one is named after the session."""
    base: str = ""
    """Where that worktree's branch begins, if not at the workspace's HEAD."""
    carry_changes: bool = False
    """Whether that worktree also gets the workspace's uncommitted files."""
    carry_turn: EarlierTurn | None = None
    """With `carry_changes`: it gets the files as they were after this turn instead."""
    sandbox: bool | None = None
    """Whether the agent runs in the sandbox. None leaves that to the config."""
    hidden_paths: tuple[str, ...] = ()
    """More absolute paths for the sandbox to hide."""
    allowed_hosts: tuple[str, ...] | None = None
    """The hosts that the sandbox allows, besides the model's. Overrides the config's `network`."""
    private_history: bool = False
    """The sandbox hides the agent's other conversations, and keeps this one apart from them."""
    budget: UsageBudget | None = None
    """What the session may use together with its descendants and forks, which draw on it."""
    forked_from: str = ""
    """The session whose work this one takes over, and whose budgets it draws on."""
    imported: bool = False
    """The conversation began outside craze, so a purge leaves the agent's own copy alone."""
    pool: str = ""
    """The pool of the hub's config in which the session gets a job. Only a hub acts on it."""

    @property
    def setup_seconds(self) -> float:
        return 0 if self.worktree is None else WORKTREE_SETUP_SECONDS

    @property
    def asks_permission(self) -> bool:
        """Whether a person decides on permission requests. By default they are all allowed."""
        if self.permission_mode is None:
            return self.profile in ("read-only", "standard")
        return self.permission_mode == "prompt"

    @property
    def permissions(self) -> Permissions:
        if self.profile == "read-only":
            return "read-only"
        if self.permission_mode == "prompt":
            return "prompt"
        if self.asks_permission:
            return "standard"
        return "full" if self.profile == "full" else "bypass"

    def with_permissions(self, permissions: Permissions) -> "LaunchSpec":
        if permissions == "prompt" or permissions == "bypass":
            return replace(self, permission_mode=permissions, profile="")
        return replace(self, permission_mode=None, profile=permissions)
