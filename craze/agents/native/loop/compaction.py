"""Replacing the older part of a conversation with a summary, when the context fills up."""

from dataclasses import replace

import trio

from craze.agents.native.loop.archive import archive
from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.loop.summary import Summariser
from craze.agents.native.tools.todo_write import listed
from craze.agents.native.transcript.entries import CompactionEntry, named
from craze.agents.native.transcript.history import History, StepStart, estimate, summary_message
from craze.errors import Failure
from craze.llm.models.model import CompactionSettings as Policy
from craze.llm.models.model import ModelSpec
from protocol.control.events import Compaction, CompactionEvent


def threshold(model: ModelSpec, policy: Policy) -> int | None:
    if not (window := model.context_window):
        return None
    share = window * policy.threshold_percent // 100
    return min(share, window - model.ceiling) if model.ceiling < window else share


async def compact_if_due(dialogue: Conversation) -> None:
    model, policy = dialogue.settings.model, dialogue.services.models.table.compaction
    paused = not policy.auto or dialogue.compaction_paused_on == model.origin
    if not paused and dialogue.history.steps and _is_over(dialogue):
        await compact(dialogue, "auto")


async def compact(dialogue: Conversation, reason: str, command: str = "") -> str:
    """Return why it failed, or nothing. `command` is the user's `/compact [focus]`."""
    entry = CompactionEntry(
        reason=reason, turn=dialogue.turn, tokens_before=dialogue.tokens, command=command
    )
    outcome = replace(entry, error="cancelled")
    summariser = Summariser(dialogue, focus=command.removeprefix("/compact").strip())
    dialogue.voice.say(CompactionEvent(Compaction("started", reason)))
    try:
        outcome = await _summarised(dialogue, summariser, entry)
    finally:
        counts = outcome.tokens_before, outcome.tokens_after
        dialogue.voice.say(CompactionEvent(Compaction("ended", reason, *counts, outcome.error)))
    dialogue.save(outcome)
    if not outcome.error or reason == "auto":
        stuck = outcome.error or _is_over(dialogue)
        dialogue.compaction_paused_on = dialogue.settings.model.origin if stuck else ""
    dialogue.spent(summariser.model, summariser.usage)
    return outcome.error


async def _summarised(
    dialogue: Conversation, summariser: Summariser, entry: CompactionEntry
) -> CompactionEntry:
    history, redactor = dialogue.history, dialogue.services.place.redactor
    try:
        summary = redactor.text(await summariser.write())
    except Failure as failure:
        entry = replace(entry, error=redactor.text(str(failure)))
    else:
        if history.todos:
            summary += f"\n\nThe task list:\n{listed(history.todos)}"
        kept = first_kept(history, 0 if summariser.was_refused else _tail_budget(dialogue))
        folder = dialogue.file.beside(".compaction")
        removed, keys = history.messages[: kept.index], dialogue.services.place.known_keys
        segment = await trio.to_thread.run_sync(archive, removed, folder, keys)
        context = [summary_message(summary, segment), *history.messages[kept.index :]]
        after = dialogue.fixed_tokens + estimate(context)
        entry = replace(
            entry, summary=summary, first_kept_id=kept.entry_id, segment=segment, tokens_after=after
        )
    return replace(entry, usage=summariser.usage, **named(summariser.model))


def first_kept(history: History, budget: int) -> StepStart:
    """Where the tail starts: whole steps within `budget`, and never the first step."""
    kept = StepStart("", len(history.messages))
    for step in reversed(history.steps[1:]):
        budget -= estimate(history.messages[step.index : kept.index])
        if budget < 0:
            break
        kept = step
    return kept


def _tail_budget(dialogue: Conversation) -> int:
    policy = dialogue.services.models.table.compaction
    limit = threshold(dialogue.settings.model, policy)
    # With no known window, an overflow has shown that the present size is past it.
    return min(policy.tail_tokens, (limit or dialogue.tokens) // 4)


def _is_over(dialogue: Conversation) -> bool:
    limit = threshold(dialogue.settings.model, dialogue.services.models.table.compaction)
    return limit is not None and dialogue.tokens >= limit
