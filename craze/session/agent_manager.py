"""The session's agent: what the session's task knows of it, and sends to each `AgentRun`.

A session outlives its agent. When the agent dies, or is ended for ignoring a cancel, the next
prompt starts another run, which loads the conversation.

Calls go down through an outbox and a channel, so the session never waits for the agent. Reports,
the ends of calls and the exit all come up through the session's mailbox, in that one order.
"""

from collections.abc import Sequence
from dataclasses import replace

from actors import Ref, Supervisor
from craze.agents.interface import (
    AgentPrompt,
    AgentReady,
    AgentReport,
)
from craze.session.agent_calls import AgentCall, AgentCallDone, AnswerSideQuestion
from craze.session.agent_run import MAX_CALLS, AgentRun
from craze.session.config import SessionConfig
from craze.session.messages import SessionMessage
from protocol.control.errors import Refusal
from protocol.control.events import Err, MetaEvent
from protocol.control.inheritance import inherit
from protocol.control.launch import LaunchSpec
from protocol.control.rights import mode_limit
from protocol.control.settings import ConfigSection, Delta, Mode, Spend, Usage
from protocol.control.snapshot import Settings
from protocol.frozen import frozen
from protocol.transcript.model import SessionModel

_SWITCHED_ON = ("true", "on")


@frozen(kw_only=True)
class EndedRun:
    """How a run of the agent ended, and what it left undone."""

    err: Err
    never_ready: bool
    ended_for_limits: bool
    unfinished_calls: list[AgentCallDone]


@frozen
class _SetAside:
    """The agent that a fallback has replaced, with all that is needed to bring it back."""

    config: SessionConfig
    spec: LaunchSpec
    latest: AgentReady | None
    has_history: bool
    settings: Settings


class AgentManager:
    """What the session knows of its agent, across all of its runs."""

    def __init__(
        self,
        config: SessionConfig,
        model: SessionModel,
        children: Supervisor,
        session: Ref[SessionMessage],
    ) -> None:
        self.run: AgentRun | None = None
        self.is_ready = False
        self.is_ending = False
        """The session has ended the run, and its `AgentExited` has not come yet."""
        self.is_changing = False
        """The agent's limits are being changed, so prompts and settings wait."""
        self.launched = config.launch.spec
        """What the most recent run was started with."""
        self.latest: AgentReady | None = None
        """What the agent said of itself when it was last ready."""
        self.has_history = bool(config.launch.resume)
        self.needs_briefing = False
        """A fallback has taken over, and has not been told of the conversation yet."""
        self._set_aside: _SetAside | None = None
        self.background_work = False
        self.config, self._model, self._children, self._session = config, model, children, session
        self._spec = config.launch.spec
        self._at_start: Settings | None = None
        self._outbox: list[AgentCall] = []
        self._unfinished: list[AgentCall] = []
        self._refused: list[AgentCallDone] = []

    @property
    def provider(self) -> str:
        return self.config.info.provider.name

    @property
    def is_restarting(self) -> bool:
        return self.run is not None and not self.is_ready and self.latest is not None

    @property
    def takes_calls(self) -> bool:
        return self.is_ready and len(self._unfinished) < MAX_CALLS

    @property
    def takes_work(self) -> bool:
        """Whether a prompt or a setting may be sent now."""
        return self.takes_calls and not self.is_changing

    @property
    def can_interject(self) -> bool:
        return self.latest is not None and self.latest.capabilities.interject

    @property
    def can_restart(self) -> bool:
        """Whether another run would have the conversation."""
        return not (self.has_history and self.latest) or self.latest.can_load

    @property
    def open_side_questions(self) -> int:
        return sum(isinstance(call, AnswerSideQuestion) for call in self._unfinished)

    @property
    def spec(self) -> LaunchSpec:
        """The launch that would bring the session back as it is now."""
        if self._at_start is None:
            return self._spec
        return with_changes(self._spec, self._at_start, self._model.settings)

    @property
    def spent(self) -> Spend | None:
        """The agent's latest totals, which are the saved ones until it has spent something."""
        usage = self._model.settings.usage
        if usage and (usage.session.output or usage.session.cost_pico_usd):
            return usage.session
        return self.config.launch.spent

    def limit_to(self, spec: LaunchSpec) -> None:
        """Adopt the permissions and mode of `spec`. An agent's `architect` is kept as `plan`."""
        mode = mode_limit(spec.mode) or spec.mode
        self._spec = replace(
            self._spec, permission_mode=spec.permission_mode, profile=spec.profile, mode=mode
        )

    def set_modes(self, modes: tuple[Mode, ...]) -> None:
        """Note the modes that the agent offers under its new limits."""
        assert self.latest
        self.latest = replace(self.latest, catalogs=replace(self.latest.catalogs, modes=modes))

    def redact(self, text: str) -> str:
        """Remove the agent's own keys from what a user typed."""
        return self.latest.redact(text) if self.latest else text

    # Fallbacks. `hand_over` and `take_back` return the event that replaces the agent's settings.

    @property
    def is_on_trial(self) -> bool:
        """Whether this is a fallback that has not answered a prompt yet."""
        return self._set_aside is not None

    def hand_over(self, config: SessionConfig) -> MetaEvent:
        """End the agent. The next run is that of `config`, with a new conversation."""
        old = _SetAside(self.config, self.spec, self.latest, self.has_history, self._model.settings)
        self._set_aside = self._set_aside or old
        self.needs_briefing |= self.has_history
        self.has_history = False
        self._replace_agent(config, config.launch.spec)
        unused = Usage(0, 0, Spend(unpriced=True), Spend(unpriced=True))
        blank = Delta(model="", mode="", config=ConfigSection(), usage=unused)
        return MetaEvent(replace(blank, earlier_spend=old.settings.whole_spend))

    def take_back(self) -> MetaEvent:
        """End a fallback that is on trial. The old agent's conversation goes on, if it had one."""
        old, self._set_aside, limits = self._set_aside, None, self._spec
        assert old
        self.latest, self.has_history, self.needs_briefing = old.latest, old.has_history, False
        self._replace_agent(old.config, old.spec)
        self.limit_to(limits)  # A client may have changed them meanwhile.
        was = old.settings
        back = Delta(model=was.model, mode=was.mode, config=was.config, usage=was.usage)
        earlier = (was.earlier_spend or Spend()) if was.usage else None
        return MetaEvent(replace(back, earlier_spend=earlier))

    def keep_fallback(self) -> None:
        self._set_aside = None

    def with_briefing(self, prompt: AgentPrompt) -> AgentPrompt:
        if not self.needs_briefing:
            return prompt
        self.needs_briefing = False
        return replace(prompt, text=self.config.brief(self._model.main.entries[:], prompt.text))

    def _replace_agent(self, config: SessionConfig, spec: LaunchSpec) -> None:
        self.end_run()
        self.config, self._spec, self._at_start = config, spec, None

    # What goes down. Nothing reaches the agent before `send_outbox`.

    def ensure_running(self) -> None:
        """Prepare a run if there is none. `send_outbox` starts it."""
        if self.run:
            return
        launch = self.config.launch
        if self.latest:
            # Agents do not keep a session that was never prompted, so there is none to load.
            resume = self.latest.provider_session_id if self.has_history else ""
            launch = replace(launch, spec=self.spec, resume=resume, replay=False, spent=self.spent)
        self.run, self.launched = AgentRun(self.config, launch, self._session), launch.spec

    def tell(self, call: AgentCall) -> None:
        """Put `call` in the outbox. If the agent cannot take it, it ends in `pop_refused`."""
        if self.takes_calls:
            self._outbox.append(call)
            self._unfinished.append(call)
        elif self.is_ready:
            self._refuse(call, Refusal("busy", "the agent has too much to answer"))
        else:
            self._refuse(call, Refusal("not_accepting", "the agent is not running"))

    async def send_outbox(self) -> None:
        """The session's loop calls this once the batch is journaled."""
        if self.run is None:
            return
        if not self.run.has_started:
            await self._children.start("agent", self.run.run)
        for call in self._outbox:
            self.run.post(call)
        self._outbox.clear()

    def end_run(self) -> None:
        """End the agent. Its `AgentExited` follows, once its processes are gone."""
        if self.run:
            self.run.end()
            self.is_ready, self.is_ending = False, True

    # What comes up.

    def on_ready(self, ready: AgentReady) -> None:
        self.is_ready, self.latest = True, ready
        self._at_start = self._at_start or self._model.settings

    def return_credit(self, journaled: Sequence[AgentReport]) -> None:
        assert self.run  # Its `AgentExited` comes after its last batch.
        self.run.return_credit(journaled)

    def on_call_done(self, done: AgentCallDone) -> None:
        self._unfinished.remove(done.call)

    def pop_refused(self) -> list[AgentCallDone]:
        """The calls that `tell` has refused since this was last called."""
        refused, self._refused = self._refused, []
        return refused

    def on_exit(self, err: Err) -> EndedRun:
        ended = EndedRun(
            err=err,
            never_ready=not (self.is_ready or self.is_ending),
            ended_for_limits=self.is_ending and self.is_changing,
            unfinished_calls=[
                AgentCallDone(call, Refusal("context", err.message)) for call in self._unfinished
            ],
        )
        self.run, self._unfinished = None, []
        self.is_ready = self.is_ending = self.background_work = False
        return ended

    def _refuse(self, call: AgentCall, refusal: Refusal) -> None:
        self._refused.append(AgentCallDone(call, refusal))


def with_changes(spec: LaunchSpec, before: Settings, now: Settings) -> LaunchSpec:
    """`spec`, with the model and its options where they have changed since `before`."""
    changed = LaunchSpec(model=now.model if now.model and now.model != before.model else "")
    if now.config and now.config != before.config:
        if (effort := now.config.effort) and effort != (before.config and before.config.effort):
            changed = replace(changed, effort=effort.current)
        if (fast := now.config.fast) and fast != (before.config and before.config.fast):
            changed = replace(changed, fast=fast.current in _SWITCHED_ON)
    return inherit("restart", spec, changed)
