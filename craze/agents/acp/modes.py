"""The modes that a session offers: the agent's own, kept within the session's permission level.

Where an agent has no `ask` or `plan` mode, craze emulates one: it puts the agent in the mode that
asks before every change, and refuses those requests. An agent that never asks is put in a read-only
sandbox.
"""

from craze.agents.acp.options import AcpOptions
from craze.agents.permission_levels import (
    ApprovalModes,
    flag_of,
    is_limited,
    is_restricted,
    launch_environment,
    level_of,
    limit_flag,
    only_reads,
)
from craze.agents.provider import Provider
from craze.agents.slash.catalog import mode_for
from protocol.control.launch import LaunchSpec
from protocol.control.settings import Mode, Setting

_AGENT = Mode("agent", "Agent", "Make changes")
_ASK = Mode("ask", "Ask", "Read and answer; craze refuses every change")
_PLAN = Mode("plan", "Plan", "Plan before changing anything")
_EDITING = ("acceptEdits", "accept_edits", "autoEdit", "auto-edit", "auto_edit")
_UNASKING = ("auto", "yolo", "bypassPermissions", "dont_ask", "dontAsk", "full-access", *_EDITING)
READING_TOOLS = ("read", "search", "fetch", "think")
_EDITING_TOOLS = ("edit", "delete", "move")


class AcpModes:
    def __init__(self, settings: AcpOptions, provider: Provider, spec: LaunchSpec) -> None:
        self._settings, self._provider, self._spec = settings, provider, spec
        self._environment = launch_environment(provider, spec)
        self.level = level_of(spec)
        self.known_approvals: ApprovalModes | None = None
        """How this agent is made to ask, if craze knows the agent."""
        self.is_confined = False
        """Whether this run is in a read-only sandbox."""
        self.repository_allows = False
        """Whether the workspace's own agent configuration allows something without asking."""
        self.emulated = ""
        """The emulated mode that is on, if any."""

    @property
    def only_reads(self) -> bool:
        return only_reads(self._spec)

    @property
    def is_limited(self) -> bool:
        return is_limited(self._spec)

    @property
    def overrules(self) -> bool:
        """Whether craze makes the agent ask even about what the agent's own settings allow."""
        return self.only_reads or (self.is_limited and self.repository_allows)

    @property
    def is_checked(self) -> bool:
        """Whether it is known when this agent asks, from craze's table or the user's config."""
        return self.known_approvals is not None or self._provider.asks

    @property
    def current(self) -> str:
        planning = self._settings.option(self._approvals.plan_option)
        if planning and planning.current == "plan":
            return "plan"
        return self.emulated or self._settings.mode

    @property
    def offered(self) -> tuple[Mode, ...]:
        modes = [mode for mode in self._settings.modes if self._within_level(mode.id)]
        modes += [_PLAN] if self._plans_by_option else []
        if self._can_emulate_modes:
            modes += [mode for mode in (_AGENT, _PLAN, _ASK) if self.is_emulated(mode.id)]
        if self.level == "read-only":
            return tuple(m for m in modes if m.id in ("ask", self._own("plan") or "plan"))
        return tuple(modes)

    @property
    def start(self) -> str:
        """The mode to begin in. Empty leaves the choice to the agent."""
        ids, approvals = [mode.id for mode in self.offered], self._approvals
        if self._spec.mode in ids:
            return self._spec.mode
        if self._spec.mode == "plan":
            return mode_for("plan", ids)
        by_level = {
            "read-only": "ask",
            "asking": approvals.asking_mode,
            "standard": approvals.editing_mode or approvals.asking_mode,
            "full": approvals.full_mode,
        }
        return wanted if (wanted := by_level.get(self.level, "")) in ids else ""

    @property
    def obstacle(self) -> tuple[str, str] | None:
        """The flag that this agent cannot be held to and the reason, or None if all is well."""
        flag = flag_of(self.level)
        if self.level in ("asking", "standard") and not self._asks:
            return flag, "which never asks for permission"
        if self.only_reads and not self.start:
            return limit_flag(self._spec), "which offers no mode that asks for permission"
        if not self.start and not self._within_level(self._settings.mode):
            return flag, "which offers no mode that asks for permission"
        if self.level in ("asking", "standard") and not (
            self.is_checked or self._approvals.asking_mode
        ):
            advice = f"if it does, give [agents.{self._provider.id}] its command and asks = true"
            return flag, f"which is not known to ask for permission; {advice}"
        return None

    def hold_to(self, spec: LaunchSpec) -> str:
        """Adopt new limits, and return the mode that goes with them, if the agent has one."""
        self._spec, self.level = spec, level_of(spec)
        return self.start or mode_for("agent", (mode.id for mode in self.offered))

    def steps_to(self, mode: str) -> list[Setting]:
        """The changes of the agent's own settings that lead to an offered `mode`."""
        approvals, settings = self._approvals, self._settings
        planning = mode == "plan" and self._plans_by_option
        own = approvals.asking_mode if planning or self.is_emulated(mode) else mode
        is_listed = any(each.id == own for each in settings.modes)
        steps = [Setting("mode", own)] if is_listed else []
        if (option := settings.option(approvals.plan_option)) and (
            option.current == "plan"
        ) != planning:
            steps.append(Setting("config", "plan" if planning else "default", option.id))
        return steps

    def asks_instead_of(self, mode: str) -> bool:
        """Whether the agent is in the mode that asks, which is tighter than its editing `mode`."""
        approvals = self._approvals
        return (mode, self.current) == (approvals.editing_mode, approvals.asking_mode)

    def is_emulated(self, mode: str) -> bool:
        """Whether craze emulates `mode`.

        An agent with no modes gets `agent` too, as the way back.
        """
        if mode == "agent":
            return not self._settings.modes
        by_option = mode == "plan" and self._plans_by_option
        return mode in ("ask", "plan") and not (by_option or self._own(mode))

    def refusal_of(self, tool_kind: str) -> str | None:
        """Why craze refuses this kind of tool without asking anyone, or None if it does not."""
        if tool_kind in READING_TOOLS:
            return None
        if self.level == "read-only":
            return "the session is read-only"
        if self.current == "ask":
            return "the session is in ask mode"
        planning = mode_for("plan", [self.current]) and not self._spec.asks_permission
        return "the session is in plan mode" if planning and tool_kind in _EDITING_TOOLS else None

    @property
    def _approvals(self) -> ApprovalModes:
        """How the agent is made to ask: as craze knows it, or as its modes' names suggest."""
        ids = [mode.id for mode in self._settings.modes]
        return self.known_approvals or ApprovalModes(
            asking_mode="default" if "default" in ids else "",
            editing_mode=next((mode for mode in _EDITING if mode in ids), ""),
        )

    @property
    def _asks(self) -> bool:
        return self._approvals.asks and (not self._approvals.environment or bool(self._environment))

    @property
    def _can_emulate_modes(self) -> bool:
        """Whether craze can enforce `ask` and `plan`. Entering one restarts the agent."""
        approvals, ids = self._approvals, ["", *(mode.id for mode in self._settings.modes)]
        return self.is_confined or (self.is_checked and approvals.asking_mode in ids)

    @property
    def _plans_by_option(self) -> bool:
        return self._settings.option(self._approvals.plan_option) is not None

    def _own(self, name: str) -> str:
        """The id of the agent's own mode that means `name`, if it has one."""
        return mode_for(name, (mode.id for mode in self._settings.modes))

    def _within_level(self, mode: str) -> bool:
        approvals = self._approvals
        if not is_restricted(self.level) or mode_for("plan", [mode]) or mode == "ask":
            return True
        if self.level == "standard" and mode == approvals.editing_mode:
            return True
        return mode == approvals.asking_mode if approvals.asking_mode else mode not in _UNASKING
