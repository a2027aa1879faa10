"""What a session does about a usage limit: it waits for the reset, or hands the work over.

A limit does not end the turn. The turn goes back to its step `waiting`, with its queue, its check
and whoever follows it, and it is held there while `OwnTurn.limit` is set. A turn whose account is
known to be limited is held in the same way before its first try.

`advance` runs after every message, and takes the first of these steps that applies to a held turn:

1. It goes on, if the limit has reset and no other session has gone on in the last few seconds.
2. It is handed to the first fallback that is not limited. If that agent cannot start or is not
   logged in, the old one comes back, and the turn is held again.
3. It fails, if it has been trying for too long without a reset time.
4. It waits, and a timer brings it back here.
"""

from dataclasses import replace
from functools import partial

import trio

from actors import Ref, Started, Supervisor
from craze.agents.interface import TurnEnded, UsageLimit
from craze.errors import Failure
from craze.session import usage_limit_rules as rules
from craze.session.agent_manager import AgentManager, EndedRun
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog
from craze.session.messages import FallbackPrepared, LimitCheckDue, SessionMessage
from craze.session.timer import Timer
from craze.session.turn_runner import TurnRunner
from craze.session.turns import with_limit
from craze.store.usage_limits import AccountLimit
from craze.system.terminal_text import row_text
from craze.system.units import local_time
from protocol.control.events import Err, Notice, NoticeEvent
from protocol.control.launch import LaunchSpec
from protocol.control.rights import mode_limit, rights_of
from protocol.control.session_info import Hold
from protocol.times import format_time

_LOOK_SECONDS = 15
"""How often a held turn looks again: another session may lift the limit, or the machine sleep."""


class UsageLimitGuard:
    def __init__(
        self,
        config: SessionConfig,
        log: EventLog,
        agent: AgentManager,
        turns: TurnRunner,
        timer: Timer,
        children: Supervisor,
        session: Ref[SessionMessage],
    ) -> None:
        self.hold: Hold | None = None
        self._store, self._clock, self._log = config.usage_limits, config.clock, log
        self._agent, self._turns, self._timer = agent, turns, timer
        self._children, self._session = children, session
        self._providers = (agent.provider, *config.fallbacks)
        self._left: dict[str, tuple[str, LaunchSpec]] = {}
        """The account and the settings of each provider that the session has moved away from."""
        self._is_preparing = False
        self._begin_turn("")
        turns.limit_in_force = self._limit_in_force

    def _begin_turn(self, turn_id: str) -> None:
        self._turn_id, self._held_model = turn_id, ""
        self._failed: set[str] = set()
        """The fallbacks that could not take this turn."""
        self._retrying_since: float | None = None

    @property
    def _account(self) -> str:
        model, config = self._log.model.settings.model or "", self._agent.config
        return rules.account_of(self._agent.provider, model, by_model=config.limits_by_model)

    def _limit_in_force(self) -> Err | None:
        if self._store and rules.is_in_force(self._store.find(self._account), self._clock()):
            return Err(f"{self._agent.provider} is at its usage limit", "provider")
        return None

    # What the agent does.

    async def on_turn_end(self, ending: TurnEnded) -> TurnEnded:
        """Record what `ending` says of the account. The result has a limit if it must wait."""
        if self._store is None or self._turns.state.step != "with_agent":
            return replace(ending, limit=None)
        now, worked = self._clock(), self._turns.seconds_with_agent
        if ending.error and ending.error.error_class == "auth" and self._agent.is_on_trial:
            self._take_back(ending.error.message)
            return replace(ending, limit=UsageLimit())
        self._agent.keep_fallback()
        if ending.limit:
            refusal = partial(rules.after_refusal, resets_at=ending.limit.resets_at, now=now)
            await self._store.change(self._account, refusal)
            if worked >= rules.PROGRESS_SECONDS:
                self._retrying_since = None
        elif ending.stop_reason == "end_turn":
            success = partial(rules.after_success, sent_at=now - worked, now=now)
            if success(self._store.find(self._account)):
                await self._store.change(self._account, success)
        return ending

    def on_agent_exit(self, ended: EndedRun) -> EndedRun:
        """If a fallback could not start, the old agent comes back, and the turn does not fail."""
        if ended.never_ready and self._agent.is_on_trial:
            self._take_back(ended.err.message)
            return replace(ended, never_ready=False)
        return ended

    # The steps.

    async def advance(self) -> None:
        self._turns.hold_if_limited()
        turn, held_before, self.hold = self._turns.state.current, self.hold, None
        if self._store is None or turn is None or turn.limit is None:
            return
        if turn.id != self._turn_id:
            self._begin_turn(turn.id)
        now, model = self._clock(), self._log.model.settings.model or ""
        limit = self._store.find(self._account)
        is_limited = rules.is_in_force(limit, now)
        if self._agent.is_restarting or self._agent.is_changing:
            self.hold = held_before
        elif held_before and model != self._held_model:  # A limit may apply to one model only.
            self.try_now()
        elif not is_limited and await self._store.change(
            self._account, partial(rules.after_wake, now=now)
        ):
            self._notice("going on after the usage limit", "resumed")
            self._turns.release_from_limit()
        elif self._is_preparing or (is_limited and await self._prepare_fallback()):
            self.hold = held_before
        elif limit and self._has_tried_too_long(limit, now):
            why = f"{turn.limit.message} (still limited after {rules.LONGEST_RETRYING // 3600} h)"
            await self._turns.end_turn(TurnEnded(error=replace(turn.limit, message=why)))
            await self.advance()
        else:
            self._held_model = model
            self._wait(limit or AccountLimit(met_at=now, until=now), turn.limit, held_before, now)

    def hold_again(self, earlier: Hold) -> None:
        """Hold the turn that an earlier host held. Even after the reset, it wakes in its turn."""
        state = self._turns.state
        if self._store and state.step == "waiting" and not state.turn.begins_with_check:
            self._turns.state = with_limit(state, Err(earlier.reason, "provider"))

    def try_now(self) -> None:
        self._notice("trying again before the usage limit resets", "resumed")
        self._turns.release_from_limit(tries_anyway=True)

    def _has_tried_too_long(self, limit: AccountLimit, now: float) -> bool:
        if limit.unknown_since is None:
            self._retrying_since = None
        elif self._retrying_since is None:
            self._retrying_since = now
        return now - (self._retrying_since or now) >= rules.LONGEST_RETRYING

    def _wait(self, limit: AccountLimit, why: Err, held_before: Hold | None, now: float) -> None:
        reason = row_text(self._log.redactor.text(why.message))
        self.hold = Hold("limited", reason, format_time(limit.until))
        if self.hold != held_before:
            verb = "going on" if limit.unknown_since is None else "trying again"
            text = f"{reason}; {verb} at {local_time(limit.until, now)}"
            self._log.append(NoticeEvent(Notice(text, "limit", self.hold.until)))
        self._timer.set(min(max(rules.wake_time(limit) - now, 0.1), _LOOK_SECONDS), LimitCheckDue())

    # Fallbacks.

    async def _prepare_fallback(self) -> bool:
        """Begin to set up the first fallback that may work. Returns whether there is one."""
        assert self._store
        spec = self._agent.spec
        for name in self._providers:
            unused = rules.account_of(name, "", by_model=False), LaunchSpec()
            account, earlier = self._left.get(name, unused)
            is_limited = rules.is_in_force(self._store.find(account), self._clock())
            if name != self._agent.provider and name not in self._failed and not is_limited:
                # It keeps every limit of the session, and no setting of the old agent.
                wanted = replace(spec, provider=name, mode=mode_limit(spec.mode))
                wanted = replace(
                    wanted, model=earlier.model, effort=earlier.effort, fast=earlier.fast
                )
                self._is_preparing = True
                await self._children.start("fallback", self._prepare, self._agent.config, wanted)
                return True
        return False

    async def _prepare(self, started: Started[None], old: SessionConfig, spec: LaunchSpec) -> None:
        started(None)
        outcome: SessionConfig | str
        try:
            outcome = await trio.to_thread.run_sync(old.for_fallback, old, spec)
        except Failure as failure:
            outcome = str(failure)
        await self._session.tell(FallbackPrepared(spec.provider, outcome))

    async def on_fallback_prepared(self, message: FallbackPrepared) -> None:
        self._is_preparing, turn, old = False, self._turns.state.current, self._agent.spec
        if isinstance(message.outcome, str):
            self._give_up_on(message.provider, message.outcome)
            return
        new = message.outcome.launch
        is_settled = not (self._agent.is_changing or self._agent.is_restarting)
        if turn and turn.limit and is_settled and rights_of(new.spec) == rights_of(old):
            if new.sandbox:
                await self._children.start("sandbox proxy", new.sandbox.serve)
            self._left[self._agent.provider] = self._account, old
            self._notice(
                f"{self._agent.provider} is at its usage limit, so {message.provider} takes over"
            )
            self._notice(f"going on with {message.provider}", "resumed")
            self._log.append(self._agent.hand_over(message.outcome))
            self._turns.release_from_limit()

    def _take_back(self, why: str) -> None:
        self._give_up_on(self._agent.provider, why)
        self._log.append(self._agent.take_back())

    def _give_up_on(self, provider: str, why: str) -> None:
        self._failed.add(provider)
        self._notice(f"{provider} cannot take over: {why}")

    def _notice(self, text: str, kind: str = "fallback") -> None:
        self._log.add_notice(text, kind)
