"""The turn loop: ask the model, save its reply, run its calls, and go round again."""

from collections.abc import Callable, Iterable

from craze.agents.native.loop.compaction import compact, compact_if_due
from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.loop.repeated_calls import LoopGuard
from craze.agents.native.loop.streaming import stream_step
from craze.agents.native.tools.toolbox import Batch
from craze.agents.native.transcript.entries import MessageEntry
from craze.llm.api.messages import ModelError, ModelStep
from craze.llm.models.model import ModelSpec

MAX_STEPS = 200


async def run_turn(
    dialogue: Conversation, arrivals: Callable[[], Iterable[MessageEntry]] = tuple
) -> str:
    """Return the stop reason, or raise `Failure`. Cancelling it saves what has happened so far.

    `arrivals` hands over what has come since the last step: interjections and background results.
    """
    guard = LoopGuard()
    for _ in range(MAX_STEPS):
        await compact_if_due(dialogue)
        dialogue.waiting += arrivals()
        model, step = await _ask_model(dialogue)
        if not (calls := step.message.calls):
            dialogue.save_answer(model, step)
            return step.stop
        batch = Batch(calls, guard.refusals(calls), dialogue.history.call_ids)
        try:
            dialogue.save_calls(model, step)
            await dialogue.toolbox.run(batch, dialogue.caller)
        finally:
            dialogue.save_results(model, step, batch.results())
        if batch.stop_reason:
            return batch.stop_reason
        if guard.tripped:
            break
    return "max_turn_requests"


async def _ask_model(dialogue: Conversation) -> tuple[ModelSpec, ModelStep]:
    """A request that is refused as too large is compacted once and sent again."""
    try:
        return await stream_step(dialogue)
    except ModelError as error:
        if error.kind != "overflow" or not dialogue.history.steps:
            raise
        if await compact(dialogue, "overflow"):
            raise
    return await stream_step(dialogue)
