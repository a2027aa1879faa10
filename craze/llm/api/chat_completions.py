"""OpenAI's Chat Completions API, as gateways and local servers speak it.

Servers add fields of their own to a reply, want them back, and refuse each other's. Those fields
are kept in the reply's sealed `Reasoning` block, so they return only to the model that sent them.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from craze.llm.api.errors import ApiErrorBody
from craze.llm.api.interface import (
    ApiRequest,
    ApiTarget,
    BadReply,
    ModelApi,
    ReplyReader,
    TokenDetails,
    event_object,
    finish_step,
    json_object,
    usage_of,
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
from craze.llm.api.request_encoder import (
    RequestEncoder,
    data_url,
    json_items,
    request_body,
    result_images,
    valid_arguments,
)
from protocol import codec, json_text
from protocol.frozen import frozen

_OPENAI_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
_STOP_REASONS: dict[str, Stop] = {
    "length": "max_tokens",
    "model_length": "max_tokens",
    "content_filter": "refusal",
    "sensitive": "refusal",
}
_WINDOW_FULL = "model_context_window_exceeded"
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
_OPAQUE_FIELDS = ("extra_content", "reasoning_opaque")
# These two keys of a sealed block are craze's own. Its other keys are sent as they are.
_FIELD_KEY, _CALLS_KEY = "reasoning_field", "call_fields"


def _build_request(target: ApiTarget, request: ModelRequest) -> ApiRequest:
    tools = [{"type": "function", "function": codec.to_json(tool)} for tool in request.tools]
    limit_name = (
        "max_completion_tokens" if _OPENAI_REASONING_MODEL.match(target.model) else "max_tokens"
    )
    settings = {
        "model": target.model,
        "stream": True,
        "stream_options": {"include_usage": True},
        limit_name: target.ceiling,
        "tools": tools or None,
    }
    if request.effort and target.driver == "openrouter":
        settings["reasoning"] = {"effort": request.effort}
    elif request.effort:
        settings["reasoning_effort"] = request.effort
    if target.driver == "openrouter" and target.model.lstrip("~").startswith("anthropic/"):
        settings["cache_control"] = {"type": "ephemeral"}  # Claude caches nothing unless asked to.
    headers = {"authorization": f"Bearer {target.key}"} if target.key else {}
    system = [json_text.dumps({"role": "system", "content": request.system})]
    sent = request_body(
        _ENCODER, target, settings, request.messages, system if request.system else ()
    )
    return ApiRequest("/chat/completions", headers, sent)


def _join(side: str, parts: Sequence[bytes]) -> bytes:
    return (
        b'{"role":"user","content":%b}' % _merge_user_contents(parts)
        if side == "user"
        else b",".join(parts)
    )


def _merge_user_contents(contents: Sequence[bytes]) -> bytes:
    """Join neighbouring user messages into one, as a plain string if none has an image.

    Some chat templates refuse two user messages in a row, and some servers refuse a list of parts.
    """
    if all(content.startswith(b'"') for content in contents):
        return b'"%b"' % b"\\n\\n".join(content[1:-1] for content in contents)
    parts = (b'{"type":"text","text":%b}' % c if c.startswith(b'"') else c for c in contents)
    return b"[%b]" % b",".join(parts)


def _encode(target: ApiTarget, message: ChatMessage) -> bytes:
    """Encode a message. For a user's, encode only the content: `_join` merges and wraps those."""
    if message.role == "assistant":
        return json_text.dumps(_assistant(target, message))
    if message.role == "tool":
        return json_items(_results(message))
    if any(isinstance(block, Image) for block in message.content):
        return json_items(_parts(message.content))
    return json_text.dumps("\n\n".join(b.text for b in message.content if isinstance(b, TextPart)))


def _parts(blocks: Sequence[Block]) -> Iterator[object]:
    for block in blocks:
        if isinstance(block, Image):
            yield {"type": "image_url", "image_url": {"url": data_url(block)}}
        elif isinstance(block, TextPart):
            yield {"type": "text", "text": block.text}


def _results(message: ChatMessage) -> Iterator[object]:
    for block in message.content:
        if isinstance(block, ToolResult):
            yield {"role": "tool", "tool_call_id": block.call_id, "content": block.text}
    if images := result_images(message):
        yield {"role": "user", "content": list(_parts(images))}


def _assistant(target: ApiTarget, message: ChatMessage) -> object:
    encoded: dict[str, object] = {"role": "assistant", "content": message.text}
    call_fields: dict[str, Any] = {}
    for block in message.content:
        if isinstance(block, Reasoning):
            own: dict[str, Any] = json_object(block.sealed) or {}
            call_fields |= own.pop(_CALLS_KEY, {})
            if (name := own.pop(_FIELD_KEY, _usual_reasoning_field(target))) and block.text:
                encoded[name] = block.text
            encoded |= own
    if message.calls:
        encoded["tool_calls"] = [
            {
                **call_fields.get(call.id, {}),
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": valid_arguments(call)},
            }
            for call in message.calls
        ]
    return encoded


def _usual_reasoning_field(target: ApiTarget) -> str:
    return "reasoning" if target.driver == "openrouter" else "reasoning_content"


@frozen
class _Function:
    name: str = ""
    arguments: object = ""


@frozen
class _CallFragment:
    index: int | None = None
    id: str = ""
    type: str = ""
    function: _Function = field(default_factory=_Function)
    own: Mapping[str, object] = codec.leftovers()


@frozen
class _Delta:
    SNAKE_CASE = True
    content: object = ""
    """Text, or from Mistral and some gateways a list of parts."""
    refusal: str = ""
    reasoning_details: tuple[Mapping[str, object], ...] = ()
    tool_calls: tuple[_CallFragment, ...] = ()
    own: Mapping[str, object] = codec.leftovers()

    @property
    def is_empty(self) -> bool:
        own = map(self.own.get, (*_REASONING_FIELDS, *_OPAQUE_FIELDS))
        return not any((self.content, self.refusal, self.reasoning_details, self.tool_calls, *own))


@frozen
class _Usage:
    SNAKE_CASE = True
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_cache_hit_tokens: int = 0
    """DeepSeek's name for the cached tokens."""
    cached_tokens: int = 0
    """Kimi's name for them."""
    prompt_tokens_details: TokenDetails = field(default_factory=TokenDetails)
    completion_tokens_details: TokenDetails = field(default_factory=TokenDetails)

    def usage(self) -> TokenUsage:
        details = self.prompt_tokens_details
        cached = details.cached_tokens or self.prompt_cache_hit_tokens or self.cached_tokens
        return usage_of(
            self.prompt_tokens,
            replace(details, cached_tokens=cached),
            self.completion_tokens,
            self.completion_tokens_details,
        )


@frozen
class _Choice:
    SNAKE_CASE = True
    delta: _Delta = field(default_factory=_Delta)
    finish_reason: str = ""
    usage: _Usage | None = None
    """Kimi puts it here."""


@frozen
class _Chunk:
    choices: tuple[_Choice, ...] = ()
    usage: _Usage | None = None


@dataclass
class _OpenCall:
    index: int | None
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    own: dict[str, object] = field(default_factory=dict)


def _content_parts(content: object) -> Iterator[tuple[bool, str]]:
    """Yield each piece of a delta's content, after whether it is a thought. Raises `BadReply`."""
    match content:
        case str(text) | {"text": str(text)}:
            yield False, text
        case list(parts):
            yield from (piece for part in parts for piece in _content_parts(part))
        case {"type": "thinking", "thinking": inner} | {"type": "reasoning", "summary": inner}:
            yield from ((True, text) for _, text in _content_parts(inner))
        case dict() | None:  # A citation, or another part with no text.
            pass
        case _:
            raise BadReply("a delta's content is not text")


class _Reader(ReplyReader):
    def __init__(self, target: ApiTarget) -> None:
        super().__init__(target)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._details: list[dict[str, object]] = []
        self._calls: list[_OpenCall] = []
        self._own: dict[str, object] = {}
        self._usual_field = _usual_reasoning_field(target)
        self._finish = ""
        self._refused = False
        self._usage: TokenUsage | None = None

    def read(self, data: bytes) -> bool:
        if data == b"[DONE]":
            self.ended = True
            return True
        document = event_object(data)
        if document.get("error") or document.get("object") == "error":
            raise ApiErrorBody(document)
        chunk = codec.from_json(_Chunk, document)
        choice = chunk.choices[0] if chunk.choices else _Choice()
        if usage := chunk.usage or choice.usage:
            self._usage = usage.usage()
        if choice.delta.is_empty and not choice.finish_reason:
            return False
        self._add(choice.delta)
        self._finish = choice.finish_reason or self._finish
        if self._finish == _WINDOW_FULL:
            raise ApiErrorBody(_WINDOW_FULL)
        if self._finish in ("error", "network_error"):
            raise ApiErrorBody("the reply broke off")
        return True

    def is_whole(self) -> bool:
        """Some servers omit `[DONE]`, so a finish reason with the usage also ends the reply."""
        return self.ended or bool(self._finish and self._usage)

    def step(self) -> ModelStep:
        call_fields = {call.id: call.own for call in self._calls if call.own}
        lists = {"reasoning_details": self._details, _CALLS_KEY: call_fields}
        own = self._own | {name: value for name, value in lists.items() if value}
        sealed = json_text.dumps(own).decode() if own else ""
        thought = "".join(self._reasoning)
        blocks: list[Block] = [Reasoning(thought, self.origin, sealed)] if thought or sealed else []
        blocks.append(TextPart("".join(self._text)))
        blocks += (
            ModelToolCall(call.id, call.name, "".join(call.arguments)) for call in self._calls
        )
        stop = "refusal" if self._refused else _STOP_REASONS.get(self._finish, "end_turn")
        return finish_step(blocks, stop, self._usage or TokenUsage())

    def _add(self, delta: _Delta) -> None:
        for name in _REASONING_FIELDS:  # Some servers send the same thought under two names.
            if (thought := delta.own.get(name)) and isinstance(thought, str):
                self._add_thought(thought, name)
                break
        for is_thought, text in (*_content_parts(delta.content), (False, delta.refusal)):
            if is_thought:
                self._add_thought(text, "")
            else:
                self._text.append(text)
                self._show(TextDelta, text)
        self._own |= {name: delta.own[name] for name in _OPAQUE_FIELDS if delta.own.get(name)}
        self._refused |= bool(delta.refusal)
        for detail in delta.reasoning_details:
            self._add_detail(detail)
        for fragment in delta.tool_calls:
            call, given = self._call_for(fragment), fragment.function.arguments
            call.own |= {name: value for name, value in fragment.own.items() if value}
            call.name = call.name or fragment.function.name
            call.arguments.append(given if isinstance(given, str) else codec.encode(given).decode())

    def _add_thought(self, text: str, field_name: str) -> None:
        """Keep a thought, and the field that it goes back in. With no field it does not go back."""
        self._reasoning.append(text)
        self._show(ReasoningDelta, text)
        if field_name != self._usual_field:
            self._own[_FIELD_KEY] = field_name

    def _call_for(self, fragment: _CallFragment) -> _OpenCall:
        """Find or start a fragment's call.

        A new id starts one, as gateways reuse or omit indexes.
        """
        alike = (c for c in reversed(self._calls) if fragment.index in (None, c.index))
        call = next((c for c in alike if fragment.id in ("", c.id) or not c.id), None)
        if call is None:
            self._calls.append(call := _OpenCall(fragment.index, fragment.id))
        call.id = call.id or fragment.id
        return call

    def _add_detail(self, detail: Mapping[str, object]) -> None:
        """Join the pieces of a signed thought, which OpenRouter wants back as one."""
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(
            str(detail.get("type"))
        )
        last = self._details[-1] if self._details else {}
        if name and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            whole = f"{last.get(name) or ''}{detail.get(name) or ''}"
            last |= {key: value for key, value in detail.items() if value} | {name: whole}
        else:
            self._details.append(dict(detail))


_SIDES = {"user": "user", "tool": "tool", "assistant": "assistant"}
_ENCODER = RequestEncoder("messages", _SIDES, _encode, _join, needs_distinct_ids=False)
CHAT_COMPLETIONS = ModelApi(_build_request, _Reader)
