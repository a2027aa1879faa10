"""Replacing the older part of a conversation with a summary, when the context fills up.

A model writes the summary, the latest steps are kept as they are, and the removed messages are
archived as plain text that the model can search.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path

import trio

from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.loop.streaming import ignore_deltas
from craze.agents.native.prompts import prompt_text
from craze.agents.native.tools.todo_write import format_todos
from craze.agents.native.transcript.entries import CompactionEntry, model_fields
from craze.agents.native.transcript.history import (
    ConversationHistory,
    StepStart,
    estimate_tokens,
    summary_message,
    user_text,
)
from craze.errors import Failure
from craze.llm.api.messages import (
    ChatMessage,
    Image,
    ModelError,
    ModelRequest,
    ModelToolCall,
    TextPart,
    TokenUsage,
    ToolResult,
)
from craze.llm.models.model import CompactionSettings as Policy
from craze.llm.models.model import ModelSpec
from craze.system.directories import make_directories
from craze.system.files import replace_file
from craze.system.redaction import Redactor
from protocol.control.events import Compaction, CompactionEvent
from protocol.text import KIB, size, truncate_bytes

RESULT_BYTES = 8 * KIB
SEGMENT_BYTES = 512 * KIB


def flattened(messages: Iterable[ChatMessage], result_bytes: int) -> Iterator[str]:
    """Yield messages as plain text, a section for each block, without reasoning."""
    for message in messages:
        for block in message.content:
            match block:
                case TextPart(text):
                    yield f"## {message.role}\n{text}"
                case Image():
                    yield f"## {message.role}\n[an image]"
                case ModelToolCall(_, name, arguments):
                    yield f"## call: {name}\n{truncate_bytes(arguments, result_bytes)}"
                case ToolResult(_, text):
                    yield f"## result\n{truncate_bytes(text, result_bytes)}"


def archive(messages: Iterable[ChatMessage], folder: Path, keys: Redactor) -> str:
    """Write messages to new segment files, and return the first one's path.

    If the disk refuses, the path is empty. Nothing is lost then, since the transcript has it all.
    """
    segments = [bytearray()]
    for section in flattened(messages, RESULT_BYTES):
        data = f"{truncate_bytes(keys.text(section), SEGMENT_BYTES - 2)}\n\n".encode(
            errors="replace"
        )
        if len(segments[-1]) + len(data) > SEGMENT_BYTES:
            segments.append(bytearray())
        segments[-1] += data
    try:
        make_directories(folder)
        first = len(list(folder.glob("segment_*.md"))) + 1
        for number, segment in enumerate(segments, first):
            replace_file(folder / f"segment_{number:03}.md", bytes(segment), durable=False)
    except OSError:
        return ""
    return str(folder / f"segment_{first:03}.md")


PAUSES = (2, 4)
SHORTEST = 500
_RESULT_CUTS = (2000, 500)


class Summariser:
    """Has a model summarise a conversation. If the service refuses that, it is sent as text."""

    def __init__(self, conversation: Conversation, focus: str) -> None:
        self.model = _summary_model(conversation)
        self.usage = TokenUsage()
        self.was_refused = False
        """The service rejected the history as it is, perhaps for an image in it."""
        self._conversation = conversation
        self._instruction = prompt_text(
            "summarise", focus=f"Dwell on this: {focus}" if focus else ""
        )
        self._cuts = list(_RESULT_CUTS)
        self._request = self._for_summary_model(
            conversation.request(then=[user_text(self._instruction)])
        )

    async def write(self) -> str:
        """Return the summary, or raise the `Failure` of the last attempt."""
        for pause in PAUSES:
            try:
                return await self._attempt()
            except Failure as failure:
                if isinstance(failure, ModelError) and not failure.retryable:
                    raise
            await trio.sleep(pause)
        return await self._attempt()

    async def _attempt(self) -> str:
        try:
            step = await self._conversation.context.stream_for(self.model)(
                self._request, ignore_deltas
            )
        except ModelError as error:
            is_first_refusal = error.kind == "bad_request" and len(self._cuts) == len(_RESULT_CUTS)
            if not (is_first_refusal or (error.kind == "overflow" and self._cuts)):
                raise
            self.was_refused |= is_first_refusal
            self._flatten(self._cuts.pop(0))
            return await self._attempt()
        self.usage = TokenUsage(
            *map(sum, zip(astuple(self.usage), astuple(step.usage), strict=True))
        )
        if size(summary := step.message.text.strip()) < SHORTEST:
            raise Failure("the model's summary was too short")
        return summary

    def _flatten(self, result_chars: int) -> None:
        record = "\n\n".join(flattened(self._conversation.history.messages, result_chars))
        message = user_text(f"<conversation>\n{record}\n</conversation>\n\n{self._instruction}")
        self._request = replace(self._request, messages=[message], tools=())

    def _for_summary_model(self, request: ModelRequest) -> ModelRequest:
        fits = request.effort in self.model.efforts
        return request if fits else replace(request, effort=self.model.default_effort)


def _summary_model(conversation: Conversation) -> ModelSpec:
    """The model that last replied, if it is usable: the context fits its window and its cache."""
    table = conversation.context.models.table
    speaker = conversation.history.last_speaker
    if previous := table.find(*speaker.identity, speaker.model):
        with suppress(Failure):
            table.check(previous)
            return previous
    return conversation.settings.model


def threshold(model: ModelSpec, policy: Policy) -> int | None:
    """The context size, in tokens, at which to compact. None if the model's window is unknown."""
    if not (window := model.context_window):
        return None
    share = window * policy.threshold_percent // 100
    return min(share, window - model.ceiling) if model.ceiling < window else share


async def compact_if_due(conversation: Conversation) -> None:
    model, policy = conversation.settings.model, conversation.context.models.table.compaction
    paused = not policy.auto or conversation.compaction_paused_on == model.origin
    if not paused and conversation.history.steps and _is_over(conversation):
        await compact(conversation, "auto")


async def compact(conversation: Conversation, reason: str, command: str = "") -> str | None:
    """Compact now. Return why that failed, or None. `command` is the user's `/compact [focus]`.

    Automatic compaction pauses for this model if it fails or frees too little, so that it does not
    run again at every step.
    """
    entry = CompactionEntry(
        reason=reason, turn=conversation.turn, tokens_before=conversation.tokens, command=command
    )
    outcome = replace(entry, error="cancelled")
    summariser = Summariser(conversation, focus=command.removeprefix("/compact").strip())
    conversation.events.emit(CompactionEvent(Compaction("started", reason)))
    try:
        outcome = await _summarised(conversation, summariser, entry)
    finally:
        counts = outcome.tokens_before, outcome.tokens_after
        conversation.events.emit(
            CompactionEvent(Compaction("ended", reason, *counts, outcome.error))
        )
    conversation.save(outcome)
    conversation.caller.instructions.forget()
    if not outcome.error or reason == "auto":
        stuck = outcome.error or _is_over(conversation)
        conversation.compaction_paused_on = conversation.settings.model.origin if stuck else ""
    conversation.spent(summariser.model, summariser.usage)
    return outcome.error or None


async def _summarised(
    conversation: Conversation, summariser: Summariser, entry: CompactionEntry
) -> CompactionEntry:
    history, redactor = conversation.history, conversation.context.env.redactor
    try:
        summary = redactor.text(await summariser.write())
    except Failure as failure:
        entry = replace(entry, error=redactor.text(str(failure)))
    else:
        if history.todos:
            summary += f"\n\nThe task list:\n{format_todos(history.todos)}"
        kept = first_kept(history, 0 if summariser.was_refused else _tail_budget(conversation))
        folder = conversation.file.beside(".compaction")
        removed, keys = history.messages[: kept.index], conversation.context.env.known_keys
        segment = await trio.to_thread.run_sync(archive, removed, folder, keys)
        context = [summary_message(summary, segment), *history.messages[kept.index :]]
        after = conversation.fixed_tokens + estimate_tokens(context)
        entry = replace(
            entry, summary=summary, first_kept_id=kept.entry_id, segment=segment, tokens_after=after
        )
    return replace(entry, usage=summariser.usage, **model_fields(summariser.model))


def first_kept(history: ConversationHistory, budget: int) -> StepStart:
    """The first step to keep: as many of the last as fit `budget`, but never the very first."""
    kept = StepStart("", len(history.messages))
    for step in reversed(history.steps[1:]):
        budget -= estimate_tokens(history.messages[step.index : kept.index])
        if budget < 0:
            break
        kept = step
    return kept


def _tail_budget(conversation: Conversation) -> int:
    policy = conversation.context.models.table.compaction
    limit = threshold(conversation.settings.model, policy)
    # If the window is unknown, the present size stands in for it: that has just overflowed.
    return min(policy.tail_tokens, (limit or conversation.tokens) // 4)


def _is_over(conversation: Conversation) -> bool:
    limit = threshold(conversation.settings.model, conversation.context.models.table.compaction)
    return limit is not None and conversation.tokens >= limit
