"""One step's model request: shown as it streams, and sent again when that can help."""

import time
from collections.abc import Sequence
from contextlib import suppress

import trio

from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.loop.retries import RetryPolicy
from craze.agents.native.loop.served_window import refuse_if_cut
from craze.errors import Failure
from craze.llm.api.messages import ChatMessage, Delta, ModelError, ModelStep, TextDelta, TextPart
from craze.llm.models.model import ModelSpec
from craze.system.redaction import RedactedStream
from protocol.control.events import Notice, NoticeEvent, TextEvent, ThoughtEvent
from protocol.text import size
from protocol.times import format_time


async def stream_step(conversation: Conversation) -> tuple[ModelSpec, ModelStep]:
    """Return the model that replied and its reply. Text cut off by a cancel or error is saved."""
    context = conversation.context
    may_park = conversation.may_park and context.has_background
    retry_policy = RetryPolicy(context.config.provider_retries, may_park=may_park)
    while True:
        conversation.remind_of_mode()
        refuse_if_cut(conversation)
        model, live = conversation.settings.model, _LiveReply(conversation)
        try:
            step = await context.stream_for(model)(conversation.request(), live.show)
        except BaseException as error:
            conversation.end_step()
            wait = None
            if isinstance(error, ModelError):
                wait = retry_policy.after(error, had_output=live.begun)
            if wait is None:
                if live.text:
                    conversation.save_interrupted(
                        model, ChatMessage("assistant", (TextPart(live.text),))
                    )
                raise
            dropped = "; its partial reply is dropped" if live.text else ""
            text = context.env.redactor.text(f"{error}; {wait.remark}{dropped}")
            until = format_time(time.time() + wait.seconds)
            conversation.events.emit(NoticeEvent(Notice(text, wait.kind, until, size(live.text))))
        else:
            live.finish()
            return model, step
        await trio.sleep(wait.seconds)


class _LiveReply:
    """Redacts and reports a reply's deltas as they come, and keeps its text."""

    def __init__(self, conversation: Conversation) -> None:
        self.begun = False
        self._conversation, self._events = conversation, conversation.events
        self._redacted = RedactedStream(conversation.context.env.redactor)
        self._is_text = False
        self._pieces: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    async def show(self, deltas: Sequence[Delta]) -> None:
        if deltas and not self.begun:
            self.begun = True
            with suppress(Failure):  # The end of the step tries the disk again, and reports it.
                self._conversation.save_waiting()
        for delta in deltas:
            if isinstance(delta, TextDelta) != self._is_text:
                self.finish()
                self._is_text = not self._is_text
            self._emit(self._redacted.feed(delta.text))
        await self._events.reports.wait_for_room()

    def finish(self) -> None:
        self._emit(self._redacted.flush())

    def _emit(self, text: str) -> None:
        if text:
            if self._is_text:
                self._pieces.append(text)
            self._events.emit(TextEvent(text) if self._is_text else ThoughtEvent(text))


async def ignore_deltas(_: Sequence[Delta]) -> None:
    """The delta handler for a request whose reply is not shown."""
    await trio.lowlevel.checkpoint()
