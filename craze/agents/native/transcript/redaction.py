"""Taking keys out of what was said. Ids, model names and images stay, since a resume needs them."""

from dataclasses import replace

from craze.agents.native.transcript.entries import CompactionEntry, Entry, MessageEntry
from craze.llm.api.messages import Block, ChatMessage, Image, ModelToolCall, Reasoning
from craze.system.redaction import Redactor


def redacted(entry: Entry, keys: Redactor) -> Entry:
    match entry:
        case MessageEntry():
            return replace(
                entry,
                message=redacted_message(entry.message, keys),
                typed=keys.text(entry.typed),
                todos=keys.within(entry.todos),
                launched=keys.within(entry.launched),
            )
        case CompactionEntry():
            command, summary, error = map(keys.text, (entry.command, entry.summary, entry.error))
            return replace(entry, command=command, summary=summary, error=error)
    return entry


def redacted_message(message: ChatMessage, keys: Redactor) -> ChatMessage:
    blocks = (_redacted_block(block, keys) for block in message.content)
    return ChatMessage(message.role, tuple(block for block in blocks if block))


def _redacted_block(block: Block, keys: Redactor) -> Block | None:
    match block:
        case Image():
            return block
        case ModelToolCall():
            return replace(block, arguments=keys.text(block.arguments))
        case Reasoning() if block.sealed:
            # An altered signed block is refused by its service, so it is kept whole or not at all.
            return None if keys.finds(block.text) or keys.finds(block.sealed) else block
    return replace(block, text=keys.text(block.text))
