"""The context and settings that a transcript's entries add up to, live or on a resume."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import assert_never

from craze.agents.native.prompts import has_prompt_text, prompt_text
from craze.agents.native.transcript.entries import (
    CompactionEntry,
    EffortChange,
    Entry,
    Launched,
    MessageEntry,
    ModeChange,
    ModelChange,
    ModelName,
    Reminder,
    ResumeEntry,
    UnknownEntry,
)
from craze.llm.api.messages import (
    Block,
    ChatMessage,
    Image,
    ModelToolCall,
    Reasoning,
    TextPart,
    ToolResult,
)
from protocol.control.tools import Todo
from protocol.frozen import frozen
from protocol.text import size

_BYTES_PER_TOKEN = 4
_IMAGE_TOKENS = 1600


@frozen
class StepStart:
    entry_id: str
    index: int
    """The index of the step's first message in the context."""


class ConversationHistory:
    def __init__(self, plan_file: Path) -> None:
        self.messages: list[ChatMessage] = []
        """The context: what the next request starts with."""
        self.steps: list[StepStart] = []
        self.tokens = 0
        """The context's size: as last measured, plus an estimate of what came after."""
        self.is_measured = False
        """Whether a model has reported the size. Until then `tokens` omits the prompt and tools."""
        self.model, self.last_speaker = ModelName(), ModelName()
        self.effort: str | None = None
        self.mode = ""
        self.last_reminder = ""
        self.todos: tuple[Todo, ...] = ()
        self.turns = 0
        self.undelivered: dict[str, Launched] = {}
        """The background work that was started, and whose result the model has not had."""
        self.call_ids = Counter[str]()
        self._plan_file = plan_file
        self._in_step = False

    def apply(self, entry: Entry) -> None:
        match entry:
            case MessageEntry():
                self._add(entry)
                self._note(entry)
            case Reminder():
                self._add(entry)
                self.last_reminder = entry.variant
            case ModelChange():
                self.model = entry
            case EffortChange():
                self.effort = entry.effort
            case ModeChange():
                self.mode = entry.mode
            case CompactionEntry():
                self._compact(entry)
            case ResumeEntry() | UnknownEntry():
                pass
            case _:
                assert_never(entry)

    def message_of(self, entry: MessageEntry | Reminder) -> ChatMessage:
        if isinstance(entry, MessageEntry):
            return entry.message
        name = f"reminders/{entry.variant}"
        return user_text(
            prompt_text(name, plan_file=self._plan_file) if has_prompt_text(name) else ""
        )

    def _add(self, entry: MessageEntry | Reminder) -> None:
        message = self.message_of(entry)
        if not self._in_step:
            self.steps.append(StepStart(entry.id, len(self.messages)))
        self._in_step = message.role == "user" or bool(message.calls)
        self.messages.append(message)
        self.tokens += estimate_tokens([message])

    def _note(self, entry: MessageEntry) -> None:
        self.turns = max(self.turns, entry.turn)
        self.call_ids.update(call.id for call in entry.message.calls)
        if entry.message.role == "assistant":
            self.last_speaker = entry
        if entry.usage and entry.usage.context:
            self.tokens, self.is_measured = entry.usage.context, True
        if entry.todos is not None:
            self.todos = entry.todos
        self.undelivered |= {work.id: work for work in entry.launched}
        for work_id in entry.subagent_results:
            self.undelivered.pop(work_id, None)

    def _compact(self, entry: CompactionEntry) -> None:
        self.turns = max(self.turns, entry.turn)
        if entry.error:
            return
        cut = next(
            (step.index for step in self.steps if step.entry_id == entry.first_kept_id),
            len(self.messages),
        )
        self.messages = [summary_message(entry.summary, entry.segment), *self.messages[cut:]]
        self.steps = [
            StepStart(s.entry_id, s.index - cut + 1) for s in self.steps if s.index >= cut
        ]
        self.tokens, self.is_measured = entry.tokens_after, True
        if self.last_reminder:  # This matches no mode, so the model is reminded again.
            self.last_reminder = "compacted away"


def user_text(text: str) -> ChatMessage:
    return ChatMessage("user", (TextPart(text),) if text else ())


def summary_message(summary: str, segment: str) -> ChatMessage:
    removed = prompt_text("removed", segment=segment) if segment else ""
    return user_text(prompt_text("compacted", summary=summary, removed=removed))


def estimate_tokens(messages: Iterable[ChatMessage]) -> int:
    """Estimate the messages' tokens, at four bytes each."""
    return sum(_tokens(block) for message in messages for block in message.content)


def _tokens(block: Block) -> int:
    match block:
        case TextPart() | Reasoning():
            return size(block.text) // _BYTES_PER_TOKEN + 1
        case ModelToolCall():
            return size(block.name + block.arguments) // _BYTES_PER_TOKEN + 1
        case ToolResult():
            return size(block.text) // _BYTES_PER_TOKEN + 1 + _IMAGE_TOKENS * len(block.images)
        case Image():
            return _IMAGE_TOKENS
        case _:
            assert_never(block)
