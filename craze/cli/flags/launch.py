"""The flags that say how a session starts, and the `LaunchSpec` that they describe."""

from dataclasses import dataclass, fields, replace
from typing import Annotated, Literal

from cyclopts import Parameter

from craze.cli.flags.checks import exclusive, flag_name
from craze.errors import UsageError
from protocol.control.launch import LaunchSpec, PermissionMode, UsageBudget


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StartFlags:
    """How a session starts. None stands for a flag that was not given."""

    provider: Annotated[str | None, Parameter(help="The agent to run.", metavar="ID")] = None
    model: Annotated[str | None, Parameter(help="The model to start with.", metavar="ID")] = None
    effort: Annotated[str | None, Parameter(help="The model's effort.", metavar="LEVEL")] = None
    fast: Annotated[bool, Parameter(help="Turn the model's fast option on.")] = False
    no_fast: Annotated[bool, Parameter(help="Turn the model's fast option off.")] = False
    ask: Annotated[bool, Parameter(help="Start in ask mode.")] = False
    plan: Annotated[bool, Parameter(help="Start in plan mode.")] = False
    force: Annotated[bool, Parameter(help="Allow all that the agent asks.")] = False
    no_force: Annotated[bool, Parameter(help="Have the agent ask for permission.")] = False
    profile: Annotated[
        Literal["read-only", "standard", "full"] | None,
        Parameter(help="What the agent may do without asking.", metavar="NAME"),
    ] = None
    sandbox: Annotated[bool, Parameter(help="Confine the agent to its workspace.")] = False
    no_sandbox: Annotated[bool, Parameter(help="Use no sandbox, whatever the config says.")] = False
    max_cost: Annotated[
        str | None, Parameter(help="Stop and ask at this cost, in dollars.", metavar="USD")
    ] = None
    max_tokens: Annotated[
        str | None, Parameter(help="Stop and ask at this many tokens.", metavar="N")
    ] = None
    max_time: Annotated[
        str | None, Parameter(help="Stop and ask after this much work.", metavar="DURATION")
    ] = None
    label: Annotated[
        tuple[str, ...] | None, Parameter(help="Label a new session. Repeatable.", metavar="LABEL")
    ] = None

    def spec(self) -> LaunchSpec:
        """Build a spec of only the flags that were given, so that a load keeps the rest.

        Raises `UsageError`.
        """
        # Imported here, so that `craze --help` loads neither Trio nor the store.
        from craze.store.callers import own_session_id
        from craze.store.metadata_rules import checked_labels

        exclusive(ask=self.ask, plan=self.plan)
        exclusive(fast=self.fast, no_fast=self.no_fast)
        exclusive(force=self.force, no_force=self.no_force)
        exclusive(sandbox=self.sandbox, no_sandbox=self.no_sandbox)
        permission_mode: PermissionMode = "bypass" if self.force else "prompt"
        return LaunchSpec(
            provider=(self.provider or "").strip(),
            model=(self.model or "").strip(),
            effort=(self.effort or "").strip(),
            fast=self.fast if self.fast or self.no_fast else None,
            mode="ask" if self.ask else "plan" if self.plan else "",
            permission_mode=permission_mode if self.force or self.no_force else None,
            profile=self.profile or "",
            sandbox=self.sandbox if self.sandbox or self.no_sandbox else None,
            parent=own_session_id(),
            labels=checked_labels(self.label or ()),
            budget=self._budget(),
        )

    def _budget(self) -> UsageBudget | None:
        from craze.store.budget_rules import Measure, parse_amount

        def limit(measure: Measure, text: str | None) -> float | None:
            try:
                return None if text is None else parse_amount(measure, text)
            except ValueError as error:
                raise UsageError(f"--max-{measure} {error}") from None

        cost, tokens = limit("cost", self.max_cost), limit("tokens", self.max_tokens)
        budget = UsageBudget(
            cost_pico_usd=round(cost) if cost else None,
            tokens=round(tokens) if tokens else None,
            seconds=limit("time", self.max_time),
        )
        return None if budget == UsageBudget() else budget


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SessionFlags(StartFlags):
    """The start flags, and more for the commands that run the agent in their own environment."""

    workspace: Annotated[
        str | None, Parameter(help="Where the agent works (default: here).", metavar="DIR")
    ] = None
    agent_bin: Annotated[str | None, Parameter(help="The agent's binary.", metavar="PATH")] = None
    plugin_dir: Annotated[
        tuple[str, ...], Parameter(help="A directory of plugins. Repeatable.", metavar="DIR")
    ] = ()

    def spec(self) -> LaunchSpec:
        return replace(super().spec(), plugin_dirs=self.plugin_dir)

    def given(self) -> list[str]:
        """List the flags that were given and that a running session cannot take."""
        names = [
            field.name for field in fields(self) if field.name not in ("provider", "workspace")
        ]
        return [
            flag_name(name)
            for name in [*names, "provider"]
            if getattr(self, name) not in (None, False, ())
        ]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WorktreeFlags:
    """The flags that give a new session a git worktree. Only a saved session can own one."""

    worktree: Annotated[
        str | None, Parameter(help="Work on a new branch, in a git worktree.", metavar="[NAME]")
    ] = None
    base: Annotated[
        str | None, Parameter(help="Where that branch begins (default: HEAD).", metavar="REF")
    ] = None

    def onto(self, spec: LaunchSpec) -> LaunchSpec:
        """Add these flags to a spec. Raises `UsageError`."""
        if self.base is not None and (self.worktree is None or not self.base.strip()):
            raise UsageError("--base needs --worktree, and a branch, tag or commit")
        return replace(spec, worktree=self.worktree, base=(self.base or "").strip())


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ScreenFlags:
    """How the TUI looks."""

    theme: Annotated[str | None, Parameter(help="The colour theme.", metavar="NAME")] = None
    no_mouse: Annotated[bool, Parameter(help="Leave the mouse to the terminal.")] = False
    no_background: Annotated[bool, Parameter(help="Keep the terminal's own background.")] = False


NO_START_FLAGS, NO_SESSION_FLAGS, NO_SCREEN_FLAGS = StartFlags(), SessionFlags(), ScreenFlags()
NO_WORKTREE_FLAGS = WorktreeFlags()
Continue = Annotated[
    bool, Parameter(name=["--continue", "-c"], help="Load this directory's latest session.")
]


Title = Annotated[str | None, Parameter(help="The session's title.", metavar="TEXT")]
Directory = Annotated[
    str | None,
    Parameter(name=["--dir", "-C"], help="Where the agent works (default: here).", metavar="DIR"),
]
