"""The session's side of its agent, across the runs that a death or an ignored cancel separates."""

from dataclasses import replace
from typing import Any

from actors import Ref, Supervisor
from craze.agents.interface import AgentReady
from craze.session.agent_run import AgentRun
from craze.session.config import SessionConfig
from craze.session.messages import AgentCall, AgentCallDone, SessionMessage
from protocol.control.errors import Refusal
from protocol.control.inheritance import inherit
from protocol.control.launch import LaunchSpec
from protocol.control.rights import mode_limit
from protocol.control.settings import Mode, Spend
from protocol.control.snapshot import Settings
from protocol.transcript.model import SessionModel

_SWITCHED_ON = ("true", "on")


class AgentManager:
    def __init__(
        self,
        plan: SessionConfig,
        model: SessionModel,
        children: Supervisor,
        session: Ref[SessionMessage],
    ) -> None:
        self.run: AgentRun | None = None
        self.is_ready = False
        self.is_ending = False
        self.is_changing = False
        """Its limits are being changed, so prompts and settings wait."""
        self.launched = plan.launch.spec
        """What the most recent run was started with."""
        self.latest: AgentReady | None = None
        """What the most recent run that started said of itself."""
        self.has_history = bool(plan.launch.resume)
        self.background_work = False
        self._plan, self._model, self._children, self._session = plan, model, children, session
        self._spec = plan.launch.spec
        self._at_start: Settings | None = None
        self._errands: dict[AgentCall[Any], None] = {}

    @property
    def is_reviving(self) -> bool:
        return self.run is not None and not self.is_ready and self.latest is not None

    @property
    def takes_work(self) -> bool:
        return self.is_ready and not self.is_changing

    @property
    def can_restart(self) -> bool:
        """Whether another run would have the conversation."""
        return not (self.has_history and self.latest) or self.latest.can_load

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
        return self._plan.launch.spent

    def limit_to(self, spec: LaunchSpec) -> None:
        """Take the permissions and the mode of `spec`. An agent's `architect` is kept as `plan`."""
        mode = mode_limit(spec.mode) or spec.mode
        self._spec = replace(
            self._spec, permission_mode=spec.permission_mode, profile=spec.profile, mode=mode
        )

    def offer(self, modes: tuple[Mode, ...]) -> None:
        """These are the agent's modes under its new limits."""
        assert self.latest
        self.latest = replace(self.latest, catalogs=replace(self.latest.catalogs, modes=modes))

    def redact(self, text: str) -> str:
        return self.latest.redact(text) if self.latest else text

    async def ensure_running(self) -> None:
        if self.run:
            return
        launch = self._plan.launch
        if self.latest:
            # Agents do not keep a session that was never prompted, so there is none to load.
            resume = self.latest.provider_session_id if self.has_history else ""
            launch = replace(launch, spec=self.spec, resume=resume, replay=False, spent=self.spent)
        self.run, self.launched = AgentRun(self._plan, launch, self._session), launch.spec
        await self._children.start("agent", self.run.live)

    def take_ready(self, ready: AgentReady) -> None:
        self.is_ready, self.latest = True, ready
        self._at_start = self._at_start or self._model.settings

    def send(self, errand: AgentCall[Any]) -> None:
        """`errand.done` is called exactly once, at once if the agent cannot be reached."""
        try:
            if not (self.run and self.is_ready):
                raise Refusal("not_accepting", "the agent is not running")
            self.run.send(errand)
        except Refusal as refusal:
            errand.done(refusal)
        else:
            self._errands[errand] = None

    def take_outcome(self, message: AgentCallDone) -> None:
        if message.errand in self._errands:
            del self._errands[message.errand]
            message.errand.done(message.outcome)

    def end_run(self) -> None:
        """The run's `AgentExited` follows, once its processes are gone."""
        if self.run:
            self.run.end()
            self.is_ready, self.is_ending = False, True

    def take_exit(self, why: str) -> None:
        self.run = None
        self.is_ready = self.is_ending = self.background_work = False
        unfinished, self._errands = self._errands, {}
        for errand in unfinished:
            errand.done(Refusal("context", why))


def with_changes(spec: LaunchSpec, before: Settings, now: Settings) -> LaunchSpec:
    """`spec`, with the model and its options where they have changed since `before`."""
    changed = LaunchSpec(model=now.model if now.model and now.model != before.model else "")
    if now.config and now.config != before.config:
        if (effort := now.config.effort) and effort != (before.config and before.config.effort):
            changed = replace(changed, effort=effort.current)
        if (fast := now.config.fast) and fast != (before.config and before.config.fast):
            changed = replace(changed, fast=fast.current in _SWITCHED_ON)
    return inherit("restart", spec, changed)
