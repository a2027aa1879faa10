"""A sub-agent: a conversation of its own, one turn long, whose last message is its result."""

from collections.abc import Callable
from contextlib import closing

from craze.agents.native.context.personas import Persona
from craze.agents.native.event_sink import EventSink
from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.loop.turn import run_turn
from craze.agents.native.native_context import NativeContext
from craze.agents.native.tools.call import ModelSettings, SideEffects, ToolCaller
from craze.agents.native.tools.output import keep_head
from craze.agents.native.tools.toolbox import Toolbox
from craze.agents.native.transcript.entries import Lineage, MessageEntry
from craze.agents.native.transcript.file import TranscriptFile, new_transcript_path
from craze.agents.native.transcript.history import ConversationHistory, user_text
from craze.agents.native.work.worker import BackgroundTask
from craze.errors import Failure
from craze.llm.api.messages import TokenUsage
from craze.llm.models.model import ModelSpec
from craze.system.ids import uuid7
from protocol.control.events import UserEvent
from protocol.control.tools import Subagent
from protocol.frozen import frozen

_UNFINISHED = {
    "max_tokens": "its reply was cut off by the output limit",
    "refusal": "its model refused the task",
    "max_turn_requests": "it ran out of steps",
}


@frozen
class SubagentTask:
    row: Subagent
    persona: Persona
    settings: ModelSettings
    system: str
    toolbox: Toolbox
    parent_session: str


class NativeSubagent(BackgroundTask):
    def __init__(
        self,
        task: SubagentTask,
        context: NativeContext,
        spent: Callable[[ModelSpec, TokenUsage], None],
    ) -> None:
        env, session_id = context.env, uuid7()
        super().__init__(task.row, EventSink(context.reports), env.redactor)
        file = TranscriptFile(new_transcript_path(env.native_dir, env.workspace, session_id))
        events = EventSink(context.reports, self.id)
        self.conversation = Conversation(
            session_id,
            context,
            ToolCaller(
                env,
                context.limits,
                task.settings,
                events,
                SideEffects(),
                None,
                context.nested_instructions(),
            ),
            system=task.system,
            toolbox=task.toolbox,
            file=file,
            history=ConversationHistory(file.beside(".plan.md")),
            spent=self._count_step,
            lineage=Lineage(
                parent_session=task.parent_session,
                parent_tool_call=task.row.tool_call_id,
                subagent_type=task.persona.name,
                persona_path=task.persona.path,
            ),
        )
        self._spent = spent

    async def carry_out(self) -> None:
        self.conversation.turn = 1
        self.conversation.waiting.append(MessageEntry(message=user_text(self.row.prompt), turn=1))
        self.conversation.events.emit(UserEvent(self.row.prompt))
        with closing(self.conversation.file):
            stop_reason = await run_turn(self.conversation)
        if stop_reason in _UNFINISHED:
            raise Failure(_UNFINISHED[stop_reason])

    def summary(self) -> str:
        messages = reversed(self.conversation.history.messages)
        return next((each.text for each in messages if each.role == "assistant"), "")

    def result(self) -> str:
        said = keep_head(self.summary(), self.conversation.context.env)
        if self.row.status == "completed":
            return said or "The sub-agent ended without a word."
        ending = f"failed: {self.row.error}" if self.row.error else "was stopped by the user"
        return f"The sub-agent {ending}." + (f" Its last message:\n\n{said}" if said else "")

    def _count_step(self, model: ModelSpec, usage: TokenUsage) -> None:
        """Add a step's usage to the parent's totals, and update the sub-agent's row."""
        self._spent(model, usage)
        history, row = self.conversation.history, self.row
        calls = [call for message in history.messages[-2:] for call in message.calls]
        self.update(
            turns=1,
            tool_calls=history.call_ids.total(),
            tokens_used=row.tokens_used + usage.input + usage.cache_creation + usage.output,
            tools_used=tuple(dict.fromkeys([*row.tools_used, *(call.name for call in calls)])),
            activity=self.conversation.toolbox.row_of(calls[-1], 0).title if calls else "",
        )
