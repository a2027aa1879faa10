"""A session's limits over time: its permissions, and plan or ask mode. Only a client changes them.

A change applies at once to the asks that the session answers by itself. The agent then follows, in
steps that `advance` takes one at a time, and no prompt reaches it meanwhile:

1. If its limits were fixed at its launch, its turn is paused and its process is ended.
2. It is started again, and loads the conversation.
3. It is given the new limits, and enters the mode that goes with them.
4. The change is announced and saved, and a paused turn goes on.

If a step fails, the limits go back to what they were before the change.
"""

import itertools
from dataclasses import dataclass, field, replace
from typing import Literal

from actors import Reply
from craze.agents.interface import TurnEnded
from craze.session.agent_calls import ApplyLimits, Interrupt
from craze.session.agent_manager import AgentManager, EndedRun
from craze.session.asks import AskRegistry
from craze.session.auto_answers import forbids_changes, modes_on_offer
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog
from craze.session.index_entry import IndexEntry
from craze.session.messages import PauseOverdue, answer_with
from craze.session.timer import Timer
from craze.session.turn_runner import TurnRunner
from protocol.control.calls import Empty
from protocol.control.commands import SetResult
from protocol.control.errors import Refusal
from protocol.control.events import MetaEvent
from protocol.control.launch import LaunchSpec, Permissions
from protocol.control.rights import mode_limit
from protocol.control.settings import Delta, Mode, PermissionsSection

PAUSE_SECONDS = 2
"""How long an agent gets to stop its turn cleanly, which is when it saves the conversation."""
IMPLEMENT = "Implement the plan above."
GO_ON = (
    "You were interrupted because the user changed what you may do. "
    "Go on with your task, as far as that now allows."
)
_CANNOT_LOAD = "the agent would have to start again for that, and it cannot load a conversation"


@dataclass(eq=False)
class _Change:
    """A change of limits that is under way."""

    number: int
    before: LaunchSpec
    mode_was_held: bool
    cause: str = ""
    resume_with: str = GO_ON
    step: Literal["due", "pausing", "overdue", "applying"] = "due"
    permission_replies: list[Reply[Empty]] = field(default_factory=list)
    mode_replies: list[tuple[Reply[SetResult], SetResult | Refusal]] = field(default_factory=list)
    """The clients that wait for the change, each with the answer that it gets if that succeeds."""


class Limits:
    def __init__(
        self,
        config: SessionConfig,
        log: EventLog,
        agent: AgentManager,
        asks: AskRegistry,
        turns: TurnRunner,
        index_entry: IndexEntry,
        pause_timer: Timer,
    ) -> None:
        self.mode_is_held = bool(mode_limit(config.launch.spec.mode))
        """The user chose plan or ask mode, so the agent may not leave it."""
        self._log, self._agent, self._asks = log, agent, asks
        self._turns, self._index_entry = turns, index_entry
        self._pause_timer = pause_timer
        self._change: _Change | None = None
        self._numbers = itertools.count(1)
        self._mode_seen = ""
        self._accepted = False
        """The user has accepted a plan, and the agent has not left plan mode yet."""

    # What clients decide.

    def set_permissions(self, reply: Reply[Empty], permissions: Permissions, cause: str) -> None:
        """Begin the change, or raise `Refusal`. The agent leaves any mode that could undo it."""
        spec = self._agent.spec
        wanted = replace(spec.with_permissions(permissions), mode=mode_limit(spec.mode))
        self._require_possible(wanted)
        self._begin(wanted, cause).permission_replies.append(reply)

    def choose_mode(
        self, mode: str, cause: str, reply: Reply[SetResult], result: SetResult | Refusal
    ) -> None:
        """The agent has entered a client's `mode`. Answer with `result` once the limits match."""
        wanted = replace(self._agent.spec, mode=mode_limit(mode) or mode)
        if (self._change or self._needs_restart(wanted)) and not self._is_closed:
            self._begin(wanted, cause).mode_replies.append((reply, result))
        else:
            self._hold_to(wanted)
            self._index_entry.save(if_changed=True)
            answer_with(reply, result)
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

    async def on_turn_end(self, ending: TurnEnded) -> None:
        """End the turn, or only pause it if its work has to go on under new limits."""
        if self._accepted and mode_limit(self._log.model.settings.mode or "") == "plan":
            self._begin(self._agent.spec, "").resume_with = IMPLEMENT
        change = self._change
        was_stopped = self.is_pausing and ending.stop_reason == "cancelled"
        has_a_plan = change and change.resume_with == IMPLEMENT and not ending.error
        if (was_stopped or has_a_plan) and not self._turns.state.cancelling:
            self._turns.pause_turn(ending.unused_interjections)
        else:
            await self._turns.end_turn(ending)

    def on_agent_exit(self, ended: EndedRun) -> None:
        self._accepted, self._mode_seen = False, ""
        if self._change and ended.never_ready:
            self._fail(Refusal("failed", ended.err.message))
        elif self._change:
            self._change.step = "due"

    def close(self) -> None:
        change, self._change = self._change, None
        if change:
            self._answer_clients(change, Refusal("closing", "the session is closing"))

    # The steps of a change.

    def on_pause_overdue(self, number: int) -> None:
        if self._change and self._change.number == number and self._change.step == "pausing":
            self._change.step = "overdue"

    def advance(self, *, setting_in_flight: bool) -> None:
        """Take the step that is due, and begin a change if the agent is in the wrong mode.

        While a client's setting is in flight, a new mode may be that client's choice.
        """
        self._take_step()
        if not self._change and self._agent.is_ready and not setting_in_flight:
            self._check_mode()
            self._take_step()

    def _take_step(self) -> None:
        agent = self._agent
        if (change := self._change) is None or change.step == "applying":
            return
        agent.ensure_running()
        if not agent.takes_calls:
            return
        is_at_work = self._turns.state.step == "with_agent"
        if self.is_pausing and is_at_work:
            if change.step == "overdue":
                self._restart()
        elif not self._needs_restart(agent.spec):
            change.step = "applying"
            agent.tell(ApplyLimits(agent.spec, change.number))
        elif not agent.can_restart:
            self._fail(Refusal("failed", _CANNOT_LOAD))
        elif not is_at_work:
            self._restart()
        else:
            change.step = "pausing"
            self._asks.end_all("cancelled", "cancel", change.cause)
            agent.tell(Interrupt())
            self._pause_timer.set(PAUSE_SECONDS, PauseOverdue(change.number))

    @property
    def is_pausing(self) -> bool:
        return self._change is not None and self._change.step in ("pausing", "overdue")

    @property
    def _is_closed(self) -> bool:
        return self._turns.state.phase == "closed"

    def _require_possible(self, wanted: LaunchSpec) -> None:
        if obstacle := self._agent.config.obstacle(wanted):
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
            self._index_entry.save(if_changed=True)

    def _needs_restart(self, wanted: LaunchSpec) -> bool:
        return self._agent.run is not None and self._agent.config.needs_restart(
            self._agent.launched, wanted
        )

    def _begin(self, wanted: LaunchSpec, cause: str) -> _Change:
        """Begin a change to `wanted`, or aim the change that is under way at it."""
        if self._change is None:
            self._change = _Change(next(self._numbers), self._agent.spec, self.mode_is_held)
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
        if self._turns.state.step == "with_agent" and not self._turns.state.cancelling:
            self._turns.pause_turn()
        self._agent.end_run()

    def finish_applying(self, call: ApplyLimits, outcome: tuple[Mode, ...] | Refusal) -> None:
        change, spec = self._change, call.spec
        if change is None or change.number != call.change or change.step != "applying":
            return
        wanted, mode = self._agent.spec, self._log.model.settings.mode or ""
        if (wanted.permissions, wanted.mode) != (spec.permissions, spec.mode):
            change.step = "due"  # A client has asked for other limits meanwhile.
        elif isinstance(outcome, Refusal):
            self._fail(outcome)
        elif self.mode_is_held and mode_limit(mode) != spec.mode:
            self._fail(Refusal("failed", f"the agent did not enter {spec.mode} mode"))
        else:
            self._agent.set_modes(outcome)
            section = PermissionsSection(spec.permissions, modes_on_offer(outcome, spec))
            self._log.append(MetaEvent(Delta(permissions=section), cause=change.cause))
            self._turns.resume_turn(change.resume_with)
            self._end(change, None)

    def _fail(self, why: Refusal) -> None:
        assert self._change
        change, self.mode_is_held = self._change, self._change.mode_was_held
        self._agent.limit_to(change.before)
        self._notice(f"the session's limits stay as they were: {why}")
        if change.step == "applying":  # The agent may be half way between two sets of limits.
            self._agent.end_run()
        self._end(change, why)

    def _end(self, change: _Change, failed: Refusal | None) -> None:
        self._change, self._agent.is_changing, self._mode_seen = None, False, ""
        self._index_entry.save(if_changed=True)
        self._answer_clients(change, failed)

    def _answer_clients(self, change: _Change, failed: Refusal | None) -> None:
        for reply in change.permission_replies:
            if failed:
                reply.refuse(failed)
            else:
                self._index_entry.save(reply)
        for mode_reply, result in change.mode_replies:
            answer_with(mode_reply, failed or result)

    def _notice(self, text: str) -> None:
        self._log.add_notice(text, "permissions")
