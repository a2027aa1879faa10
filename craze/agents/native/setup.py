"""Opening a native session, new or from its transcript, and counting what it spends."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import replace
from typing import Any

import trio

from actors import open_supervisor
from craze.agents.interface import AgentFailed, Diagnostic
from craze.agents.native.context.system_context import read_system_context
from craze.agents.native.controls import NativeControls, start_settings
from craze.agents.native.event_sink import EventSink
from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.mcp.project import project_servers
from craze.agents.native.mcp.tools import start_servers
from craze.agents.native.native_context import NativeContext
from craze.agents.native.prompts import prompt_text
from craze.agents.native.tools.ask_user import AskUserQuestionTool, ExitPlanModeTool
from craze.agents.native.tools.call import SideEffects, ToolCaller
from craze.agents.native.tools.skill import SkillTool
from craze.agents.native.tools.todo_write import TodoWriteTool
from craze.agents.native.tools.tool import NativeTool
from craze.agents.native.tools.toolbox import Toolbox
from craze.agents.native.transcript.entries import CompactionEntry, Entry, Launched, MessageEntry
from craze.agents.native.transcript.file import TranscriptFile, new_transcript_path, transcript_path
from craze.agents.native.transcript.history import ConversationHistory, user_text
from craze.agents.native.transcript.replay import replayed
from craze.agents.native.user_message import UserMessages
from craze.agents.native.work.pool import WorkerPool, open_worker_pool
from craze.agents.native.work.shell_tools import BashOutputTool, BashStopTool
from craze.agents.native.work.subagent_tools import AgentOutputTool, AgentTool, basic_tools
from craze.llm.api.messages import TokenUsage
from craze.llm.models.model import ModelSpec
from craze.store.paths import display_path
from craze.system.ids import uuid7
from protocol.control import settings as sections
from protocol.control.events import MetaEvent, Replay, ReplayEvent
from protocol.control.settings import Spend
from protocol.frozen import frozen


class SpendTotals:
    """What a session has spent: in its present turn, and in all."""

    def __init__(self) -> None:
        self.turn = self.session = Spend()

    def begin_turn(self) -> None:
        self.turn = Spend()

    def add(self, model: ModelSpec | None, usage: TokenUsage, *, to_turn: bool = True) -> None:
        cost = model.cost(usage) if model else None
        self.session = _plus(self.session, usage, cost)
        if to_turn:
            self.turn = _plus(self.turn, usage, cost)

    def restore(
        self, entries: Iterable[Entry], find: Callable[[str, str, str], ModelSpec | None]
    ) -> None:
        """Add up a transcript's usage again, at today's prices."""
        turn = 0
        for entry in entries:
            if not isinstance(entry, MessageEntry | CompactionEntry):
                continue
            if entry.turn > turn:
                turn = entry.turn
                self.begin_turn()
            for row in (entry, *(entry.subagent_usage if isinstance(entry, MessageEntry) else ())):
                if row.usage:
                    self.add(find(*row.identity, row.model), row.usage)


def _plus(spend: Spend, usage: TokenUsage, cost: int | None) -> Spend:
    return Spend(
        input=spend.input + usage.input,
        output=spend.output + usage.output,
        reasoning=spend.reasoning + usage.reasoning,
        cache_read=spend.cache_read + usage.cache_read,
        cache_creation=spend.cache_creation + usage.cache_creation,
        cost_pico_usd=spend.cost_pico_usd + (cost or 0),
        unpriced=spend.unpriced or (cost is None and usage.context > 0),
    )


_PROBLEMS_SHOWN = 3  # The rest go only to the log.


@frozen
class NativeSession:
    """The parts of an open session."""

    conversation: Conversation
    pool: WorkerPool
    totals: SpendTotals
    controls: NativeControls
    user_messages: UserMessages

    def usage(self) -> sections.Usage:
        window = self.conversation.settings.model.context_window
        return sections.Usage(
            self.conversation.tokens, window, self.totals.turn, self.totals.session
        )

    def spend(self, model: ModelSpec, usage: TokenUsage, *, to_turn: bool = True) -> None:
        self.totals.add(model, usage, to_turn=to_turn)
        self.conversation.events.emit(MetaEvent(sections.Delta(usage=self.usage())))


@asynccontextmanager
async def open_session(context: NativeContext) -> AsyncIterator[NativeSession]:
    """Open the session, and report its history and settings.

    At the end of the block the workers stop first, then the MCP servers, and the transcript closes.
    """
    launch, env, events = context.launch, context.env, EventSink(context.reports)
    session_id = launch.resume or uuid7()
    locate = transcript_path if launch.resume else new_transcript_path
    file = TranscriptFile(locate(env.native_dir, env.workspace, session_id))
    async with AsyncExitStack() as stack:
        entries = await trio.to_thread.run_sync(stack.enter_context(closing(file)).load)
        history = ConversationHistory(plan_file := file.beside(".plan.md"))
        for entry in entries:
            history.apply(entry)
        settings, effort_warning = await start_settings(context, history)
        if launch.needs_price and settings.model.price is None and not launch.resume:
            raise AgentFailed(f"{settings.model.name} has no price, so no budget can cap its cost")
        system_context = await read_system_context(env, context.config.compat_claude)
        servers = await stack.enter_async_context(open_supervisor())
        of_project = await project_servers(launch, env, events)
        mcp_tools = await start_servers({**of_project, **context.config.mcp}, env, servers, events)
        pool = await stack.enter_async_context(open_worker_pool())

        def spend(model: ModelSpec, usage: TokenUsage) -> None:
            session.spend(model, usage)

        delegate = AgentTool(session_id, context, system_context, pool, spend)
        tools = _own_tools(pool, delegate, context)
        if (skill := SkillTool(system_context.entries, session_id)).skills:
            tools.append(skill)
        conversation = Conversation(
            session_id,
            context,
            ToolCaller(
                env,
                context.limits,
                settings,
                events,
                SideEffects(history.todos),
                plan_file,
                context.nested_instructions(),
            ),
            system=system_context.system_prompt(),
            toolbox=Toolbox([*tools, *mcp_tools]),
            file=file,
            history=history,
            spent=spend,
        )
        user_messages = UserMessages(conversation, system_context.entries)
        session = NativeSession(
            conversation, pool, SpendTotals(), NativeControls(conversation, pool), user_messages
        )
        session.totals.restore(entries, context.models.table.find)
        conversation.waiting += map(_lost_work_message, history.undelivered.values())
        await _report_start(session, entries)
        del entries  # What a compaction removed need not stay in memory.
        _warn(
            conversation, [*context.models.table.warnings, effort_warning], system_context.problems
        )
        yield session


def _own_tools(
    pool: WorkerPool, delegate: AgentTool, context: NativeContext
) -> list[NativeTool[Any]]:
    tools = [*basic_tools(pool, context.config, jobs=context.has_background), delegate]
    if context.has_background:
        tools += [BashOutputTool(pool), BashStopTool(pool), AgentOutputTool(pool)]
    return [*tools, TodoWriteTool(), AskUserQuestionTool(), ExitPlanModeTool()]


def _lost_work_message(work: Launched) -> MessageEntry:
    """Tell the model of background work whose result was lost when the last host ended."""
    text = prompt_text(
        "background_lost", id=work.id, description=work.description, output=work.output
    )
    return MessageEntry(message=user_text(text), subagent_results=(work.id,))


async def _report_start(session: NativeSession, entries: list[Entry]) -> None:
    """Report the settings, and on a resume replay the conversation before them."""
    conversation, now = session.conversation, session.controls.sections()
    launch, events = conversation.context.launch, conversation.events
    install = replace(
        session.user_messages.sections(), mode=now.mode, model=now.model, config=now.config
    )
    if launch.resume:
        install = replace(install, usage=session.usage())
    if not (launch.resume and launch.replay):
        events.emit(MetaEvent(install))
        return
    events.emit(ReplayEvent(Replay("start")))
    for event in replayed(entries, conversation.toolbox.row_of):
        events.emit(event)
        await events.reports.wait_for_room()
    events.emit(MetaEvent(install))
    events.emit(ReplayEvent(Replay("end")))


def _warn(conversation: Conversation, warnings: list[str], problems: list[str]) -> None:
    redact = conversation.context.env.redactor.text
    if torn := conversation.file.torn:
        warnings.append(
            f"the transcript's unfinished last line was set aside in {display_path(torn)}"
        )
    if conversation.context.launch.spec.plugin_dirs:
        warnings.append("--plugin-dir is ignored: native uses the plugins enabled in Claude Code")
    more = len(problems) - _PROBLEMS_SHOWN
    rest = f"{more} more notes about your files are in the session's log" if more > 0 else ""
    for warning in filter(None, [*warnings, *problems[:_PROBLEMS_SHOWN], rest]):
        conversation.events.notice(redact(warning))
    for problem in problems[_PROBLEMS_SHOWN:]:
        conversation.events.reports.add(Diagnostic("instructions", redact(problem)))
