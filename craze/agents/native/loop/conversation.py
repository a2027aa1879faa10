"""One conversation with a model, the main one or a sub-agent's: its context and its transcript.

A message passes through three places. It is `waiting` until the model begins to reply to it. Then
it is written to the transcript as part of the open step, so that a killed host does not lose it.
When the step ends it joins `history`, the context, which so never holds a call without its result.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace

import craze
from craze.agents.native.native_context import NativeContext
from craze.agents.native.tools.call import ToolCaller
from craze.agents.native.tools.toolbox import Toolbox
from craze.agents.native.transcript.entries import (
    VERSION,
    Build,
    EffortChange,
    Entry,
    Lineage,
    MessageEntry,
    ModeChange,
    ModelChange,
    Reminder,
    ResumeEntry,
    TranscriptHeader,
    model_fields,
    redacted_message,
)
from craze.agents.native.transcript.file import TranscriptFile
from craze.agents.native.transcript.history import ConversationHistory, estimate_tokens, user_text
from craze.llm.api.messages import ChatMessage, ModelRequest, ModelStep, TokenUsage
from craze.llm.models.model import ModelSpec
from protocol.codec import encode

_NO_PARENT = Lineage()


class Conversation:
    """Its system prompt and tools never change, so that the model service's cache stays valid."""

    def __init__(
        self,
        session_id: str,
        context: NativeContext,
        caller: ToolCaller,
        *,
        system: str,
        toolbox: Toolbox,
        file: TranscriptFile,
        history: ConversationHistory,
        spent: Callable[[ModelSpec, TokenUsage], None],
        lineage: Lineage = _NO_PARENT,
    ) -> None:
        self.id, self.context, self.caller = session_id, context, caller
        self.settings, self.events = caller.settings, caller.events
        self.system, self.toolbox = context.env.redactor.text(system), toolbox
        self.file, self.history, self.spent = file, history, spent
        self.waiting: list[MessageEntry | Reminder] = []
        """The messages to send with the next request. They are saved once the reply begins."""
        self._open_step: list[Entry] = []
        """The entries of the present step that are saved, but not yet in the context."""
        self.turn = history.turns
        self.compaction_paused_on = ""
        self.may_park = True
        """Whether it waits out a usage limit itself. For a prompt's turn, the session does that."""
        self.served_windows: dict[str, int] = {}
        """By a model's origin, the window that its server named."""
        tools = encode(toolbox.specs)
        self.fixed_tokens = estimate_tokens([user_text(self.system + tools.decode())])
        build = Build(
            craze_version=craze.__version__,
            system_prompt_sha256=hashlib.sha256(self.system.encode(errors="replace")).hexdigest(),
            tool_profile=self.settings.model.tool_profile,
            tools_sha256=hashlib.sha256(tools).hexdigest(),
        )
        cwd = str(context.env.workspace)
        self._header = TranscriptHeader(
            id=session_id, version=VERSION, cwd=cwd, **asdict(build), **asdict(lineage)
        )
        self._resume: list[Entry] = [ResumeEntry(**asdict(build))] if file.is_begun else []

    @property
    def tokens(self) -> int:
        """The estimated size of the next request."""
        saved = self.history.tokens + (0 if self.history.is_measured else self.fixed_tokens)
        unfolded = (e for e in self._open_step if isinstance(e, MessageEntry | Reminder))
        return saved + estimate_tokens(map(self.history.message_of, [*unfolded, *self.waiting]))

    @property
    def in_progress(self) -> list[str]:
        """The user's messages that the model is working on, which are not in the context yet."""
        unfolded = (*self._open_step, *self.waiting)
        messages = (e.message for e in unfolded if isinstance(e, MessageEntry))
        return [message.text for message in messages if message.role == "user"]

    def request(self, then: Sequence[ChatMessage] | None = None) -> ModelRequest:
        """Build a request from the context and the waiting messages, or `then` instead of those."""
        last = map(self.history.message_of, self.waiting) if then is None else then
        return ModelRequest(
            system=self.system,
            messages=[*self.history.messages, *last],
            tools=self.toolbox.specs,
            effort=self.settings.effort,
            session_id=self.id,
        )

    def remind_of_mode(self) -> None:
        """Put a reminder before the waiting messages, unless the model knows the mode."""
        variant = self.settings.mode
        if variant == "plan" and self.caller.plan_file is None:
            variant = "plan_child"
        self.waiting = [entry for entry in self.waiting if not isinstance(entry, Reminder)]
        if variant != (self.history.last_reminder or "agent"):
            self.waiting.insert(0, Reminder(variant=variant))

    def drop_waiting(self) -> list[MessageEntry]:
        """Return and forget the waiting messages. Background results stay, for the next turn."""
        messages = [entry for entry in self.waiting if isinstance(entry, MessageEntry)]
        self.waiting = [entry for entry in messages if entry.subagent_results]
        return messages

    def save_waiting(self) -> None:
        """Save the waiting messages, now that the service has accepted the request."""
        if self.waiting:
            self._add_to_step()

    def save_calls(self, model: ModelSpec, step: ModelStep) -> None:
        """Save a reply before its calls run. `save_results` must follow, even if this raises."""
        self._add_to_step(self._reply(model, step))

    def save_results(self, model: ModelSpec, step: ModelStep, results: ChatMessage) -> None:
        try:
            self._end_step_with(MessageEntry(message=results, **model_fields(model)))
        finally:
            self.spent(model, step.usage)

    def save_answer(self, model: ModelSpec, step: ModelStep) -> None:
        try:
            self._end_step_with(self._reply(model, step))
        finally:
            self.spent(model, step.usage)

    def save_interrupted(self, model: ModelSpec, message: ChatMessage) -> None:
        self._end_step_with(replace(self._said(model, message), interrupted=True))

    def end_step(self) -> None:
        """Put what has been saved of the present step into the context."""
        entries, self._open_step = self._open_step, []
        for entry in entries:
            self.history.apply(entry)

    def save(self, *entries: Entry) -> None:
        """Append entries outside a step, in one write. Raises `Failure` if the disk refuses."""
        for entry in self._buffer(entries):
            self.history.apply(entry)
        self.file.flush()

    def _reply(self, model: ModelSpec, step: ModelStep) -> MessageEntry:
        return replace(self._said(model, step.message), usage=step.usage, stop_reason=step.stop)

    def _said(self, model: ModelSpec, message: ChatMessage) -> MessageEntry:
        cleaned = redacted_message(message, self.context.env.redactor)
        return MessageEntry(message=cleaned, effort=self.settings.effort, **model_fields(model))

    def _end_step_with(self, last: MessageEntry) -> None:
        """Save a step's last entry with its tools' side effects, and end the step."""
        effects = self.caller.effects
        last = replace(
            last,
            todos=None if effects.todos == self.history.todos else effects.todos,
            launched=tuple(effects.launched),
            subagent_results=tuple(effects.delivered),
            subagent_usage=tuple(effects.child_usage),
        )
        effects.launched, effects.delivered, effects.child_usage = [], [], []
        try:
            self._add_to_step(last)
        finally:
            self.end_step()

    def _add_to_step(self, *entries: Entry) -> None:
        waited, self.waiting = self.waiting, []
        self._open_step += self._buffer([*waited, *entries])
        self.file.flush()

    def _buffer(self, entries: Sequence[Entry]) -> list[Entry]:
        """Buffer entries for the file, after any change of settings, which is applied at once."""
        keys = self.context.env.known_keys
        changes, self._resume = [*self._resume, *self._changes()], []
        self.file.begin(self._header)
        for change in changes:
            self.history.apply(self.file.buffer(change, keys))
        return [self.file.buffer(entry, keys) for entry in entries]

    def _changes(self) -> Iterator[Entry]:
        now, saved = self.settings, self.history
        is_same = (now.model.provider, now.model.wire_model) == saved.model.identity
        if not is_same or now.model.alias != saved.model.model:
            yield ModelChange(**model_fields(now.model))
        if now.effort != saved.effort:
            yield EffortChange(effort=now.effort)
        if now.mode != saved.mode:
            yield ModeChange(mode=now.mode)
