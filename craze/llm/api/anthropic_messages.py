"""Anthropic's Messages API: how a request is encoded, and how its reply's events are read."""

import re
from collections.abc import Sequence
from dataclasses import field, replace

from craze.llm.api.errors import ApiErrorBody
from craze.llm.api.interface import (
    ApiRequest,
    ApiTarget,
    BadReply,
    ModelApi,
    ReplyReader,
    event_object,
    finish_step,
    json_object,
)
from craze.llm.api.messages import (
    Block,
    ChatMessage,
    Image,
    ModelRequest,
    ModelStep,
    ModelToolCall,
    Reasoning,
    ReasoningDelta,
    Stop,
    TextDelta,
    TextPart,
    TokenUsage,
    ToolResult,
)
from craze.llm.api.request_encoder import RequestEncoder, json_items, portable_id, request_body
from protocol import codec, json_text
from protocol.frozen import frozen

_CACHE = {"type": "ephemeral"}
# A thinking block's signature covers all that precedes it, which a compaction or a resume changes.
# The service is asked to drop such a block, not to refuse the request.
_THINKING = {
    "type": "adaptive",
    "display": "summarized",
    "block_binding": {"prefix_mismatch_behavior": "drop_block"},
}
# Otherwise a tool call with a long file arrives after minutes of pings, and the request times out.
_UNBUFFERED = {"eager_input_streaming": True}
_BINDING_BETA = {"anthropic-beta": "thinking-binding-controls-2026-08-01"}
_BEFORE_ADAPTIVE_THINKING = re.compile(r"claude-(3.*|[a-z]+-4(-[0-5])?(-\d{8})?)")
_STOP_REASONS: dict[str, Stop] = {
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
    "refusal": "refusal",
}


def key_headers(key: str) -> dict[str, str]:
    return {"x-api-key": key, "anthropic-version": "2023-06-01"}


def _build_request(target: ApiTarget, request: ModelRequest) -> ApiRequest:
    thinks = not _BEFORE_ADAPTIVE_THINKING.fullmatch(target.model)
    system = {"type": "text", "text": request.system, "cache_control": _CACHE}
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
        | _UNBUFFERED
        for tool in request.tools
    ]
    settings = {
        "model": target.model,
        "max_tokens": target.ceiling,
        "stream": True,
        "thinking": _THINKING if thinks else None,
        "output_config": {"effort": request.effort} if request.effort else None,
        "cache_control": _CACHE,  # The service caches up to the end of the conversation.
        "tools": tools or None,
        "system": [system] if request.system else None,
    }
    headers = key_headers(target.key) | (_BINDING_BETA if thinks else {})
    return ApiRequest(
        "/v1/messages", headers, request_body(_ENCODER, target, settings, request.messages)
    )


def _join(role: str, blocks: Sequence[bytes]) -> bytes:
    return b'{"role":"%b","content":[%b]}' % (role.encode(), b",".join(blocks))


def _encode(_: ApiTarget, message: ChatMessage) -> bytes:
    return json_items(filter(None, map(_block, message.content)))


def _block(block: Block) -> object:
    match block:
        case TextPart(text):
            return {"type": "text", "text": text}
        case Image(media_type, data):
            source = {"type": "base64", "media_type": media_type, "data": data}
            return {"type": "image", "source": source}
        case Reasoning(sealed=sealed):
            return json_object(sealed)
        case ModelToolCall(call_id, name, arguments):
            return {
                "type": "tool_use",
                "id": portable_id(call_id),
                "name": name,
                "input": json_object(arguments) or {},
            }
        case ToolResult(call_id, text, is_error, images):
            parts: list[Block] = [TextPart(text if text.strip() else "(no output)"), *images]
            return {
                "type": "tool_result",
                "tool_use_id": portable_id(call_id),
                "content": [_block(part) for part in parts],
                "is_error": is_error,
            }


@frozen
class _Part:
    """The start of a content block, or a delta to one."""

    SNAKE_CASE = True
    type: str = ""
    id: str = ""
    name: str = ""
    input: object = None
    data: str = ""
    text: str = ""
    thinking: str = ""
    signature: str = ""
    partial_json: str = ""
    stop_reason: str = ""


@frozen
class _OutputDetails:
    SNAKE_CASE = True
    thinking_tokens: int | None = None


@frozen
class _Usage:
    SNAKE_CASE = True
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens_details: _OutputDetails = field(default_factory=_OutputDetails)


@frozen
class _MessageStart:
    usage: _Usage = field(default_factory=_Usage)


@frozen
class _Event:
    SNAKE_CASE = True
    index: int = 0
    message: _MessageStart = field(default_factory=_MessageStart)
    content_block: _Part = field(default_factory=_Part)
    delta: _Part = field(default_factory=_Part)
    usage: _Usage = field(default_factory=_Usage)


class _Reader(ReplyReader):
    def __init__(self, target: ApiTarget) -> None:
        super().__init__(target)
        self._blocks: dict[int, list[_Part]] = {}
        self._stop: Stop = "end_turn"
        self._usage = TokenUsage()

    def read(self, data: bytes) -> bool:
        document = event_object(data)
        match document.get("type"):
            case "message_start":
                self._update_usage(codec.from_json(_Event, document).message.usage)
            case "content_block_start":
                event = codec.from_json(_Event, document)
                self._blocks[event.index] = []
                self._add(event.index, event.content_block)
            case "content_block_delta":
                event = codec.from_json(_Event, document)
                self._add(event.index, event.delta)
            case "message_delta":
                event = codec.from_json(_Event, document)
                self._stop = _STOP_REASONS.get(event.delta.stop_reason, self._stop)
                self._update_usage(event.usage)
            case "message_stop":
                self.ended = True
            case "error":
                raise ApiErrorBody(document)
            case _:
                return False
        return True

    def step(self) -> ModelStep:
        blocks = (self._join_parts(self._blocks[index]) for index in sorted(self._blocks))
        return finish_step(filter(None, blocks), self._stop, self._usage)

    def _add(self, index: int, part: _Part) -> None:
        if index not in self._blocks:
            raise BadReply("a delta belongs to no block")
        self._blocks[index].append(part)
        self._show(ReasoningDelta, part.thinking)
        self._show(TextDelta, part.text)

    def _update_usage(self, counts: _Usage) -> None:
        """Apply an event's counts. They are running totals, and any of them may be missing."""
        given = {
            "input": counts.input_tokens,
            "output": counts.output_tokens,
            "reasoning": counts.output_tokens_details.thinking_tokens,
            "cache_read": counts.cache_read_input_tokens,
            "cache_creation": counts.cache_creation_input_tokens,
        }
        self._usage = replace(self._usage, **{k: n for k, n in given.items() if n is not None})

    def _join_parts(self, parts: list[_Part]) -> Block | None:
        start = parts[0]
        match start.type:
            case "text":
                return TextPart("".join(part.text for part in parts))
            case "tool_use":
                given = json_text.dumps(start.input).decode() if start.input else ""
                streamed = "".join(part.partial_json for part in parts)
                return ModelToolCall(start.id, start.name, streamed or given)
            case "thinking":
                thinking = "".join(part.thinking for part in parts)
                signature = "".join(part.signature for part in parts)
                signed = {"type": "thinking", "thinking": thinking, "signature": signature}
                sealed = json_text.dumps(signed).decode() if signature else ""
                return Reasoning(thinking, self.origin, sealed)
            case "redacted_thinking":
                hidden = {"type": "redacted_thinking", "data": start.data}
                return Reasoning("", self.origin, json_text.dumps(hidden).decode())
            case _:
                return None


_SIDES = {"user": "user", "tool": "user", "assistant": "assistant"}
_ENCODER = RequestEncoder("messages", _SIDES, _encode, _join, needs_distinct_ids=True)
MESSAGES = ModelApi(_build_request, _Reader)
