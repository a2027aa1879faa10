"""`LineAgent`: runs a one-shot program anew for each turn, and resumes it by its own session id."""

import time
from contextlib import suppress
from dataclasses import replace

import trio

from actors import Mailbox, open_tasks
from craze.agents.adapters.adapter import Adapter, TextAdapter
from craze.agents.adapters.claude import ClaudeAdapter
from craze.agents.adapters.codex import CodexAdapter
from craze.agents.adapters.pi import PiAdapter
from craze.agents.adapters.settings import AdapterSettings
from craze.agents.confined_launch import confined_launch
from craze.agents.interface import (
    Agent,
    AgentFailed,
    AgentLaunch,
    AgentPrompt,
    AgentReady,
    Briefing,
    Diagnostic,
    Reporter,
    TurnEnded,
)
from craze.agents.permission_levels import NEVER_ASKS, known_obstacle
from craze.agents.process import AgentProcess, locate, open_agent_process
from craze.agents.provider import Provider
from craze.agents.report_batch import ReportBatch
from craze.agents.slash.catalog import slash_section
from craze.agents.trust.gate import NOTE_KIND, start_terms
from craze.agents.trust.table import ConfigSwitch
from craze.agents.usage import UsageMeter
from craze.agents.usage_limits import with_limit
from craze.store.config import Config
from craze.system.ids import uuid7
from protocol.acp.calls import unwrap_error
from protocol.control.errors import Refusal
from protocol.control.events import MetaEvent, Replay, ReplayEvent
from protocol.control.launch import LaunchSpec
from protocol.control.session_info import Capabilities, Catalogs
from protocol.control.settings import Mode, Setting
from protocol.text import KIB, truncate_bytes

_ADAPTERS: dict[str, type[Adapter]] = {
    "claude-cli": ClaudeAdapter,
    "codex-cli": CodexAdapter,
    "pi-cli": PiAdapter,
    "text": TextAdapter,
}
_UNNAMED = "unnamed-"
"""The prefix of a stand-in session id, used until the program has reported its own."""


class LineAgent(Agent):
    _reports: ReportBatch
    _binary: str

    def __init__(self, provider: Provider, launch: AgentLaunch, config: Config) -> None:
        self._provider, self._launch, self._config = provider, launch, config
        self._adapter = _ADAPTERS[provider.kind]
        self._settings = AdapterSettings(launch.spec, self._adapter.EFFORTS)
        self._session_id = launch.resume or f"{_UNNAMED}{uuid7()}"
        self._prompts = Mailbox[tuple[AgentPrompt, trio.CancelScope]](1)
        self._turn = trio.CancelScope()
        self._meter = UsageMeter(launch.spent)
        self._trust_note, self._briefing = "", Briefing(launch)

    async def run(self, report: Reporter) -> None:
        if obstacle := known_obstacle(self._provider, self._launch.spec):
            raise AgentFailed(obstacle)
        self._reports, self._binary = ReportBatch(report), locate(self._provider, self._launch)
        if self._adapter is TextAdapter:  # The other programs have read-only flags.
            confined = await confined_launch(self._provider, self._launch, self._config, NEVER_ASKS)
            self._launch = confined or self._launch
        self._apply_start_settings()
        await self._trust_switch()
        self._announce()
        await self._reports.flush()
        with self._prompts:
            async for prompt, scope in self._prompts:
                self._reports.add(await self._run_turn(prompt, scope))
                await self._reports.flush()

    async def prompt(self, prompt: AgentPrompt) -> None:
        self._turn = trio.CancelScope()
        await self._prompts.ref.tell((self._briefing.added_to(prompt), self._turn))

    async def cancel(self) -> None:
        self._turn.cancel()

    async def change(self, setting: Setting, cause: str) -> str:
        """Remember a setting, which applies from the next turn on."""
        self._settings = self._settings.with_setting(setting)
        self._reports.add(MetaEvent(self._settings.sections, cause=cause))
        await self._reports.flush()
        return setting.value

    async def apply_limits(self, spec: LaunchSpec) -> tuple[Mode, ...]:
        self._settings = replace(self._settings, spec=spec, mode=spec.mode)
        slash = slash_section(modes=self._settings.modes)
        self._reports.add(MetaEvent(replace(self._settings.sections, slash=slash)))
        await self._reports.flush()
        return self._settings.modes

    def _apply_start_settings(self) -> None:
        spec = self._launch.spec
        fast = {None: "", True: "on", False: "off"}[spec.fast]
        for kind, setting in (
            ("start_setting_refused", Setting("model", spec.model)),
            ("start_setting_refused", Setting("mode", spec.mode)),
            ("effort_unmatched", Setting("config", spec.effort.lower(), "effort")),
            ("fast_unmatched", Setting("config", fast, "fast")),
        ):
            try:
                if setting.value:
                    self._settings = self._settings.with_setting(setting)
            except Refusal as refusal:
                if setting.kind == "model" and not self._launch.resume:
                    raise AgentFailed(f'the agent has no model "{spec.model[:256]}"') from None
                line = f'{setting.id or setting.kind} "{setting.value}" was not set: {refusal}'
                self._reports.add(Diagnostic(kind, line))

    def _announce(self) -> None:
        slash = slash_section(modes=self._settings.modes)
        install = MetaEvent(replace(self._settings.sections, slash=slash))
        if self._launch.resume and self._launch.replay:
            self._reports.add(ReplayEvent(Replay("start")), install, ReplayEvent(Replay("end")))
            memory = (
                "keeps no history"
                if self._adapter is TextAdapter
                else "remembers the earlier turns"
            )
            self._reports.notice("history", f"{self._provider.id} {memory}; they are not shown")
        else:
            self._reports.add(install)
            if self._launch.resume and self._adapter is TextAdapter:
                self._reports.notice("history", f"{self._provider.id} remembers no earlier turn")
        self._reports.add(self._ready())

    def _ready(self) -> AgentReady:
        rich = self._adapter is not TextAdapter
        can = Capabilities(
            modes=bool(self._settings.modes),
            effort=rich,
            todos=rich,
            slash_catalog=True,
            prompt_images=True,
        )
        return AgentReady(self._session_id, Catalogs((), self._settings.modes), can, self._binary)

    async def _run_turn(self, prompt: AgentPrompt, scope: trio.CancelScope) -> TurnEnded:
        """Run the program once. If it fails, only this turn fails."""
        known = "" if self._session_id.startswith(_UNNAMED) else self._session_id
        turn = self._adapter(self._settings.invocation(prompt, known), self._reports, self._meter)
        self._meter.begin_turn()
        ending = TurnEnded("cancelled")
        try:
            with scope:
                await self._run_program(turn)
                ending = TurnEnded("end_turn")
        except AgentFailed as failure:
            ending = with_limit(TurnEnded(error=failure.err), time.time())
        turn.tools.end_unfinished("cancelled" if ending.stop_reason == "cancelled" else "failed")
        if ending.stop_reason == "end_turn" and not turn.has_output:
            self._reports.notice("empty_turn", "the agent ended the turn without any output")
        return ending

    async def _run_program(self, turn: Adapter) -> None:
        provider, switch = self._provider, await self._trust_switch()
        argv = [self._binary, *turn.arguments((*provider.arguments, *switch.arguments))]
        async with (
            open_agent_process(
                argv, {**provider.env, **switch.env}, self._launch, self._reports
            ) as program,
            open_tasks() as tasks,
        ):
            tasks.start_soon(_feed, program, turn.input)
            more = True
            while more:
                more = await turn.read(program)
                self._adopt(turn.session_id)
                await self._reports.flush()
            status = await program.exit_status(seconds=float("inf"))
        if turn.error:
            raise AgentFailed(truncate_bytes(unwrap_error(turn.error), 4 * KIB), "provider")
        if status != 0:
            raise program.failure(provider.id, status)

    async def _trust_switch(self) -> ConfigSwitch:
        """Check the folder's trust again, since each turn's process reads the workspace anew.

        Raises `AgentFailed`.
        """
        terms = await start_terms(self._provider, replace(self._launch, spec=self._settings.spec))
        if terms.note not in ("", self._trust_note):
            self._reports.notice(NOTE_KIND, terms.note)
        self._trust_note = terms.note
        return terms.switch

    def _adopt(self, session_id: str) -> None:
        """Report the program's own session id, unless it could be read as an option."""
        if session_id and session_id != self._session_id and not session_id.startswith("-"):
            self._session_id = session_id
            self._reports.add(self._ready())


async def _feed(program: AgentProcess, text: str) -> None:
    with suppress(trio.BrokenResourceError):
        await program.stdin.send_all(text.encode("utf-8", "replace"))
    await program.stdin.aclose()
