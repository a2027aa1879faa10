"""A tool call in progress, and what it gets from the conversation that made it."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from actors import Latest
from craze.agents.native.context.instructions import NestedInstructions
from craze.agents.native.event_sink import EventSink
from craze.agents.native.tools.environment import ToolEnvironment
from craze.agents.native.tools.outcome import Dismissed, ToolError
from craze.agents.native.tools.permissions import Access, EditTarget, ForbiddenCall, verdict
from craze.agents.native.transcript.entries import Launched, ModelUsage
from craze.llm.models.model import ModelSpec
from protocol.control.asks import Answer, Ask, Permission, PermissionOption
from protocol.control.events import ToolEvent
from protocol.control.launch import LaunchSpec
from protocol.control.tools import Todo
from protocol.control.tools import Tool as Row
from protocol.frozen import frozen


@dataclass
class ModelSettings:
    """What can be switched.

    A model or effort applies from the next step, a mode from the next call.
    """

    model: ModelSpec
    effort: str
    mode: str


@dataclass
class SideEffects:
    """What tools leave for the transcript besides results. Saving a step empties the lists."""

    todos: tuple[Todo, ...] = ()
    launched: list[Launched] = field(default_factory=list)
    delivered: list[str] = field(default_factory=list)
    child_usage: list[ModelUsage] = field(default_factory=list)


_ALLOW = PermissionOption("allow-once", "Allow", "allow_once")
_ALWAYS = "allow-always"
_REJECT = PermissionOption("reject-once", "Reject", "reject_once")


@frozen
class AllowRule:
    """What an answer of "always" allows until the session closes."""

    label: str
    """The words that follow "Always allow" on the card."""
    key: Hashable = ""
    """What a later call must share, beyond the label."""


@frozen
class ToolCaller:
    """The conversation that makes a call."""

    env: ToolEnvironment
    limits: Latest[LaunchSpec]
    settings: ModelSettings
    events: EventSink
    effects: SideEffects
    plan_file: Path | None
    """None for a sub-agent, which may edit nothing in plan mode."""
    instructions: NestedInstructions


class RunningCall:
    """A tool's handle on its call: it updates the row that clients see, and gets permission."""

    def __init__(self, caller: ToolCaller, row: Row) -> None:
        self.caller, self.env, self.row = caller, caller.env, row

    def note(self, **changes: Any) -> None:
        """Change the row without reporting it. Clients see the change with the next `show`."""
        self.row = replace(self.row, **self.env.redactor.within_each(changes))

    def show(self, **changes: Any) -> None:
        self.note(**changes)
        self.caller.events.emit(ToolEvent(self.row))

    async def ask(self, ask: Ask) -> Answer:
        """Ask the user. A cancelled card raises `Dismissed`, so that no later call runs.

        A sub-agent gets a cancelled answer instead, since one in the background outlives the turn.
        """
        answer = await self.caller.events.ask(self.env.redactor.within(ask))
        if answer is None and not self.caller.events.agent:
            raise Dismissed
        return answer or Answer(cancel=True)

    def check(self, access: Access, path: Path | None = None) -> bool:
        """Whether a person must be asked first. Raises `ToolError` if the call is forbidden."""
        mode, spec = self.caller.settings.mode, self.caller.limits.value
        decided = verdict(access, self._target(path), mode, spec)
        if isinstance(decided, ForbiddenCall):
            raise ToolError(decided.rule)
        return decided == "ask"

    async def permit(
        self,
        access: Access,
        path: Path | None = None,
        command: str = "",
        rule: AllowRule | None = None,
    ) -> None:
        """Return once the call may go ahead, or raise `ToolError`. A card shows the row's diffs."""
        if not self.check(access, path):
            return
        if path:
            in_workspace = self._target(path) == "workspace"
            rule = (
                AllowRule("edits in the workspace")
                if in_workspace
                else AllowRule("edits of this file", path)
            )
        if access == "execute" and self.caller.settings.mode == "plan":
            rule = None  # While a plan is made, a person sees each thing that could change files.
        if rule in self.env.always_allowed:
            return
        self.show(status="pending")
        always = (
            [PermissionOption(_ALWAYS, f"Always allow {rule.label}", "allow_always")]
            if rule
            else []
        )
        card = Permission("", self.row.title, (_ALLOW, *always, _REJECT), command, self.row.diffs)
        answer = await self.ask(card)
        if answer.reason:
            raise ToolError(f"The user did not allow this call, and said:\n{answer.reason}")
        if rule and answer.option_id == _ALWAYS:
            self.env.always_allowed.add(rule)
        elif answer.option_id != _ALLOW.option_id:
            raise ToolError("The user did not allow this call. Do not try it another way.")
        self.check(access, path)  # The mode may have tightened while the card was open.
        self.show(status="in_progress")

    def _target(self, path: Path | None) -> EditTarget:
        if path is None:
            return "elsewhere"
        if self.caller.plan_file and path == self.caller.plan_file.resolve():
            return "plan_file"
        # Git's hooks and settings and `.mcp.json` name programs, so an edit there is a command too.
        runs = not {".git", ".mcp.json"}.isdisjoint(part.lower() for part in path.parts)
        return "workspace" if self.env.contains(path) and not runs else "elsewhere"
