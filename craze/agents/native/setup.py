"""Putting a native session together, new or from its transcript, and taking it apart in order."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import replace
from typing import Any

import trio

from actors import open_supervisor
from craze.agents.interface import Diagnostic
from craze.agents.native.context.system_context import read_briefing
from craze.agents.native.controls import NativeControls, start_settings
from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.mcp.tools import start_servers
from craze.agents.native.outbox import Voice
from craze.agents.native.prompts import wording
from craze.agents.native.services import NativeContext
from craze.agents.native.spend_totals import SpendTotals
from craze.agents.native.tools.agent import Agent
from craze.agents.native.tools.agent_output import AgentOutput
from craze.agents.native.tools.ask_user_question import AskUserQuestion
from craze.agents.native.tools.bash_output import BashOutput
from craze.agents.native.tools.bash_stop import BashStop
from craze.agents.native.tools.builtin import basic_tools
from craze.agents.native.tools.call import Caller
from craze.agents.native.tools.exit_plan_mode import ExitPlanMode
from craze.agents.native.tools.side_effects import SideEffects
from craze.agents.native.tools.todo_write import TodoWrite
from craze.agents.native.tools.tool import Tool
from craze.agents.native.tools.toolbox import Toolbox
from craze.agents.native.transcript.entries import Entry, Launched, MessageEntry
from craze.agents.native.transcript.file import TranscriptFile, new_transcript_path, transcript_path
from craze.agents.native.transcript.history import History, user_says
from craze.agents.native.transcript.replay import replayed
from craze.agents.native.user_message import Intake
from craze.agents.native.work.pool import WorkerPool, open_crew
from craze.llm.api.messages import TokenUsage
from craze.llm.models.model import ModelSpec
from craze.store.paths import display_path
from craze.system.ids import uuid7
from protocol.control import settings as sections
from protocol.control.events import MetaEvent, Replay, ReplayEvent
from protocol.frozen import frozen

_PROBLEMS_SHOWN = 3  # The log has them all.


@frozen
class OpenSession:
    dialogue: Conversation
    crew: WorkerPool
    ledger: SpendTotals
    controls: NativeControls
    intake: Intake

    def usage(self) -> sections.Usage:
        window = self.dialogue.settings.model.context_window
        return sections.Usage(self.dialogue.tokens, window, self.ledger.turn, self.ledger.session)

    def spend(self, model: ModelSpec, usage: TokenUsage, *, to_turn: bool = True) -> None:
        self.ledger.add(model, usage, to_turn=to_turn)
        self.dialogue.voice.say(MetaEvent(sections.Delta(usage=self.usage())))


@asynccontextmanager
async def open_session(services: NativeContext) -> AsyncIterator[OpenSession]:
    """Report the history and the settings. Workers stop before the transcript closes."""
    launch, place, voice = services.launch, services.place, Voice(services.outbox)
    session_id = launch.resume or uuid7()
    locate = transcript_path if launch.resume else new_transcript_path
    file = TranscriptFile(locate(place.native_dir, place.workspace, session_id))
    async with AsyncExitStack() as stack:
        entries = await trio.to_thread.run_sync(stack.enter_context(closing(file)).load)
        history = History(plan_file := file.beside(".plan.md"))
        for entry in entries:
            history.apply(entry)
        settings, effort_warning = await start_settings(services, history)
        briefing = await read_briefing(place, services.config.compat_claude)
        servers = await stack.enter_async_context(open_supervisor())
        mcp_tools = await start_servers(services.config.mcp, place, servers, voice)
        crew = await stack.enter_async_context(open_crew())

        def spend(model: ModelSpec, usage: TokenUsage) -> None:
            session.spend(model, usage)

        delegate = Agent(session_id, services, briefing, crew, spend)
        dialogue = Conversation(
            session_id,
            services,
            Caller(place, services.limits, settings, voice, SideEffects(history.todos), plan_file),
            system=briefing.system_prompt(),
            toolbox=Toolbox([*_own_tools(crew, delegate, services.has_background), *mcp_tools]),
            file=file,
            history=history,
            spent=spend,
        )
        intake = Intake(dialogue, briefing.entries)
        session = OpenSession(dialogue, crew, SpendTotals(), NativeControls(dialogue, crew), intake)
        session.ledger.restore(entries, services.models.table.find)
        dialogue.waiting += map(_lost, history.undelivered.values())
        await _introduce(session, entries)
        del entries  # What a compaction removed need not stay in memory.
        _warn(dialogue, [*services.models.table.warnings, effort_warning], briefing.problems)
        yield session


def _own_tools(crew: WorkerPool, delegate: Agent, background: bool) -> list[Tool[Any]]:
    tools = [*basic_tools(crew, jobs=background), delegate]
    if background:
        tools += [BashOutput(crew), BashStop(crew), AgentOutput(crew)]
    return [*tools, TodoWrite(), AskUserQuestion(), ExitPlanMode()]


def _lost(work: Launched) -> MessageEntry:
    text = wording("background_lost", id=work.id, description=work.description, output=work.output)
    return MessageEntry(message=user_says(text), subagent_results=(work.id,))


async def _introduce(session: OpenSession, entries: list[Entry]) -> None:
    dialogue, now = session.dialogue, session.controls.sections()
    launch, voice = dialogue.services.launch, dialogue.voice
    install = replace(session.intake.sections(), mode=now.mode, model=now.model, config=now.config)
    if launch.resume:
        install = replace(install, usage=session.usage())
    if not (launch.resume and launch.replay):
        voice.say(MetaEvent(install))
        return
    voice.say(ReplayEvent(Replay("start")))
    for event in replayed(entries, dialogue.toolbox.row_of):
        voice.say(event)
        await voice.outbox.room()
    voice.say(MetaEvent(install))
    voice.say(ReplayEvent(Replay("end")))


def _warn(dialogue: Conversation, warnings: list[str], problems: list[str]) -> None:
    redact = dialogue.services.place.redactor.text
    if torn := dialogue.file.torn:
        warnings.append(
            f"the transcript's unfinished last line was set aside in {display_path(torn)}"
        )
    if dialogue.services.launch.spec.plugin_dirs:
        warnings.append("--plugin-dir is ignored: native uses the plugins enabled in Claude Code")
    for warning in filter(None, [*warnings, *problems[:_PROBLEMS_SHOWN]]):
        dialogue.voice.notice(redact(warning))
    for problem in problems:
        dialogue.voice.outbox.post(Diagnostic("instructions", redact(problem)))
