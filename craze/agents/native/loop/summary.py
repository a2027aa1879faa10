"""Having a model summarise a conversation, even one that its service no longer takes."""

from contextlib import suppress
from dataclasses import astuple, replace

import trio

from craze.agents.native.loop.archive import flattened
from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.loop.streaming import unseen
from craze.agents.native.prompts import wording
from craze.agents.native.transcript.history import user_says
from craze.errors import Failure
from craze.llm.api.messages import ModelError, ModelRequest, TokenUsage
from craze.llm.models.model import ModelSpec
from protocol.text import size

PAUSES = (2, 4)
SHORTEST = 500
_RESULT_CUTS = (2000, 500)


class Summariser:
    def __init__(self, dialogue: Conversation, focus: str) -> None:
        self.model = _writer(dialogue)
        self.usage = TokenUsage()
        self.was_refused = False
        """The service will not take the history as it is, for an image that it holds, say."""
        self._dialogue = dialogue
        self._instruction = wording("summarise", focus=f"Dwell on this: {focus}" if focus else "")
        self._cuts = list(_RESULT_CUTS)
        self._request = self._for_writer(dialogue.request(then=[user_says(self._instruction)]))

    async def write(self) -> str:
        """The summary, or the `Failure` of the last attempt."""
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
            step = await self._dialogue.services.stream_for(self.model)(self._request, unseen)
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
        record = "\n\n".join(flattened(self._dialogue.history.messages, result_chars))
        message = user_says(f"<conversation>\n{record}\n</conversation>\n\n{self._instruction}")
        self._request = replace(self._request, messages=[message], tools=())

    def _for_writer(self, request: ModelRequest) -> ModelRequest:
        fits = request.effort in self.model.efforts
        return request if fits else replace(request, effort=self.model.default_effort)


def _writer(dialogue: Conversation) -> ModelSpec:
    """After a switch, the previous model: the context fits its window and sits in its cache."""
    table = dialogue.services.models.table
    speaker = dialogue.history.last_speaker
    if previous := table.find(*speaker.identity, speaker.model):
        with suppress(Failure):
            table.check(previous)
            return previous
    return dialogue.settings.model
