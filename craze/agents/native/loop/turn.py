"""The turn loop: ask the model, save its reply, run its tool calls, and repeat."""

import json
from collections.abc import Callable, Iterable

from craze.agents.native.loop.compaction import compact, compact_if_due
from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.loop.served_window import learn_window
from craze.agents.native.loop.streaming import stream_step
from craze.agents.native.tools.toolbox import CallBatch
from craze.agents.native.transcript.entries import MessageEntry
from craze.llm.api.messages import ModelError, ModelStep, ModelToolCall
from craze.llm.models.model import ModelSpec
from protocol import json_text

REFUSE_FROM = 3
END_FROM = 5


class RepeatDetector:
    """Stops a model that makes the same call over and over."""

    def __init__(self) -> None:
        self.tripped = False
        """True once the model has repeated itself so often that the turn must end."""
        self._last = ("", "")
        self._in_a_row = 0

    def refusals(self, calls: Iterable[ModelToolCall]) -> dict[str, str]:
        """Count the calls, and say by id why any of them must not run."""
        refused = {}
        for call in calls:
            same = (call.name, _canonical(call.arguments))
            self._last, self._in_a_row = same, self._in_a_row + 1 if same == self._last else 1
            self.tripped |= self._in_a_row >= END_FROM
            if self.tripped:
                refused[call.id] = "Not run: the turn was ended for repeating one call."
            elif self._in_a_row >= REFUSE_FROM:
                refused[call.id] = (
                    f"Not run: this is the same call {self._in_a_row} times in a row. "
                    "Try something else, or tell the user what is in the way."
                )
        return refused


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json_text.loads(arguments.encode()), sort_keys=True)
    except ValueError:
        return arguments


MAX_STEPS = 200


async def run_turn(
    conversation: Conversation, pop_arrivals: Callable[[], Iterable[MessageEntry]] = tuple
) -> str:
    """Run steps until the model stops, and return the stop reason. Raises `Failure`.

    A cancel saves what has happened so far. `pop_arrivals` returns what has come since the last
    step: interjections and background results.
    """
    repeats = RepeatDetector()
    for _ in range(MAX_STEPS):
        await learn_window(conversation)
        await compact_if_due(conversation)
        conversation.waiting += pop_arrivals()
        model, step = await _ask_model(conversation)
        if not (calls := step.message.calls):
            conversation.save_answer(model, step)
            return step.stop
        batch = CallBatch(calls, repeats.refusals(calls), conversation.history.call_ids)
        try:
            conversation.save_calls(model, step)
            await conversation.toolbox.run(batch, conversation.caller)
        finally:
            conversation.save_results(model, step, batch.results())
        if batch.stop_reason:
            return batch.stop_reason
        if repeats.tripped:
            break
    return "max_turn_requests"


async def _ask_model(conversation: Conversation) -> tuple[ModelSpec, ModelStep]:
    """Stream one reply. If the request is too large, compact once and send it again."""
    try:
        return await stream_step(conversation)
    except ModelError as error:
        if error.kind != "overflow" or not conversation.history.steps:
            raise
        if await compact(conversation, "overflow"):
            raise
    return await stream_step(conversation)
