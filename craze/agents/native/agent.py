"""`NativeAgent`: the `Agent` interface over the native agent's actors.

agent            carries reports up, in order
├─ MCP server    one each
├─ worker        one for each shell command and sub-agent
└─ turn actor    owns the turns, and runs each in a child task
"""

import os
from collections.abc import Callable
from pathlib import Path

import trio

from actors import Latest, Ref, open_supervisor, open_tasks
from craze.agents.interface import (
    Agent,
    AgentFailed,
    AgentLaunch,
    AgentPrompt,
    AgentReady,
    Briefing,
    Reporter,
)
from craze.agents.known_keys import known_keys
from craze.agents.native.loop.aside import ask_aside
from craze.agents.native.native_context import NativeContext, StreamFor
from craze.agents.native.setup import NativeSession, open_session
from craze.agents.native.tools.environment import ToolEnvironment
from craze.agents.native.tools.output import sweep_saved_output
from craze.agents.native.turn_actor import (
    BeginTurn,
    InterjectIntoTurn,
    InterruptTurn,
    TurnActorMessage,
    turn_actor,
)
from craze.agents.report_batch import ReportBatch
from craze.errors import Failure
from craze.llm.models.service import Models, open_models
from craze.store.config import Config
from craze.system.redaction import Redactor
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.control.queries import AsideAnswer, AsideUsage, AskAside, Refreshed, RefreshStatus
from protocol.control.session_info import Capabilities
from protocol.control.settings import Mode, Setting

CAPABILITIES = Capabilities(
    interject=True,
    subagent_cancel=True,
    subagent_background=True,
    modes=True,
    effort=True,
    subagent_rows=True,
    subagent_transcript=True,
    todos=True,
    ask_cards=True,
    plan_cards=True,
    slash_catalog=True,
    aside=True,
    models_refresh=True,
    effort_facts=True,
    prompt_images=True,
)


class NativeAgent(Agent):
    _reports: ReportBatch
    _session: NativeSession
    _actor: Ref[TurnActorMessage]

    def __init__(
        self, launch: AgentLaunch, config: Config, stream_for: StreamFor | None = None
    ) -> None:
        """Tests pass `stream_for` to stand in for the model APIs."""
        self._launch, self._config, self._stream_for = launch, config, stream_for
        self._limits, self._briefing = Latest(launch.spec), Briefing(launch)
        self._redactor = Redactor(frozenset)

    async def run(self, report: Reporter) -> None:
        self._reports = ReportBatch(report)
        try:
            async with open_tasks() as tasks, open_models() as models:
                tasks.start_soon(self._reports.flush_as_added)
                async with open_session(self._make_context(models)) as self._session:
                    await self._serve(models)
        except Failure as failure:
            raise AgentFailed(self._redactor.text(str(failure))) from None

    async def prompt(self, prompt: AgentPrompt) -> None:
        await self._actor.tell(BeginTurn(self._briefing.added_to(prompt)))

    async def cancel(self) -> None:
        await self._actor.tell(InterruptTurn())

    async def interject(self, text: str) -> None:
        await self._actor.ask(InterjectIntoTurn, text)
        await self._reports.flush()

    async def change(self, setting: Setting, cause: str) -> str:
        try:
            value = await self._session.controls.change(setting, cause)
        except Failure as failure:
            raise Refusal("failed", self._redactor.text(str(failure))) from None
        await self._reports.flush()
        return value

    async def apply_limits(self, spec: LaunchSpec) -> tuple[Mode, ...]:
        """Adopt new limits. `read-only` also stops running commands, which could still write."""
        session = self._session
        before = self._limits.value
        if (spec.profile, spec.permission_mode) != (before.profile, before.permission_mode):
            session.conversation.context.env.always_allowed.clear()
        self._limits.publish(spec)
        if spec.profile == "read-only":
            for work in [work for work in session.pool.running.values() if work.is_job]:
                await work.stop()
        if (mode := spec.mode or "agent") != session.conversation.settings.mode:
            await self.change(Setting("mode", mode), "")
        return session.controls.catalogs.modes

    async def cancel_subagent(self, agent_id: str) -> None:
        work = self._session.pool.running.get(agent_id)
        if work is None or not work.listed:
            raise Refusal("unknown_subagent", f"no sub-agent {agent_id[:64]} is running")
        await work.stop()

    async def aside(self, call: AskAside, stream: Callable[[str], None]) -> AsideAnswer:
        model = self._session.conversation.settings.model
        try:
            step = await ask_aside(self._session.conversation, model, call, stream)
        except Failure as failure:
            raise Refusal("failed", self._redactor.text(str(failure))) from None
        self._session.spend(model, step.usage, to_turn=False)
        if not (text := self._redactor.text(step.message.text)).strip():
            raise Refusal("failed", "the model gave no answer")
        usage = AsideUsage(step.usage.input, step.usage.output, step.usage.cache_read)
        return AsideAnswer(text, model.name, usage)

    async def refresh_models(self, native_dir: str | None) -> Refreshed:
        controls, ours = self._session.controls, self._session.conversation.context.env.native_dir
        try:
            status: RefreshStatus = "applied" if controls.reload() else "current"
        except Failure:
            status = "failed"
        await self._reports.flush()
        same = None if native_dir is None else _is_same(native_dir, ours)
        return Refreshed(status, controls.catalogs.revision, same)

    async def rescan(self) -> None:
        await self._session.user_messages.rescan()

    def _make_context(self, models: Models) -> NativeContext:
        launch, self._redactor = self._launch, Redactor(models.secrets)
        keys = known_keys(self._config, launch.environ or os.environ)
        env = ToolEnvironment(
            launch.workspace,
            models.directory,
            self._redactor,
            Redactor(lambda: keys, fragments=True),
            lambda: models.table.key_variables,
            launch.groups,
            launch.sandbox,
            launch.craze_session_id,
            launch.variables,
        )
        stream_for = self._stream_for or models.stream
        return NativeContext(
            launch, self._config, models, stream_for, env, self._reports, self._limits
        )

    async def _serve(self, models: Models) -> None:
        """Report that the agent is ready, do the chores that can wait until then, and run on."""
        session = self._session
        async with open_supervisor() as supervisor:
            self._actor = (await supervisor.start("turns", turn_actor, session)).value
            self._reports.add(
                AgentReady(
                    session.conversation.id,
                    session.controls.catalogs,
                    CAPABILITIES,
                    redact=self._redactor.text,
                )
            )
            await trio.to_thread.run_sync(
                sweep_saved_output, models.directory, abandon_on_cancel=True
            )
            await models.refresh_lists()
            session.controls.announce_catalog()
            await trio.sleep_forever()


def _is_same(given: str, directory: Path) -> bool:
    return "\0" not in given and os.path.realpath(given) == os.path.realpath(directory)
