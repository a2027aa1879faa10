"""One conversation with a model, the main one or a sub-agent's: its context and its record."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace

import craze
from craze.agents.native.models.model import Model
from craze.agents.native.services import Services
from craze.agents.native.tools.call import Caller
from craze.agents.native.tools.toolbox import Toolbox
from craze.agents.native.transcript.entries import (
    VERSION,
    Build,
    EffortChange,
    Entry,
    Header,
    Lineage,
    MessageEntry,
    ModeChange,
    ModelChange,
    Reminder,
    Resume,
    named,
)
from craze.agents.native.transcript.file import TranscriptFile
from craze.agents.native.transcript.history import History, estimate, user_says
from craze.agents.native.wire.conversation import Message, Reasoning, Request, Step, Usage
from protocol.codec import encode

_NO_PARENT = Lineage()


class Dialogue:
    """The system prompt and the tools never change, so a provider's cache stays valid."""

    def __init__(
        self,
        session_id: str,
        services: Services,
        caller: Caller,
        *,
        system: str,
        toolbox: Toolbox,
        file: TranscriptFile,
        history: History,
        spent: Callable[[Model, Usage], None],
        lineage: Lineage = _NO_PARENT,
    ) -> None:
        self.id, self.services, self.caller = session_id, services, caller
        self.settings, self.voice = caller.settings, caller.voice
        self.system, self.toolbox = services.place.redactor.text(system), toolbox
        self.file, self.history, self.spent = file, history, spent
        self.waiting: list[MessageEntry | Reminder] = []
        """Sent with the next request, and saved with its step."""
        self.turn = history.turns
        self.compaction_paused_on = ""
        tools = encode(toolbox.specs)
        self.fixed_tokens = estimate([user_says(self.system + tools.decode())])
        build = Build(
            craze_version=craze.__version__,
            system_prompt_sha256=hashlib.sha256(self.system.encode(errors="replace")).hexdigest(),
            tool_profile=self.settings.model.tool_profile,
            tools_sha256=hashlib.sha256(tools).hexdigest(),
        )
        cwd = str(services.place.workspace)
        self._header = Header(
            id=session_id, version=VERSION, cwd=cwd, **asdict(build), **asdict(lineage)
        )
        self._resume: list[Entry] = [Resume(**asdict(build))] if file.is_begun else []

    @property
    def tokens(self) -> int:
        """The size of the next request."""
        saved = self.history.tokens + (0 if self.history.is_measured else self.fixed_tokens)
        return saved + estimate(map(self.history.message_of, self.waiting))

    def request(self, then: Sequence[Message] | None = None) -> Request:
        """The saved context and what waits, or `then` in place of what waits."""
        last = map(self.history.message_of, self.waiting) if then is None else then
        return Request(
            system=self.system,
            messages=[*self.history.messages, *last],
            tools=self.toolbox.specs,
            effort=self.settings.effort,
            session_id=self.id,
        )

    def remind_of_mode(self) -> None:
        """Put a reminder before what waits, if the model has not been told of the present mode."""
        variant = self.settings.mode
        if variant == "plan" and self.caller.plan_file is None:
            variant = "plan_child"
        self.waiting = [entry for entry in self.waiting if not isinstance(entry, Reminder)]
        if variant != (self.history.last_reminder or "agent"):
            self.waiting.insert(0, Reminder(variant=variant))

    def drop_waiting(self) -> list[MessageEntry]:
        """Forget what no saved step took up, but for background results: they get one more try."""
        messages = [entry for entry in self.waiting if isinstance(entry, MessageEntry)]
        self.waiting = [entry for entry in messages if entry.subagent_results]
        return messages

    def save_step(self, model: Model, step: Step, results: Message | None = None) -> None:
        reply = self._reply(model, step.message)
        entries = [replace(reply, usage=step.usage, stop_reason=step.stop)]
        if results:
            entries.append(MessageEntry(message=results, **named(model)))
        try:
            self._save_with_waiting(entries)
        finally:
            self.spent(model, step.usage)

    def save_interrupted(self, model: Model, message: Message) -> None:
        self._save_with_waiting([replace(self._reply(model, message), interrupted=True)])

    def save(self, *entries: Entry) -> None:
        """One append, with any change of settings first. Raises `Failure` if the disk refuses."""
        batch, self._resume = [*self._resume, *self._changes(), *entries], []
        for entry in self.file.stage(self._header, batch):
            self.history.apply(entry)
        self.file.flush()

    def _reply(self, model: Model, message: Message) -> MessageEntry:
        redactor = self.services.place.redactor
        # An altered signed block is refused by its service, so it is kept whole or not at all.
        kept = tuple(
            block
            for block in message.content
            if not (
                isinstance(block, Reasoning) and block.sealed and redactor.within(block) != block
            )
        )
        cleaned = redactor.within(Message("assistant", kept))
        return MessageEntry(message=cleaned, effort=self.settings.effort, **named(model))

    def _save_with_waiting(self, entries: list[MessageEntry]) -> None:
        notes = self.caller.notes
        entries[-1] = replace(
            entries[-1],
            todos=None if notes.todos == self.history.todos else notes.todos,
            launched=tuple(notes.launched),
            subagent_results=tuple(notes.delivered),
            subagent_usage=tuple(notes.child_usage),
        )
        notes.launched, notes.delivered, notes.child_usage = [], [], []
        waited, self.waiting = self.waiting, []
        self.save(*waited, *entries)

    def _changes(self) -> Iterator[Entry]:
        now, saved = self.settings, self.history
        is_same = (now.model.provider, now.model.wire_model) == saved.model.identity
        if not is_same or now.model.alias != saved.model.model:
            yield ModelChange(**named(now.model))
        if now.effort != saved.effort:
            yield EffortChange(effort=now.effort)
        if now.mode != saved.mode:
            yield ModeChange(mode=now.mode)
