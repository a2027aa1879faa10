"""The tools for sub-agents, `agent` and `agent_output`, and the tools that a sub-agent gets."""

from collections.abc import Callable
from typing import Any

import trio

from craze.agents.native.context.personas import DEFAULT, Persona, persona_named
from craze.agents.native.context.system_context import SystemContext
from craze.agents.native.native_context import NativeContext
from craze.agents.native.prompts import prompt_text
from craze.agents.native.tools.call import ModelSettings, RunningCall
from craze.agents.native.tools.edit_and_write import EditTool, WriteTool
from craze.agents.native.tools.outcome import ToolError, ToolOutcome
from craze.agents.native.tools.read import ReadTool
from craze.agents.native.tools.search import GlobTool, GrepTool
from craze.agents.native.tools.skill import SkillTool
from craze.agents.native.tools.tool import NativeTool
from craze.agents.native.tools.toolbox import Toolbox
from craze.agents.native.tools.webfetch import WebFetchTool
from craze.agents.native.transcript.entries import ModelUsage, model_fields
from craze.agents.native.work.pool import WorkerPool, work_id
from craze.agents.native.work.shell_tools import MOST_WAIT_MS, BashTool
from craze.agents.native.work.subagent import NativeSubagent, SubagentTask
from craze.agents.tool_caps import capped_prompt
from craze.llm.api.messages import TokenUsage
from craze.llm.models.model import ModelSpec
from craze.store.config import Config
from protocol.control.tools import Subagent, Task
from protocol.frozen import frozen
from protocol.text import KIB, truncate_bytes


def basic_tools(pool: WorkerPool, config: Config, *, jobs: bool) -> list[NativeTool[Any]]:
    """The tools that both the main conversation and sub-agents have."""
    files: list[NativeTool[Any]] = [ReadTool(), GlobTool(), GrepTool(), EditTool(), WriteTool()]
    return [*files, BashTool(pool, jobs=jobs), WebFetchTool(config.private_hosts)]


SLOTS = 4
_LISTED = 40


@frozen
class AgentArgs:
    SNAKE_CASE = True
    description: str
    prompt: str
    subagent_type: str = ""
    model: str = ""
    effort: str = ""
    run_in_background: bool = False


class AgentTool(NativeTool[AgentArgs]):
    """Gives a task to a sub-agent, in the foreground or in the background."""

    name, arguments, kind = "agent", AgentArgs, "other"

    def __init__(
        self,
        session_id: str,
        context: NativeContext,
        system_context: SystemContext,
        pool: WorkerPool,
        spent: Callable[[ModelSpec, TokenUsage], None],
    ) -> None:
        self._session_id, self._context, self._system_context = session_id, context, system_context
        self._pool, self._spent = pool, spent
        self._slots = trio.Semaphore(SLOTS)

    def title(self, args: AgentArgs) -> str:
        return args.description or "Sub-agent"

    def description_text(self) -> str:
        personas = list(self._system_context.personas.values())
        rows = [f"- {each.name}: {each.description}" for each in personas[:_LISTED]]
        if rest := ", ".join(each.name for each in personas[_LISTED:]):
            rows.append(f"- Also: {truncate_bytes(rest, 16 * KIB)}")
        return prompt_text(
            "tools/agent",
            types="\n".join(rows),
            models=", ".join(sorted(m.id for m in self._context.models.table.offered())[:_LISTED]),
        )

    async def run(self, args: AgentArgs, call: RunningCall) -> ToolOutcome:
        if not args.prompt.strip():
            raise ToolError("prompt must not be empty.")
        background = args.run_in_background and self._context.has_background
        await self._acquire_slot(background)
        try:
            child = self._child(args, call, background)
        except BaseException:
            self._slots.release()
            raise
        child.update("spawned")
        call.show(task=_task(child.row))
        await self._pool.start(child, self._slots.release)
        if background:
            self._pool.launched(child, child.conversation.file.path, call.caller.effects)
            return ToolOutcome(f"Started sub-agent {child.id}. Its result will be sent to you.")
        try:
            await child.ended.wait()
        finally:
            await child.stop()
            call.note(task=_task(child.row))
        return ToolOutcome(child.result(), failed=child.row.status != "completed", is_cut=True)

    async def _acquire_slot(self, background: bool) -> None:
        """Get a slot. Only a foreground call waits, and only for another foreground sub-agent."""
        if background or len(self._pool.in_background(jobs=False)) == SLOTS:
            try:
                self._slots.acquire_nowait()
            except trio.WouldBlock:
                raise ToolError(f"{SLOTS} sub-agents are running. Wait for one to end.") from None
        else:
            await self._slots.acquire()

    def _child(self, args: AgentArgs, call: RunningCall, background: bool) -> NativeSubagent:
        personas = self._system_context.personas
        if (persona := persona_named(personas, args.subagent_type or DEFAULT)) is None:
            raise ToolError(f"There is no such subagent_type. Use one of: {', '.join(personas)}.")
        settings = self._settings(args, persona, call.caller.settings)
        row = Subagent(
            work_id("agent"),
            tool_call_id=call.row.id,
            description=call.row.title,
            subagent_type=persona.name,
            model=settings.model.alias,
            prompt=args.prompt,
            transcript=True,
            background=background,
        )
        basic = basic_tools(self._pool, self._context.config, jobs=False)
        tools = [tool for tool in basic if tool.name in persona.tools]
        skill = SkillTool(self._system_context.entries, self._session_id)
        tools += [skill] if skill.skills and "read" in persona.tools else []
        system = self._system_context.system_prompt(persona)

        def spent(model: ModelSpec, usage: TokenUsage) -> None:
            call.caller.effects.child_usage.append(ModelUsage(usage=usage, **model_fields(model)))
            self._spent(model, usage)

        task = SubagentTask(row, persona, settings, system, Toolbox(tools), self._session_id)
        return NativeSubagent(task, self._context, spent)

    def _settings(self, args: AgentArgs, persona: Persona, parent: ModelSettings) -> ModelSettings:
        """Choose model and effort from the call, else the persona, `[subagents]` or the parent."""
        table = self._context.models.table
        model = table.for_child(args.model or persona.model or table.subagents.model, parent.model)
        if args.effort and model.efforts and args.effort not in model.efforts:
            raise ToolError(f"{model.alias} takes these efforts: {', '.join(model.efforts)}.")
        wanted = (args.effort, persona.effort, table.subagents.effort, parent.effort)
        effort = next((each for each in wanted if each in model.efforts), model.default_effort)
        return ModelSettings(model, effort, parent.mode)


def _task(row: Subagent) -> Task:
    return Task(
        description=row.description,
        prompt=capped_prompt(row.prompt),
        model=row.model,
        agent_id=row.id,
        subagent_type=row.subagent_type,
        duration_ms=row.duration_ms,
        status=row.status,
        background=row.background,
    )


@frozen
class AgentOutputArgs:
    SNAKE_CASE = True
    id: str
    wait_ms: int = 30_000


class AgentOutputTool(NativeTool[AgentOutputArgs]):
    """Returns the result of a background sub-agent, after waiting a while for it."""

    name, arguments, kind = "agent_output", AgentOutputArgs, "read"

    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool

    def title(self, args: AgentOutputArgs) -> str:
        return f"Result of {args.id}"

    async def run(self, args: AgentOutputArgs, call: RunningCall) -> ToolOutcome:
        child = self._pool.find(args.id, job=False)
        with trio.move_on_after(min(max(args.wait_ms, 0), MOST_WAIT_MS) / 1000):
            await child.ended.wait()
        if not child.ended.is_set():
            return ToolOutcome(f"{args.id} is still running. Its result will be sent to you.")
        result = self._pool.collect(child, call.caller.effects)
        return ToolOutcome(result, failed=child.row.status != "completed", is_cut=True)
