"""A session's limits over time: its permissions, and plan or ask mode. Only a client changes them.

A change holds for the session's own answers at once. The agent is then brought in line, in steps
that `advance` takes one at a time, and no prompt reaches it meanwhile:

1. If its limits were fixed at its launch, its turn is paused and its process is ended.
2. It is started again, and loads the conversation.
3. It is given the new limits, and enters the mode that goes with them.
4. The change is announced and saved, and a paused turn goes on.

If a step fails, the limits are again those from before the change.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import trio

from actors import Reply
from craze.agents.interface import Agent, TurnEnded
from craze.session.agent_manager import AgentManager
from craze.session.asks import Asks
from craze.session.auto_answers import forbids_changes, truthful
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog
from craze.session.messages import AgentCall
from craze.session.title import SessionTitle
from craze.session.turn_runner import TurnRunner
from protocol.control.calls import Empty
from protocol.control.errors import Refusal
from protocol.control.events import MetaEvent, Notice, NoticeEvent
from protocol.control.launch import LaunchSpec, Permissions
from protocol.control.rights import mode_limit
from protocol.control.settings import Delta, Mode, PermissionsSection

PAUSE_SECONDS = 2
"""How long an agent has to stop its turn in order, which is when it saves the conversation."""
IMPLEMENT = "Implement the plan above."
GO_ON = (
    "You were interrupted because the user changed what you may do. "
    "Go on with your task, as far as that now allows."
)


@dataclass
class _Change:
    before: LaunchSpec
    was_held: bool
    cause: str = ""
    resume_with: str = GO_ON
    step: Literal["due", "pausing", "overdue", "applying"] = "due"
    waiting: list[Callable[[Refusal | None], None]] = field(default_factory=list)


class Limits:
    def __init__(
        self,
        plan: SessionConfig,
        log: EventLog,
        agent: AgentManager,
        asks: Asks,
        conductor: TurnRunner,
        identity: SessionTitle,
    ) -> None:
        self.mode_is_held = bool(mode_limit(plan.launch.spec.mode))
        """The user chose plan or ask mode, so the agent may not leave it."""
        self._plan, self._log, self._agent, self._asks = plan, log, agent, asks
        self._conductor, self._identity = conductor, identity
        self._change: _Change | None = None
        self._mode_seen = ""
        self._accepted = False
        """The user has accepted a plan, and the agent has not left plan mode yet."""

    # What clients decide.

    def set_permissions(self, reply: Reply[Empty], permissions: Permissions, cause: str) -> None:
        """Raises `Refusal`. A mode of the agent's own gives way, since it could undo the change."""
        spec = self._agent.spec
        wanted = replace(spec.with_permissions(permissions), mode=mode_limit(spec.mode))
        self._check(wanted)
        self._begin(wanted, cause).waiting.append(
            lambda failed: reply.refuse(failed) if failed else self._identity.save(reply)
        )

    def choose_mode(self, mode: str, cause: str, done: Callable[[Refusal | None], None]) -> None:
        """The agent has entered the `mode` that a client chose."""
        wanted = replace(self._agent.spec, mode=mode_limit(mode) or mode)
        if (self._change or self._needs_restart(wanted)) and not self._is_closed:
            self._begin(wanted, cause).waiting.append(done)
        else:
            self._hold_to(wanted)
            self._identity.save(if_changed=True)
            done(None)
        self.mode_is_held, self._accepted = bool(mode_limit(mode)), False

    def accept_plan(self, cause: str) -> None:
        spec = self._agent.spec
        if spec.mode != "plan" or spec.profile == "read-only":
            return
        if self._needs_restart(wanted := replace(spec, mode="")):
            self._begin(wanted, cause).resume_with = IMPLEMENT
        else:
            self._hold_to(wanted)
            self._accepted = True
        self.mode_is_held = False

    # What the agent does.

    async def take_turn_end(self, ending: TurnEnded) -> None:
        """A turn outlives the agent's part of it, if the work has to go on under new limits."""
        if self._accepted and mode_limit(self._log.model.settings.mode or "") == "plan":
            self._begin(self._agent.spec, "").resume_with = IMPLEMENT
        change = self._change
        was_stopped = self.is_pausing and ending.stop_reason == "cancelled"
        has_a_plan = change and change.resume_with == IMPLEMENT and not ending.error
        if (was_stopped or has_a_plan) and not self._conductor.state.cancelling:
            self._conductor.pause_turn(ending.unused_interjections)
        else:
            await self._conductor.end_turn(ending)

    def take_exit(self, why: str, *, never_ready: bool) -> None:
        self._accepted, self._mode_seen = False, ""
        if self._change and never_ready:
            self._fail(Refusal("failed", why))
        elif self._change:
            self._change.step = "due"

    def close(self) -> None:
        change, self._change = self._change, None
        for done in change.waiting if change else ():
            done(Refusal("closing", "the session is closing"))

    async def advance(self, *, is_choosing: bool) -> None:
        """Take the step that is due. While `is_choosing`, a client's setting is on its way."""
        agent = self._agent
        if not self._change and agent.is_ready and not is_choosing:
            self._check_mode()
        if (change := self._change) is None or change.step == "applying":
            return
        await agent.ensure_running()
        if not agent.is_ready:
            return
        is_at_work = self._conductor.state.is_with_agent
        if self.is_pausing and is_at_work:
            if change.step == "overdue":
                self._restart()
        elif not self._needs_restart(agent.spec):
            change.step = "applying"
            spec = agent.spec
            done = partial(self._take_applied, change, spec)
            agent.send(AgentCall(lambda running: running.apply_limits(spec), done))
        elif not agent.can_restart:
            self._fail(Refusal("failed", _CANNOT_LOAD))
        elif not is_at_work:
            self._restart()
        else:
            change.step = "pausing"
            self._asks.end_all("cancelled", "cancel", change.cause)
            agent.send(AgentCall(_time_to_pause, partial(self._take_overdue, change)))
            agent.send(AgentCall(lambda running: running.cancel(), lambda _: None, in_order=True))

    @property
    def is_pausing(self) -> bool:
        return self._change is not None and self._change.step in ("pausing", "overdue")

    @property
    def _is_closed(self) -> bool:
        return self._conductor.state.phase == "closed"

    def _check(self, wanted: LaunchSpec) -> None:
        if obstacle := self._plan.obstacle(wanted):
            raise Refusal("failed", obstacle)
        if self._needs_restart(wanted) and not self._agent.can_restart:
            raise Refusal("failed", _CANNOT_LOAD)

    def _check_mode(self) -> None:
        """Act on a mode that the agent has entered by itself."""
        mode = self._log.model.settings.mode or ""
        if mode == self._mode_seen:
            return
        self._mode_seen, spec = mode, self._agent.spec
        if self.mode_is_held:
            if mode_limit(mode) != spec.mode:
                self._notice(f"the agent left {spec.mode} mode by itself, and is put back in it")
                self._begin(spec, "")
        elif self._accepted:
            if mode_limit(mode) != "plan":
                self._begin(spec, "")
        elif spec.profile != "read-only" and mode_limit(mode) != mode_limit(spec.mode):
            self._agent.limit_to(replace(spec, mode=mode_limit(mode)))
            self._identity.save(if_changed=True)

    def _needs_restart(self, wanted: LaunchSpec) -> bool:
        return self._agent.run is not None and self._plan.needs_restart(
            self._agent.launched, wanted
        )

    def _begin(self, wanted: LaunchSpec, cause: str) -> _Change:
        """A change that is under way takes the new one over."""
        self._change = self._change or _Change(self._agent.spec, self.mode_is_held)
        self._change.cause = cause or self._change.cause
        self._agent.is_changing, self._accepted = True, False
        self._hold_to(wanted)
        return self._change

    def _hold_to(self, spec: LaunchSpec) -> None:
        self._agent.limit_to(spec)
        if why := forbids_changes(spec):
            self._asks.reject_permissions(why)

    def _restart(self) -> None:
        if self._agent.background_work:
            self._notice("the agent starts again under the new limits, without its background work")
        if self._conductor.state.is_with_agent and not self._conductor.state.cancelling:
            self._conductor.pause_turn()
        self._agent.end_run()

    def _take_overdue(self, change: _Change, _: object) -> None:
        if change.step == "pausing":
            change.step = "overdue"

    def _take_applied(
        self, change: _Change, spec: LaunchSpec, outcome: tuple[Mode, ...] | Refusal
    ) -> None:
        if change is not self._change or change.step != "applying":
            return
        wanted, mode = self._agent.spec, self._log.model.settings.mode or ""
        if (wanted.permissions, wanted.mode) != (spec.permissions, spec.mode):
            change.step = "due"
        elif isinstance(outcome, Refusal):
            self._fail(outcome)
        elif self.mode_is_held and mode_limit(mode) != spec.mode:
            self._fail(Refusal("failed", f"the agent did not enter {spec.mode} mode"))
        else:
            self._agent.offer(outcome)
            section = PermissionsSection(spec.permissions, truthful(outcome, spec))
            self._log.append(MetaEvent(Delta(permissions=section), cause=change.cause))
            self._conductor.resume_turn(change.resume_with)
            self._end(change, None)

    def _fail(self, why: Refusal) -> None:
        assert self._change
        change, self.mode_is_held = self._change, self._change.was_held
        self._agent.limit_to(change.before)
        self._notice(f"the session's limits stay as they were: {why}")
        if change.step == "applying":  # The agent may be half way between two sets of limits.
            self._agent.end_run()
        self._end(change, why)

    def _end(self, change: _Change, failed: Refusal | None) -> None:
        self._change, self._agent.is_changing, self._mode_seen = None, False, ""
        self._identity.save(if_changed=True)
        for done in change.waiting:
            done(failed)

    def _notice(self, text: str) -> None:
        self._log.append(NoticeEvent(Notice(text, "permissions")))


_CANNOT_LOAD = "the agent would have to start again for that, and it cannot load a conversation"


async def _time_to_pause(_: Agent) -> None:
    await trio.sleep(PAUSE_SECONDS)
