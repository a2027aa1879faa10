"""OpenAI's Chat Completions API, as gateways and local servers speak it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from craze.llm.api.errors import ApiErrorBody
from craze.llm.api.interface import (
    ApiRequest,
    ApiTarget,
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
_STOP_REASONS: dict[str, Stop] = {"length": "max_tokens", "content_filter": "refusal"}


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
    for block in message.content:
        if isinstance(block, Reasoning) and block.text:
            encoded["reasoning" if target.driver == "openrouter" else "reasoning_content"] = (
                block.text
            )
        if isinstance(block, Reasoning):
            encoded |= json_object(block.sealed) or {}
    if message.calls:
        encoded["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": valid_arguments(call)},
            }
            for call in message.calls
        ]
    return encoded


@frozen
class _Function:
    name: str = ""
    arguments: object = ""


@frozen
class _CallFragment:
    index: int | None = None
    id: str = ""
    function: _Function = field(default_factory=_Function)


@frozen
class _Delta:
    SNAKE_CASE = True
    content: str = ""
    refusal: str = ""
    reasoning: str = ""
    reasoning_content: str = ""
    reasoning_details: tuple[Mapping[str, object], ...] = ()
    tool_calls: tuple[_CallFragment, ...] = ()


@frozen
class _Choice:
    SNAKE_CASE = True
    delta: _Delta = field(default_factory=_Delta)
    finish_reason: str = ""


@frozen
class _Usage:
    SNAKE_CASE = True
    prompt_tokens: int = 0
    completion_tokens: int = 0
    prompt_tokens_details: TokenDetails = field(default_factory=TokenDetails)
    completion_tokens_details: TokenDetails = field(default_factory=TokenDetails)

    def usage(self) -> TokenUsage:
        return usage_of(
            self.prompt_tokens,
            self.prompt_tokens_details,
            self.completion_tokens,
            self.completion_tokens_details,
        )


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


class _Reader(ReplyReader):
    def __init__(self, target: ApiTarget) -> None:
        super().__init__(target)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._details: list[dict[str, object]] = []
        self._calls: list[_OpenCall] = []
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
        if chunk.usage:
            self._usage = chunk.usage.usage()
        if not chunk.choices or chunk.choices[0] == _Choice():
            return False
        self._add(chunk.choices[0].delta)
        self._finish = chunk.choices[0].finish_reason or self._finish
        if self._finish in ("error", "network_error"):
            raise ApiErrorBody("the reply broke off")
        return True

    def is_whole(self) -> bool:
        """Some servers omit `[DONE]`, so a finish reason with the usage also ends the reply."""
        return self.ended or bool(self._finish and self._usage)

    def step(self) -> ModelStep:
        details = {"reasoning_details": self._details}
        sealed = json_text.dumps(details).decode() if self._details else ""
        thought = "".join(self._reasoning)
        blocks: list[Block] = [Reasoning(thought, self.origin, sealed)] if thought or sealed else []
        blocks.append(TextPart("".join(self._text)))
        blocks += (
            ModelToolCall(call.id, call.name, "".join(call.arguments)) for call in self._calls
        )
        stop = "refusal" if self._refused else _STOP_REASONS.get(self._finish, "end_turn")
        return finish_step(blocks, stop, self._usage or TokenUsage())

    def _add(self, delta: _Delta) -> None:
        self._reasoning.append(delta.reasoning_content or delta.reasoning)
        self._show(ReasoningDelta, self._reasoning[-1])
        self._text.append(delta.content + delta.refusal)
        self._show(TextDelta, self._text[-1])
        self._refused |= bool(delta.refusal)
        for detail in delta.reasoning_details:
            self._add_detail(detail)
        for fragment in delta.tool_calls:
            call, given = self._call_for(fragment), fragment.function.arguments
            call.name = call.name or fragment.function.name
            call.arguments.append(given if isinstance(given, str) else codec.encode(given).decode())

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
