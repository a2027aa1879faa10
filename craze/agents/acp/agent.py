"""`AcpAgent`: starts an ACP agent's process, and carries out the session's calls on it."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from actors import open_tasks
from craze.agents.acp.dialects.claude import ClaudeDialect
from craze.agents.acp.dialects.cursor import CursorDialect
from craze.agents.acp.dialects.grok import GrokDialect
from craze.agents.acp.dialects.standard import Dialect
from craze.agents.acp.handshake import (
    close_session,
    explain_slow_start,
    greet,
    log_in,
    open_session,
)
from craze.agents.acp.prompts import send_prompt
from craze.agents.acp.run import AcpRun
from craze.agents.acp.start_settings import apply_start_settings
from craze.agents.acp.turns import QUIRKS, AcpTurn, Quirks
from craze.agents.acp.updates import UpdateReader
from craze.agents.availability import start_warning
from craze.agents.confined_launch import confined_launch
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
    CLAUDE,
    ApprovalModes,
    cannot_keep,
    expected_approvals,
    is_limited,
    known_obstacle,
    launch_environment,
)
from craze.agents.process import AgentProcess, locate, open_agent_process
from craze.agents.provider import Provider
from craze.agents.report_batch import ReportBatch
from craze.agents.trust.gate import NOTE_KIND, TrustTerms, check_greeting, start_terms
from craze.store.config import Config
from craze.system.rpc_peer import Incoming
from protocol.acp import updates
from protocol.acp.prompts import Cancel
from protocol.codec import DecodeError
from protocol.control.errors import Refusal
from protocol.control.events import Err, MetaEvent, Replay, ReplayEvent
from protocol.control.launch import LaunchSpec
from protocol.control.queries import AsideAnswer, AskAside
from protocol.control.settings import Mode, Setting
from protocol.jsonrpc import INVALID_PARAMS, METHOD_NOT_FOUND, Request


def dialect_for(run: AcpRun) -> Dialect:
    """The dialect that the provider's row names, or else the one that the greeting reveals."""
    named, has_login = run.provider.dialect, run.greeting.offers_login
    if named == "cursor" or (named == "standard" and has_login("cursor_login")):
        return CursorDialect(run)
    if named == "grok" or has_login("xai.api_key"):
        return GrokDialect(run)
    if run.greeting.agent_info.name == CLAUDE:
        return ClaudeDialect(run)
    return Dialect(run)


class _NeedsSandbox(Exception):
    """The agent's greeting has shown that it must be started again, in a read-only sandbox."""


class AcpAgent(Agent):
    _run: AcpRun
    _updates: UpdateReader
    _dialect: Dialect

    def __init__(self, provider: Provider, launch: AgentLaunch, config: Config) -> None:
        self._provider, self._launch, self._config = provider, launch, config
        self._running = self._is_confined = False

    async def run(self, report: Reporter) -> None:
        provider, reports = self._provider, ReportBatch(report)
        if obstacle := known_obstacle(provider, self._launch.spec):
            raise AgentFailed(obstacle)
        if approvals := expected_approvals(provider):
            await self._confine(approvals)
        try:
            await self._run_program(reports)
        except _NeedsSandbox:
            await self._run_program(reports)

    async def _confine(self, approvals: ApprovalModes | None) -> bool:
        """Give the launch a read-only sandbox if it needs one, and say whether that is new."""
        if self._is_confined:
            return False
        if launch := await confined_launch(self._provider, self._launch, self._config, approvals):
            self._launch, self._is_confined = launch, True
        return self._is_confined

    async def _run_program(self, reports: ReportBatch) -> None:
        """Run the process until it exits, which always raises."""
        provider, launch = self._provider, self._launch
        binary = locate(provider, launch)
        terms = await start_terms(provider, launch)
        env = {**provider.env, **terms.switch.env, **launch_environment(provider, launch.spec)}
        argv = [binary, *self._arguments(), *terms.switch.arguments]
        async with (
            open_agent_process(argv, env, launch, reports) as program,
            self._closing_session(program),
            open_tasks() as tasks,
        ):
            self._run = run = AcpRun(provider, launch, reports, tasks, self._receive)
            self._updates, self._dialect = UpdateReader(run), Dialect(run)
            tasks.start_soon(run.peer.write_to, program.stdin)
            tasks.start_soon(self._start, program, binary, terms)
            try:
                await run.peer.read_from(program)
                status = await program.exit_status()
                run.tools.end_unfinished("failed")
                self._dialect.abandon()
                await reports.flush()
                raise program.failure("acp", status)
            finally:
                self._running = False
                # Cancel first, or closing the peer would fail `_start` with a second error.
                tasks.cancel_scope.cancel()
                run.peer.close()

    @asynccontextmanager
    async def _closing_session(self, program: AgentProcess) -> AsyncIterator[None]:
        """Send `session/close` if it is craze that ends the block, and not the agent."""
        try:
            yield
        except BaseException as ending:
            run = self._run
            can_close = run.session_id and run.greeting.agent_capabilities.offers("close")
            if can_close and not isinstance(ending, Exception):  # So it is a cancellation.
                await close_session(program, run.session_id)
            raise

    async def prompt(self, prompt: AgentPrompt) -> None:
        run = self._run
        if not self._running:
            raise Refusal("failed", "the agent has exited")
        if run.turns.foreign or run.turns.current:
            reason = "prompt_in_flight" if run.turns.current else "foreign_turn"
            run.reports.add(TurnEnded(error=Err("the agent is busy with another turn", reason)))
            await run.reports.flush()
            return
        run.turns.current = turn = AcpTurn(prompt.text)
        run.meter.begin_turn()
        run.tasks.start_soon(send_prompt, run, self._dialect, turn, prompt)

    async def cancel(self) -> None:
        self._run.turns.cancel()
        await self._run.reports.flush()

    async def change(self, setting: Setting, cause: str) -> str:
        return await self._run.controls.change(setting, cause)

    async def apply_limits(self, spec: LaunchSpec) -> tuple[Mode, ...]:
        run = self._run
        mode = run.modes.hold_to(spec)
        if obstacle := run.modes.obstacle:
            raise Refusal("failed", cannot_keep(self._provider, *obstacle))
        if mode not in ("", run.modes.current):
            await run.controls.change(Setting("mode", mode))
        await run.commands.rescan()
        await run.reports.flush()
        return run.modes.offered

    async def interject(self, text: str) -> None:
        await self._dialect.interject(text)

    async def cancel_subagent(self, agent_id: str) -> None:
        if not self._dialect.capabilities().subagent_cancel:
            await super().cancel_subagent(agent_id)
        self._run.peer.notify(Cancel.METHOD, Cancel(agent_id))

    async def aside(self, call: AskAside, stream: Callable[[str], None]) -> AsideAnswer:
        return await self._dialect.aside(call)

    async def rescan(self) -> None:
        await self._run.commands.rescan()

    def _arguments(self) -> tuple[str, ...]:
        bypass = not is_limited(self._launch.spec)
        if bypass and self._provider.bypass_arguments:
            return self._provider.bypass_arguments
        return self._provider.arguments

    async def _start(self, program: AgentProcess, binary: str, terms: TrustTerms) -> None:
        """Take the agent from its greeting to `AgentReady`, while another task reads its output."""
        run = self._run
        await self._warn_of_keychain()
        async with open_tasks() as while_greeting:
            while_greeting.start_soon(explain_slow_start, run.provider.id, program, run.reports)
            run.greeting = await greet(run)
        await check_greeting(self._provider, self._launch, terms, run.greeting.names)
        self._dialect = dialect = dialect_for(run)
        run.turns.quirks = QUIRKS.get(run.greeting.agent_info.name, Quirks())
        dialect.on_greeted()
        if await self._confine(run.modes.known_approvals):
            raise _NeedsSandbox
        run.modes.is_confined = self._is_confined
        run.modes.repository_allows = terms.has_allow_rules
        await log_in(run, dialect.login())
        await open_session(run, self._updates, dialect, self._config, terms.switch)
        await apply_start_settings(run)
        await run.commands.rescan()
        self._announce(binary, terms.note)
        await run.reports.flush()

    async def _warn_of_keychain(self) -> None:
        """Warn that the agent may not reach the macOS keychain.

        `craze prompt` prints notices only after the start, which may hang, so it gets a diagnostic.
        """
        if not (warning := start_warning(self._provider)):
            return
        if self._launch.interactive:
            self._run.reports.notice("keychain", warning)
        else:
            self._run.reports.add(Diagnostic("keychain", warning))
        await self._run.reports.flush()

    def _announce(self, binary: str, note: str) -> None:
        """Report the settings and the slash commands, and then that the agent is ready."""
        run = self._run
        settings, catalogs = run.controls.install()
        install = replace(
            run.commands.install(),
            mode=settings.mode,
            model=settings.model,
            config=settings.config,
        )
        run.reports.add(MetaEvent(install))
        if run.launch.resume and run.launch.replay:
            run.reports.add(ReplayEvent(Replay("end")))
        if note:
            run.reports.notice(NOTE_KIND, note)
        can = run.greeting.agent_capabilities
        ready = AgentReady(run.session_id, catalogs, self._dialect.capabilities(), binary)
        run.reports.add(replace(ready, can_load=can.load_session or can.resume))
        if not self._updates.chunks.inspects_chunks:
            run.peer.on_chunk = self._updates.receive_chunk
        self._running = True

    def _receive(self, message: Incoming) -> None:
        """Route a request or notification from the agent. Every request gets an answer."""
        try:
            if message.method == updates.METHOD and not isinstance(message, Request):
                self._updates.receive(message.params)
            elif not self._dialect.handle(message) and isinstance(message, Request):
                self._run.peer.refuse(message.id, METHOD_NOT_FOUND, "method not found")
        except DecodeError as error:
            self._run.reports.log("agent_noise", f"ignored {message.method}: {error}")
            if isinstance(message, Request):
                self._run.peer.refuse(message.id, INVALID_PARAMS, str(error))
