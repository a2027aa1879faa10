"""Turning a saved conversation into the events that a client draws."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from craze.agents.native.transcript.entries import CompactionEntry, Entry, MessageEntry
from craze.agents.tool_caps import capped_content, capped_output
from craze.llm.api.messages import ModelToolCall, Reasoning, TextPart, ToolResult
from protocol.control.events import (
    Compaction,
    CompactionEvent,
    Event,
    TextEvent,
    ThoughtEvent,
    TodosEvent,
    ToolEvent,
    UserEvent,
)
from protocol.control.tools import EndStatus, Tool


def replayed(
    entries: Iterable[Entry], row_of: Callable[[ModelToolCall, int], Tool]
) -> Iterator[Event]:
    """Yield the events. `row_of` builds a call's row, given how often its id was used before."""
    seen, rows = Counter[str](), dict[str, Tool]()
    for entry in entries:
        if isinstance(entry, CompactionEntry):
            yield from _compaction(entry)
        if not isinstance(entry, MessageEntry):
            continue
        if entry.message.role == "user":
            if not entry.subagent_results:
                yield UserEvent(entry.typed or entry.message.text, entry.interjection)
            continue
        for block in entry.message.content:
            match block:
                case TextPart(text) if text:
                    yield TextEvent(text)
                case Reasoning(text) if text:
                    yield ThoughtEvent(text)
                case ModelToolCall():
                    rows[block.id] = row_of(block, seen[block.id])
                    seen[block.id] += 1
                case ToolResult():
                    yield ToolEvent(_finished(rows.pop(block.call_id), block))
        if entry.todos is not None:
            yield TodosEvent(entry.todos)


def _finished(row: Tool, result: ToolResult) -> Tool:
    status: EndStatus = "failed" if result.is_error else "completed"
    title = f"{row.title} (replayed)"
    text, output = capped_content(result.text), capped_output(content=result.text)
    return replace(row, status=status, title=title, content_text=text, output=output)


def _compaction(entry: CompactionEntry) -> Iterator[Event]:
    if entry.command:
        yield UserEvent(entry.command)
    counts = entry.tokens_before, entry.tokens_after
    yield CompactionEvent(Compaction("ended", entry.reason, *counts, entry.error))
