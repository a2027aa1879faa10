"""The lines of a transcript, and their redaction. The field names are a stored format."""

from dataclasses import replace
from typing import Any, ClassVar, TypeAlias

from craze.llm.api.messages import Block, ChatMessage, Image, ModelToolCall, Reasoning, TokenUsage
from craze.llm.models.model import ModelSpec
from craze.system.redaction import Redactor
from protocol import json_text
from protocol.codec import from_json, member, to_json
from protocol.control.tools import Todo
from protocol.frozen import frozen

VERSION = 1


@frozen(kw_only=True)
class _Line:
    SNAKE_CASE = True
    TAG: ClassVar[tuple[str, str]]
    id: str = member("", required=True)
    timestamp: str = member("", required=True)


@frozen(kw_only=True)
class Build:
    """Identifies the craze version, system prompt and tools that a run of the session used."""

    SNAKE_CASE = True
    craze_version: str = ""
    system_prompt_sha256: str = ""
    tool_profile: str = ""
    tools_sha256: str = ""


@frozen(kw_only=True)
class Lineage:
    """Where a sub-agent's transcript came from. It is empty in a main conversation's."""

    SNAKE_CASE = True
    parent_session: str = ""
    parent_tool_call: str = ""
    subagent_type: str = ""
    persona_path: str = ""


@frozen(kw_only=True)
class TranscriptHeader(Lineage, Build, _Line):
    TAG = ("type", "session")
    version: int
    cwd: str


@frozen(kw_only=True)
class _Entry(_Line):
    parent_id: str | None = member(None, name="parentId", always=True)


@frozen(kw_only=True)
class ModelName:
    SNAKE_CASE = True
    provider: str = ""
    model: str = ""
    wire_model: str = ""

    @property
    def identity(self) -> tuple[str, str]:
        """What identifies the model. Its alias does not: that can be given to another."""
        return self.provider, self.wire_model


def model_fields(model: ModelSpec) -> dict[str, Any]:
    """The fields of a `ModelName` for `model`, as keyword arguments."""
    return {"provider": model.provider, "model": model.alias, "wire_model": model.wire_model}


@frozen(kw_only=True)
class ModelUsage(ModelName):
    usage: TokenUsage


@frozen
class Launched:
    """Background work that was started. A resume finds those whose result never came."""

    id: str
    description: str = ""
    output: str = ""
    """The file that holds what it has produced."""


@frozen(kw_only=True)
class MessageEntry(ModelName, _Entry):
    TAG = ("type", "message")
    message: ChatMessage
    effort: str = ""
    interrupted: bool = False
    turn: int = 0
    """The turn's number, set only on the user message that opens it."""
    typed: str = ""
    """What the user typed, kept if commands were expanded or it was an interjection."""
    interjection: bool = False
    usage: TokenUsage | None = None
    stop_reason: str = member("", name="stopReason")
    todos: tuple[Todo, ...] | None = None
    launched: tuple[Launched, ...] = ()
    subagent_results: tuple[str, ...] = ()
    """The ids of the background work whose results this delivers."""
    subagent_usage: tuple[ModelUsage, ...] = ()


@frozen(kw_only=True)
class ModelChange(ModelName, _Entry):
    TAG = ("type", "model_change")


@frozen(kw_only=True)
class EffortChange(_Entry):
    TAG = ("type", "effort_change")
    effort: str = member("", always=True)


@frozen(kw_only=True)
class ModeChange(_Entry):
    TAG = ("type", "mode_change")
    mode: str


@frozen(kw_only=True)
class ResumeEntry(Build, _Entry):
    TAG = ("type", "resume")


@frozen(kw_only=True)
class Reminder(_Entry):
    TAG = ("type", "reminder")
    variant: str


@frozen(kw_only=True)
class CompactionEntry(ModelName, _Entry):
    TAG = ("type", "compaction")
    reason: str
    turn: int = 0
    usage: TokenUsage | None = None
    tokens_before: int = member(0, name="tokensBefore", always=True)
    tokens_after: int = member(0, name="tokensAfter", always=True)
    command: str = ""
    summary: str = ""
    first_kept_id: str = member("", name="firstKeptId")
    segment: str = ""
    error: str = ""


@frozen(kw_only=True)
class UnknownEntry(_Entry):
    """An entry from a later release. It stays in the file and changes nothing."""

    TAG = ("type", "")


Entry: TypeAlias = (
    MessageEntry
    | ModelChange
    | EffortChange
    | ModeChange
    | ResumeEntry
    | Reminder
    | CompactionEntry
    | UnknownEntry
)


def encode_line(line: TranscriptHeader | Entry) -> bytes:
    value = to_json(line)
    if isinstance(line, MessageEntry):
        parts = value["message"]["content"]
        parts[:] = [{"type": part.pop("type"), "data": part} for part in parts]
    return json_text.dumps(value) + b"\n"


def decode_entry(value: Any) -> Entry:
    """Decode a line's JSON. Raises `DecodeError`."""
    match value:
        case {"type": "message", "message": {"content": list(parts)}}:
            parts[:] = map(_unwrapped, parts)
    entry: Entry = from_json(Entry, value)
    return entry


def _unwrapped(part: object) -> object:
    match part:
        case {"type": kind, "data": dict(fields)}:
            return {**fields, "type": kind}
    return part


def redacted(entry: Entry, keys: Redactor) -> Entry:
    """Remove keys from an entry's text.

    Ids, model names and images stay, since a resume needs them.
    """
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
