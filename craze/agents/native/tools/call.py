"""One tool call under way: its row on screen, and its way to the gate and to a person."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from actors import Latest
from craze.agents.native.outbox import Voice
from craze.agents.native.settings import ModelSettings
from craze.agents.native.tools.environment import ToolEnvironment
from craze.agents.native.tools.permissions import Refuse, Target, verdict
from craze.agents.native.tools.side_effects import SideEffects
from craze.agents.native.tools.tool import Access, Dismissed, ToolError
from protocol.control.asks import Answer, Ask, Permission, PermissionOption
from protocol.control.events import ToolEvent
from protocol.control.launch import LaunchSpec
from protocol.control.tools import Tool as Row
from protocol.frozen import frozen

_ALLOW = PermissionOption("allow-once", "Allow", "allow_once")
_REJECT = PermissionOption("reject-once", "Reject", "reject_once")


@frozen
class Caller:
    """The conversation that makes a call."""

    place: ToolEnvironment
    limits: Latest[LaunchSpec]
    settings: ModelSettings
    voice: Voice
    notes: SideEffects
    plan_file: Path | None
    """None for a sub-agent, which may edit nothing in plan mode."""


class Call:
    def __init__(self, caller: Caller, row: Row) -> None:
        self.caller, self.place, self.row = caller, caller.place, row

    def note(self, **changes: Any) -> None:
        """Change the row. Clients see that with the next `show`."""
        self.row = replace(self.row, **self.place.redactor.within_each(changes))

    def show(self, **changes: Any) -> None:
        self.note(**changes)
        self.caller.voice.say(ToolEvent(self.row))

    async def ask(self, ask: Ask) -> Answer:
        """A cancelled card ends the turn now, before its own cancel can be overtaken by a call.

        A sub-agent just gets no answer: one in the background is to outlive the turn.
        """
        answer = await self.caller.voice.ask(self.place.redactor.within(ask))
        if answer is None and not self.caller.voice.agent:
            raise Dismissed
        return answer or Answer(cancel=True)

    def check(self, access: Access, path: Path | None = None) -> bool:
        """Whether a person must be asked first. Raises `ToolError` if the call is forbidden."""
        mode, spec = self.caller.settings.mode, self.caller.limits.value
        decided = verdict(access, self._target(path), mode, spec)
        if isinstance(decided, Refuse):
            raise ToolError(decided.rule)
        return decided == "ask"

    async def permit(self, access: Access, path: Path | None = None, command: str = "") -> None:
        """Return once the call may go ahead, or raise `ToolError`. A card shows the row's diffs."""
        if not self.check(access, path):
            return
        self.show(status="pending")
        card = Permission("", self.row.title, (_ALLOW, _REJECT), command, self.row.diffs)
        answer = await self.ask(card)
        if answer.reason:
            raise ToolError(f"The user did not allow this call, and said:\n{answer.reason}")
        if answer.option_id != _ALLOW.option_id:
            raise ToolError("The user did not allow this call. Do not try it another way.")
        self.check(access, path)  # The mode may have tightened while the card was open.
        self.show(status="in_progress")

    def _target(self, path: Path | None) -> Target:
        if path is None:
            return "elsewhere"
        if self.caller.plan_file and path == self.caller.plan_file.resolve():
            return "plan_file"
        # Git runs what its hooks and settings name, so an edit there is as good as a command.
        in_git = ".git" in (part.lower() for part in path.parts)
        return "workspace" if self.place.contains(path) and not in_git else "elsewhere"
