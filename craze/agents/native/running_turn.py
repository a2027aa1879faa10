"""A turn of the main conversation: its opening message, its interjections, and its ending."""

from contextlib import suppress
from dataclasses import replace

import trio

from craze.agents.interface import AgentFailed, AgentPrompt, TurnEnded
from craze.agents.native.loop.compaction import compact
from craze.agents.native.loop.retries import format_wait
from craze.agents.native.loop.turn import run_turn
from craze.agents.native.setup import NativeSession
from craze.agents.native.transcript.entries import MessageEntry
from craze.agents.native.user_message import is_compact
from craze.errors import Failure
from craze.llm.api.messages import ModelError
from protocol.control.errors import Refusal
from protocol.control.events import Err, UserEvent

INTERJECTIONS = 32


class RunningTurn:
    def __init__(
        self, session: NativeSession, prompt: AgentPrompt | None, *, job_results: bool = True
    ) -> None:
        """A turn with no prompt is a wake, which opens with the results of background work."""
        self.scope = trio.CancelScope()
        self._session, self._conversation = session, session.conversation
        self._prompt, self._job_results = prompt, job_results
        self._interjections: list[MessageEntry] = []
        self._accepted = 0
        self._conversation.turn += 1
        # Pop the results now. If they stayed, a failed or cancelled wake would cause another.
        results = self._pop_arrivals()
        if prompt is None:
            results[0] = replace(results[0], turn=self._conversation.turn)
        self._conversation.waiting += results

    async def run(self) -> TurnEnded:
        try:
            with self.scope:
                return TurnEnded(await self._run())
        except Failure as failure:
            return TurnEnded(error=self._conversation.context.env.redactor.within(_err(failure)))
        return TurnEnded("cancelled")

    def interject(self, text: str) -> None:
        if is_compact(text) or not text.strip():
            raise Refusal("bad_request", "an interjection cannot be blank, or /compact")
        if self._accepted == INTERJECTIONS:
            raise Refusal("queue_full", f"a turn takes at most {INTERJECTIONS} interjections")
        self._accepted += 1
        self._conversation.events.emit(
            UserEvent(self._conversation.context.env.redactor.text(text), True)
        )
        self._interjections.append(self._session.user_messages.entry(text, interjection=True))

    def close(self) -> tuple[str, ...]:
        """Drop the unsent messages, and return the interjections that the model never got."""
        unsaved = (*self._conversation.drop_waiting(), *self._interjections)
        return tuple(entry.typed for entry in unsaved if entry.interjection)

    async def _run(self) -> str:
        await trio.lowlevel.checkpoint_if_cancelled()
        conversation, prompt = self._conversation, self._prompt
        self._learn_keys()
        self._session.totals.begin_turn()
        if prompt is None:
            return await run_turn(conversation, self._pop_arrivals)
        conversation.context.models.user_turn()
        if is_compact(prompt.text):
            return await self._compact(conversation.context.env.redactor.text(prompt.text.strip()))
        opening = self._session.user_messages.entry(prompt.text, prompt.images)
        if not opening.message.content:
            raise AgentFailed("the prompt is empty", "empty_prompt")
        conversation.waiting.append(replace(opening, turn=conversation.turn))
        return await run_turn(conversation, self._pop_arrivals)

    async def _compact(self, command: str) -> str:
        if not self._conversation.history.steps:
            raise Failure("there is nothing to compact yet")
        if error := await compact(self._conversation, "manual", command):
            raise Failure(f"compaction failed: {error}")
        return "end_turn"

    def _learn_keys(self) -> None:
        """Read the key files again. Fail if a new key is in the fixed system prompt."""
        with suppress(Failure):  # The files are being edited: the last good table still works.
            self._session.controls.reload()
        if self._conversation.context.env.redactor.finds(self._conversation.system):
            raise Failure(
                "a key that was stored since this session started is in its instruction files: "
                "take it out of them, then start the session again"
            )

    def _pop_arrivals(self) -> list[MessageEntry]:
        interjections, self._interjections = self._interjections, []
        return self._session.pool.pop_results(jobs=self._job_results) + interjections


def _err(failure: Failure) -> Err:
    if isinstance(failure, ModelError):
        reset = f"; try again in {format_wait(failure.resets_in)}" if failure.resets_in else ""
        return Err(f"{failure}{reset}", failure.error_class, failure.status)
    return failure.err if isinstance(failure, AgentFailed) else Err(str(failure))
