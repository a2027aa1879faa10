"""`agent`: a task for a sub-agent, in the foreground or in the background."""

from collections.abc import Callable

import trio

from craze.agents.native.context.personas import DEFAULT, Persona
from craze.agents.native.context.system_context import SystemContext
from craze.agents.native.prompts import wording
from craze.agents.native.services import NativeContext
from craze.agents.native.settings import ModelSettings
from craze.agents.native.tools.builtin import basic_tools
from craze.agents.native.tools.call import Call
from craze.agents.native.tools.tool import Outcome, Tool, ToolError
from craze.agents.native.tools.toolbox import Toolbox
from craze.agents.native.transcript.entries import ModelUsage, named
from craze.agents.native.work.pool import WorkerPool, work_id
from craze.agents.native.work.subagent import Child, SubagentTask
from craze.agents.tool_caps import capped_prompt
from craze.llm.api.messages import TokenUsage
from craze.llm.models.model import ModelSpec
from protocol.control.tools import Subagent, Task
from protocol.frozen import frozen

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


class Agent(Tool[AgentArgs]):
    name, arguments, kind = "agent", AgentArgs, "other"

    def __init__(
        self,
        session_id: str,
        services: NativeContext,
        briefing: SystemContext,
        crew: WorkerPool,
        spent: Callable[[ModelSpec, TokenUsage], None],
    ) -> None:
        self._session_id, self._services, self._briefing = session_id, services, briefing
        self._crew, self._spent = crew, spent
        self._slots = trio.Semaphore(SLOTS)

    def title(self, args: AgentArgs) -> str:
        return args.description or "Sub-agent"

    def described(self) -> str:
        personas = list(self._briefing.personas.values())[:_LISTED]
        return wording(
            "tools/agent",
            types="\n".join(f"- {each.name}: {each.description}" for each in personas),
            models=", ".join(sorted(m.id for m in self._services.models.table.offered())[:_LISTED]),
        )

    async def run(self, args: AgentArgs, call: Call) -> Outcome:
        if not args.prompt.strip():
            raise ToolError("prompt must not be empty.")
        background = args.run_in_background and self._services.has_background
        await self._take_slot(background)
        try:
            child = self._child(args, call, background)
        except BaseException:
            self._slots.release()
            raise
        child.update("spawned")
        call.show(task=_task(child.row))
        await self._crew.start(child, self._slots.release)
        if background:
            self._crew.launched(child, child.dialogue.file.path, call.caller.notes)
            return Outcome(f"Started sub-agent {child.id}. Its result will be sent to you.")
        try:
            await child.ended.wait()
        finally:
            await child.stop()
            call.note(task=_task(child.row))
        return Outcome(child.result(), failed=child.row.status != "completed", is_cut=True)

    async def _take_slot(self, background: bool) -> None:
        if background or len(self._crew.in_background(jobs=False)) == SLOTS:
            try:
                return self._slots.acquire_nowait()
            except trio.WouldBlock:
                raise ToolError(f"{SLOTS} sub-agents are running. Wait for one to end.") from None
        return await self._slots.acquire()

    def _child(self, args: AgentArgs, call: Call, background: bool) -> Child:
        personas = self._briefing.personas
        if (persona := personas.get((args.subagent_type or DEFAULT).lower())) is None:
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
        tools = [tool for tool in basic_tools(self._crew, jobs=False) if tool.name in persona.tools]
        system = self._briefing.system_prompt(persona)

        def spent(model: ModelSpec, usage: TokenUsage) -> None:
            call.caller.notes.child_usage.append(ModelUsage(usage=usage, **named(model)))
            self._spent(model, usage)

        task = SubagentTask(row, persona, settings, system, Toolbox(tools), self._session_id)
        return Child(task, self._services, spent)

    def _settings(self, args: AgentArgs, persona: Persona, parent: ModelSettings) -> ModelSettings:
        """From the call, else the persona, else `[subagents]`, else the parent."""
        table = self._services.models.table
        model = table.for_child(args.model or persona.model or table.subagents.model, parent.model)
        if args.effort and model.efforts and args.effort not in model.efforts:
            raise ToolError(f"{model.alias} takes these efforts: {', '.join(model.efforts)}.")
        wishes = (args.effort, persona.effort, table.subagents.effort, parent.effort)
        effort = next((wish for wish in wishes if wish in model.efforts), model.default_effort)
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
