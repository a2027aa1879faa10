"""An `Agent` that does only what its test tells it to."""

from dataclasses import dataclass, field, replace

import trio

from actors import Reply
from craze.agents.interface import Agent, AgentFailed, AgentReady, AskOpened, TurnEnded
from protocol.control.asks import Permission, PermissionOption
from protocol.control.events import MetaEvent, Replay, ReplayEvent, TextEvent, UserEvent
from protocol.control.queries import AsideAnswer
from protocol.control.session_info import Capabilities, Catalogs
from protocol.control.settings import ConfigSection, Delta

ALLOW_OR_DENY = (
    PermissionOption("always", "Always", "allow_always"),
    PermissionOption("allow", "Allow", "allow_once"),
    PermissionOption("deny", "Deny", "reject_once"),
)


@dataclass
class Script:
    """How every run behaves, and what the runs were asked to do."""

    capabilities: Capabilities = field(
        default_factory=lambda: Capabilities(ask_cards=True, plan_cards=True)
    )
    catalogs: Catalogs = field(default_factory=Catalogs)
    install: Delta = field(default_factory=lambda: Delta(model="small", mode="agent"))
    session_id: str = "stub-session-1"
    start_gate: trio.Event | None = None
    start_error: str = ""
    heeds_cancel: bool = True
    can_load: bool = True
    on_prompt: object = None
    """An async function of the agent and the prompt's text. By default the turn stays open."""
    on_cancel: object = None
    on_change: object = None
    on_aside: object = None
    runs: list = field(default_factory=list)
    calls: list = field(default_factory=list)

    def make(self, launch):
        self.runs.append(ScriptedAgent(self, launch))
        return self.runs[-1]

    @property
    def prompts(self):
        return [argument for name, argument in self.calls if name == "prompt"]


class ScriptedAgent(Agent):
    def __init__(self, script, launch):
        self.script, self.launch = script, launch
        self.in_turn = False
        self.alive = False
        self._death = Reply()
        self._config = script.install.config

    async def run(self, report):
        self._report, self.alive, script = report, True, self.script
        try:
            if script.start_gate is not None:
                await script.start_gate.wait()
            if script.start_error:
                raise AgentFailed(script.start_error, "agent_exited")
            self.mode = self.launch.spec.mode or script.install.mode
            opening = [MetaEvent(replace(script.install, mode=self.mode))]
            if self.launch.resume:
                history = [UserEvent("earlier"), TextEvent("before"), *opening]
                opening = [ReplayEvent(Replay("start")), *history, ReplayEvent(Replay("end"))]
            ready = AgentReady(script.session_id, script.catalogs, script.capabilities)
            await report([*opening, replace(ready, can_load=script.can_load)])
            raise AgentFailed(await self._death.wait(), "agent_exited", 1)
        finally:
            self.alive = False

    async def report(self, *reports):
        await self._report(reports)

    async def end(self, stop_reason="end_turn", **more):
        self.in_turn = False
        await self.report(TurnEnded("" if more.get("error") else stop_reason, **more))

    async def ask(self, ask=None, agent=""):
        """Open an ask, by default a permission, and return where its answer will be."""
        answer = Reply()
        await self.report(
            AskOpened(ask or Permission(tool="Shell", options=ALLOW_OR_DENY), answer, agent)
        )
        return answer

    def die(self, last_words):
        self._death.send(last_words)

    async def prompt(self, prompt):
        self.script.calls.append(("prompt", prompt.text))
        self.in_turn = True
        if self.script.on_prompt:
            await self.script.on_prompt(self, prompt.text)

    async def cancel(self):
        self.script.calls.append(("cancel", None))
        if self.script.on_cancel:
            await self.script.on_cancel(self)
        elif self.script.heeds_cancel and self.in_turn:
            await self.end("cancelled")

    async def change(self, setting, cause):
        self.script.calls.append(("change", setting.value))
        if self.script.on_change:
            await self.script.on_change(setting)
        if setting.kind == "config":
            options = self._config.options
            changed = [
                replace(o, current=setting.value) if o.id == setting.id else o for o in options
            ]
            self._config = ConfigSection(tuple(changed))
            delta = Delta(config=self._config)
        else:
            delta = Delta(**{setting.kind: setting.value})
            self.mode = delta.mode or self.mode
        await self.report(MetaEvent(delta, cause=cause))
        return setting.value

    async def apply_limits(self, spec):
        self.script.calls.append(("limits", spec.permissions))
        if self.mode != (mode := spec.mode or self.script.install.mode):
            await self.enter(mode)
        return self.script.catalogs.modes

    async def enter(self, mode):
        """Change mode, unasked by any client."""
        self.mode = mode
        await self.report(MetaEvent(Delta(mode=mode)))

    async def interject(self, text):
        self.script.calls.append(("interject", text))
        await self.report(UserEvent(text, interjection=True))

    async def cancel_subagent(self, agent_id):
        self.script.calls.append(("cancel_subagent", agent_id))

    async def aside(self, call, stream):
        if self.script.on_aside:
            return await self.script.on_aside(call, stream)
        return AsideAnswer(f"about {call.question}")


async def echo(agent, text):
    await agent.report(TextEvent(f"echo: {text}"))
    await agent.end()


def taking(seconds):
    """A hook for a script that only takes time."""

    async def hook(_):
        await trio.sleep(seconds)

    return hook
