"""One step's request: shown as it streams, and sent again when that can help."""

import time
from collections.abc import Sequence
from contextlib import suppress

import trio

from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.loop.retries import RetryPolicy
from craze.errors import Failure
from craze.llm.api.messages import ChatMessage, Delta, ModelError, ModelStep, TextDelta, TextPart
from craze.llm.models.model import ModelSpec
from craze.system.redaction import RedactedStream
from protocol.control.events import Notice, NoticeEvent, TextEvent, ThoughtEvent
from protocol.text import size
from protocol.times import format_time


async def stream_step(dialogue: Conversation) -> tuple[ModelSpec, ModelStep]:
    """The reply, and who gave it. Text that a cancel or a failure cuts off is saved as it is."""
    services = dialogue.services
    patience = RetryPolicy(services.config.provider_retries, may_park=services.has_background)
    while True:
        dialogue.remind_of_mode()
        model, live = dialogue.settings.model, _LiveReply(dialogue)
        try:
            step = await services.stream_for(model)(dialogue.request(), live.show)
        except BaseException as error:
            dialogue.end_step()
            wait = isinstance(error, ModelError) and patience.after(error, had_output=live.begun)
            if not wait:
                if live.text:
                    dialogue.save_interrupted(
                        model, ChatMessage("assistant", (TextPart(live.text),))
                    )
                raise
            dropped = "; its partial reply is dropped" if live.text else ""
            text = services.place.redactor.text(f"{error}; {wait.remark}{dropped}")
            until = format_time(time.time() + wait.seconds)
            dialogue.voice.say(NoticeEvent(Notice(text, wait.kind, until, size(live.text))))
        else:
            live.finish()
            return model, step
        await trio.sleep(wait.seconds)


class _LiveReply:
    def __init__(self, dialogue: Conversation) -> None:
        self.begun = False
        self._dialogue, self._voice = dialogue, dialogue.voice
        self._redacted = RedactedStream(dialogue.services.place.redactor)
        self._is_text = False
        self._pieces: list[str] = []

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    async def show(self, deltas: Sequence[Delta]) -> None:
        if deltas and not self.begun:
            self.begun = True
            with suppress(Failure):  # The end of the step tries the disk again, and reports it.
                self._dialogue.save_waiting()
        for delta in deltas:
            if isinstance(delta, TextDelta) != self._is_text:
                self.finish()
                self._is_text = not self._is_text
            self._say(self._redacted.feed(delta.text))
        await self._voice.outbox.room()

    def finish(self) -> None:
        self._say(self._redacted.flush())

    def _say(self, text: str) -> None:
        if text:
            self._pieces += [text] if self._is_text else []
            self._voice.say(TextEvent(text) if self._is_text else ThoughtEvent(text))


async def unseen(_: Sequence[Delta]) -> None:
    """For a request whose reply nobody watches."""
    await trio.lowlevel.checkpoint()
