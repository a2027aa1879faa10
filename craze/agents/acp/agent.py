"""One run of an ACP agent: its process, the tasks around it, and the session's calls."""

from collections.abc import Callable
from dataclasses import replace

from actors import open_tasks
from craze.agents.acp.dialects.choice import dialect_for
from craze.agents.acp.dialects.standard import Dialect
from craze.agents.acp.handshake import greet, log_in, open_session
from craze.agents.acp.prompting import send_prompt
from craze.agents.acp.quirks import QUIRKS, Quirks
from craze.agents.acp.rpc import Incoming
from craze.agents.acp.run import AcpRun
from craze.agents.acp.slow_start import explain_slow_start
from craze.agents.acp.start_settings import apply_start_settings
from craze.agents.acp.turns import AcpTurn
from craze.agents.acp.updates import Updates
from craze.agents.availability import start_warning
from craze.agents.confining import confined_launch
from craze.agents.interface import (
    Agent,
    AgentFailed,
    AgentLaunch,
    AgentPrompt,
    AgentReady,
    Diagnostic,
    Reporter,
    TurnEnded,
)
from craze.agents.permission_levels import (
    ApprovalModes,
    cannot_keep,
    expected_approvals,
    is_limited,
    known_obstacle,
    launch_environment,
)
from craze.agents.process import Program, locate, open_program
from craze.agents.provider import Provider
from craze.agents.report_batch import ReportBatch
from craze.agents.trust.gate import NOTE_KIND, Terms, check_greeting, start_terms
from craze.store.config import Config
from protocol.acp import updates
from protocol.codec import DecodeError
from protocol.control.errors import Refusal
from protocol.control.events import Err, MetaEvent, Replay, ReplayEvent
from protocol.control.launch import LaunchSpec
from protocol.control.queries import AsideAnswer, AskAside
from protocol.control.settings import Mode, Setting
from protocol.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, Request


class _NeedsSandbox(Exception):
    """The agent's greeting has shown that it must be started again, confined."""


class AcpAgent(Agent):
    _talk: AcpRun
    _updates: Updates
    _dialect: Dialect

    def __init__(self, provider: Provider, launch: AgentLaunch, config: Config) -> None:
        self._provider, self._launch, self._config = provider, launch, config
        self._running = self._is_confined = False

    async def run(self, report: Reporter) -> None:
        provider, outbox = self._provider, ReportBatch(report)
        if obstacle := known_obstacle(provider, self._launch.spec):
            raise AgentFailed(obstacle)
        if guard := expected_approvals(provider):
            await self._confine(guard)
        try:
            await self._run_program(outbox)
        except _NeedsSandbox:
            await self._run_program(outbox)

    async def _confine(self, guard: ApprovalModes | None) -> bool:
        """Whether the next process is to be in a read-only sandbox, unlike the one before."""
        if self._is_confined:
            return False
        if launch := await confined_launch(self._provider, self._launch, self._config, guard):
            self._launch, self._is_confined = launch, True
        return self._is_confined

    async def _run_program(self, outbox: ReportBatch) -> None:
        provider, launch = self._provider, self._launch
        binary = locate(provider, launch)
        terms = await start_terms(provider, launch)
        env = {**provider.env, **terms.switch.env, **launch_environment(provider, launch.spec)}
        argv = [binary, *self._arguments(), *terms.switch.arguments]
        async with (
            open_program(argv, env, launch, outbox) as program,
            open_tasks() as tasks,
        ):
            self._talk = talk = AcpRun(provider, launch, outbox, tasks, self._receive)
            self._updates, self._dialect = Updates(talk), Dialect(talk)
            tasks.start_soon(talk.peer.write_to, program.stdin)
            tasks.start_soon(self._start, program, binary, terms)
            try:
                await talk.peer.read_from(program)
                status = await program.exit_status()
                talk.tools.end_unfinished("failed")
                self._dialect.abandon()
                await outbox.flush()
                raise program.failure("acp", status)
            finally:
                self._running = False
                tasks.cancel_scope.cancel()  # First, so that the start does not fail a second way.
                talk.peer.close()

    async def prompt(self, prompt: AgentPrompt) -> None:
        talk = self._talk
        if not self._running:
            raise Refusal("failed", "the agent has exited")
        if talk.turns.foreign or talk.turns.current:
            reason = "prompt_in_flight" if talk.turns.current else "foreign_turn"
            talk.outbox.add(TurnEnded(error=Err("the agent is busy with another turn", reason)))
            await talk.outbox.flush()
            return
        talk.turns.current = turn = AcpTurn(prompt.text)
        talk.meter.begin_turn()
        talk.tasks.start_soon(send_prompt, talk, self._dialect, turn, prompt)

    async def cancel(self) -> None:
        self._talk.turns.cancel()
        await self._talk.outbox.flush()

    async def change(self, setting: Setting, cause: str) -> str:
        return await self._talk.controls.change(setting, cause)

    async def apply_limits(self, spec: LaunchSpec) -> tuple[Mode, ...]:
        talk = self._talk
        mode = talk.modes.hold_to(spec)
        if obstacle := talk.modes.obstacle:
            raise Refusal("failed", cannot_keep(self._provider, *obstacle))
        if mode not in ("", talk.modes.current):
            await talk.controls.change(Setting("mode", mode))
        await talk.commands.rescan()
        await talk.outbox.flush()
        return talk.modes.offered

    async def interject(self, text: str) -> None:
        await self._dialect.interject(text)

    async def aside(self, call: AskAside, stream: Callable[[str], None]) -> AsideAnswer:
        return await self._dialect.aside(call)

    async def rescan(self) -> None:
        await self._talk.commands.rescan()

    def _arguments(self) -> tuple[str, ...]:
        bypass = not is_limited(self._launch.spec)
        return (bypass and self._provider.bypass_arguments) or self._provider.arguments

    async def _start(self, program: Program, binary: str, terms: Terms) -> None:
        talk = self._talk
        await self._warn_of_keychain()
        async with open_tasks() as while_greeting:
            while_greeting.start_soon(explain_slow_start, talk.provider.id, program, talk.outbox)
            talk.greeting = await greet(talk)
        names = [talk.greeting.agent_info.name, *(login.id for login in talk.greeting.logins)]
        await check_greeting(self._provider, self._launch, terms, names)
        self._dialect = dialect = dialect_for(talk)
        talk.turns.quirks = QUIRKS.get(talk.greeting.agent_info.name, Quirks())
        dialect.take_over()
        if await self._confine(talk.modes.known_guard):
            raise _NeedsSandbox
        talk.modes.is_confined = self._is_confined
        talk.modes.repository_allows = terms.has_allow_rules
        await log_in(talk, dialect.login())
        await open_session(talk, self._updates, dialect, self._config, terms.switch)
        await apply_start_settings(talk)
        await talk.commands.rescan()
        self._announce(binary, terms.note)
        await talk.outbox.flush()

    async def _warn_of_keychain(self) -> None:
        """`craze prompt` prints notices only after the start, which may be what hangs."""
        if not (warning := start_warning(self._provider)):
            return
        if self._launch.interactive:
            self._talk.outbox.notice("keychain", warning)
        else:
            self._talk.outbox.add(Diagnostic("keychain", warning))
        await self._talk.outbox.flush()

    def _announce(self, binary: str, note: str) -> None:
        talk = self._talk
        settings, catalogs = talk.controls.install()
        install = replace(
            talk.commands.install(),
            mode=settings.mode,
            model=settings.model,
            config=settings.config,
        )
        talk.outbox.add(MetaEvent(install))
        if talk.launch.resume and talk.launch.replay:
            talk.outbox.add(ReplayEvent(Replay("end")))
        if note:
            talk.outbox.notice(NOTE_KIND, note)
        can = talk.greeting.agent_capabilities
        ready = AgentReady(talk.session_id, catalogs, self._dialect.capabilities(), binary)
        talk.outbox.add(replace(ready, can_load=can.load_session or can.resume))
        talk.peer.joins_chunks = not self._updates.speech.inspects_chunks
        self._running = True

    def _receive(self, message: Incoming) -> None:
        try:
            if message.method == updates.METHOD and not isinstance(message, Request):
                self._updates.receive(message.params)
            elif not self._dialect.handle(message) and isinstance(message, Request):
                self._talk.peer.refuse(message.id, METHOD_NOT_FOUND, "method not found")
        except DecodeError as error:
            self._talk.outbox.log("agent_noise", f"ignored {message.method}: {error}")
            if isinstance(message, Request):
                self._talk.peer.refuse(message.id, INVALID_PARAMS, str(error))
