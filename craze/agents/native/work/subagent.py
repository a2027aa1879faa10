"""A sub-agent: a conversation of its own, one turn long, whose last message is its result."""

from collections.abc import Callable
from contextlib import closing

from craze.agents.native.context.personas import Persona
from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.loop.turn import run_turn
from craze.agents.native.outbox import Voice
from craze.agents.native.services import NativeContext
from craze.agents.native.settings import ModelSettings
from craze.agents.native.tools.call import Caller
from craze.agents.native.tools.output import keep_head
from craze.agents.native.tools.side_effects import SideEffects
from craze.agents.native.tools.toolbox import Toolbox
from craze.agents.native.transcript.entries import Lineage, MessageEntry
from craze.agents.native.transcript.file import TranscriptFile, new_transcript_path
from craze.agents.native.transcript.history import History, user_says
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


class Child(BackgroundTask):
    def __init__(
        self,
        task: SubagentTask,
        services: NativeContext,
        spent: Callable[[ModelSpec, TokenUsage], None],
    ) -> None:
        place, session_id = services.place, uuid7()
        super().__init__(task.row, Voice(services.outbox), place.redactor)
        file = TranscriptFile(new_transcript_path(place.native_dir, place.workspace, session_id))
        voice = Voice(services.outbox, self.id)
        self.dialogue = Conversation(
            session_id,
            services,
            Caller(place, services.limits, task.settings, voice, SideEffects(), plan_file=None),
            system=task.system,
            toolbox=task.toolbox,
            file=file,
            history=History(file.beside(".plan.md")),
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
        self.dialogue.turn = 1
        self.dialogue.waiting.append(MessageEntry(message=user_says(self.row.prompt), turn=1))
        self.dialogue.voice.say(UserEvent(self.row.prompt))
        with closing(self.dialogue.file):
            stop_reason = await run_turn(self.dialogue)
        if stop_reason in _UNFINISHED:
            raise Failure(_UNFINISHED[stop_reason])

    def summary(self) -> str:
        messages = reversed(self.dialogue.history.messages)
        return next((each.text for each in messages if each.role == "assistant"), "")

    def result(self) -> str:
        said = keep_head(self.summary(), self.dialogue.services.place)
        if self.row.status == "completed":
            return said or "The sub-agent ended without a word."
        ending = f"failed: {self.row.error}" if self.row.error else "was stopped by the user"
        return f"The sub-agent {ending}." + (f" Its last message:\n\n{said}" if said else "")

    def _count_step(self, model: ModelSpec, usage: TokenUsage) -> None:
        self._spent(model, usage)
        history, row = self.dialogue.history, self.row
        calls = [call for message in history.messages[-2:] for call in message.calls]
        self.update(
            turns=1,
            tool_calls=history.call_ids.total(),
            tokens_used=row.tokens_used + usage.input + usage.cache_creation + usage.output,
            tools_used=tuple(dict.fromkeys([*row.tools_used, *(call.name for call in calls)])),
            activity=self.dialogue.toolbox.row_of(calls[-1], 0).title if calls else "",
        )
