"""OpenAI's Responses API, with a key or on a ChatGPT plan. Nothing is stored at the service."""

from collections.abc import Iterator, Sequence
from dataclasses import field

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
    portable_id,
    request_body,
    result_images,
    valid_arguments,
)
from protocol import codec
from protocol.frozen import frozen

_NAMESPACE = {"type": "namespace", "name": "craze", "description": "The tools of craze's agent."}
_BEFORE_REASONING = ("gpt-3", "gpt-4")  # OpenAI refuses to be asked for these models' reasoning.


def _build_request(target: ApiTarget, request: ModelRequest) -> ApiRequest:
    tools = [{"type": "function", **codec.to_json(tool), "strict": False} for tool in request.tools]
    headers = {"authorization": f"Bearer {target.key}"} if target.key else {}
    reasons = not target.model.startswith(_BEFORE_REASONING)
    settings: dict[str, object] = {
        "model": target.model,
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"] if reasons else None,
        "reasoning": {"effort": request.effort, "summary": "auto"} if request.effort else None,
        "parallel_tool_calls": None if target.parallel_calls else False,
        "instructions": request.system,
    }
    if target.driver == "chatgpt":
        settings["tools"] = [{**_NAMESPACE, "tools": tools}] if tools else None
        headers |= {"session-id": request.session_id} if request.session_id else {}
    else:
        settings["tools"] = tools or None
        settings["max_output_tokens"] = target.ceiling
        settings["prompt_cache_key"] = request.session_id or None
    return ApiRequest(
        "/responses", headers, request_body(_ENCODER, target, settings, request.messages)
    )


def _join(_: str, parts: Sequence[bytes]) -> bytes:
    return b",".join(parts)


def _encode(target: ApiTarget, message: ChatMessage) -> bytes:
    if message.role == "user":
        return json_items([_user(message.content)])
    encoded = [item for block in message.content if (item := _item(target, block))]
    if images := result_images(message):
        encoded.append(_user(images))
    return json_items(encoded)


def _user(blocks: Sequence[Block]) -> object:
    return {"type": "message", "role": "user", "content": list(_parts(blocks))}


def _parts(blocks: Sequence[Block]) -> Iterator[object]:
    for block in blocks:
        if isinstance(block, Image):
            yield {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
        elif isinstance(block, TextPart):
            yield {"type": "input_text", "text": block.text}


def _item(target: ApiTarget, block: Block) -> object:
    match block:
        case TextPart(text, phase):
            encoded = {"role": "assistant", "content": [{"type": "output_text", "text": text}]}
            return {"type": "message", **encoded} | ({"phase": phase} if phase else {})
        case Reasoning(sealed=sealed):
            return json_object(sealed)
        case ModelToolCall(call_id, name):
            return {
                "type": "function_call",
                "call_id": portable_id(call_id),
                "name": name,
                "arguments": valid_arguments(block),
            } | ({"namespace": _NAMESPACE["name"]} if target.driver == "chatgpt" else {})
        case ToolResult(call_id, text):
            result_id = portable_id(call_id)
            return {"type": "function_call_output", "call_id": result_id, "output": text}
        case Image():
            return None


@frozen
class _Part:
    text: str = ""
    refusal: str = ""


@frozen
class _Item:
    SNAKE_CASE = True
    type: str = ""
    id: str = ""
    status: str = ""
    phase: str = ""
    content: tuple[_Part, ...] = ()
    summary: tuple[_Part, ...] = ()
    encrypted_content: str = ""
    call_id: str = ""
    name: str = ""
    arguments: str = ""


@frozen
class _Usage:
    SNAKE_CASE = True
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_details: TokenDetails = field(default_factory=TokenDetails)
    output_tokens_details: TokenDetails = field(default_factory=TokenDetails)

    def usage(self) -> TokenUsage:
        return usage_of(
            self.input_tokens,
            self.input_tokens_details,
            self.output_tokens,
            self.output_tokens_details,
        )


@frozen
class _Incomplete:
    reason: str = ""


@frozen
class _Response:
    SNAKE_CASE = True
    output: tuple[_Item, ...] = ()
    usage: _Usage = field(default_factory=_Usage)
    incomplete_details: _Incomplete = field(default_factory=_Incomplete)
    error: object = None


@frozen
class _Event:
    SNAKE_CASE = True
    output_index: int = 0
    summary_index: int = 0
    delta: str = ""
    item: _Item = field(default_factory=_Item)
    response: _Response = field(default_factory=_Response)


class _Reader(ReplyReader):
    def __init__(self, target: ApiTarget) -> None:
        super().__init__(target)
        self._items: dict[int, _Item] = {}
        self._streamed: dict[int, list[str]] = {}
        self._summary: tuple[int, int] | None = None
        self._stop: Stop = "end_turn"
        self._usage = TokenUsage()

    def read(self, data: bytes) -> bool:
        if data == b"[DONE]":
            return False
        document = event_object(data)
        match document.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                event = codec.from_json(_Event, document)
                self._streamed.setdefault(event.output_index, []).append(event.delta)
                self._show(TextDelta, event.delta)
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._on_reasoning(codec.from_json(_Event, document))
            case "response.output_item.added" | "response.function_call_arguments.delta":
                pass
            case "response.output_item.done":
                event = codec.from_json(_Event, document)
                self._on_item_done(event.output_index, event.item)
            case "response.completed":
                self._on_end(codec.from_json(_Event, document).response)
            case "response.incomplete":
                response = codec.from_json(_Event, document).response
                filtered = response.incomplete_details.reason == "content_filter"
                self._stop = "refusal" if filtered else "max_tokens"
                self._on_end(response)
            case "response.failed":
                raise ApiErrorBody(codec.from_json(_Event, document).response.error)
            case kind if kind == "error" or document.get("error"):
                raise ApiErrorBody(document)
            case _:
                return False
        return True

    def step(self) -> ModelStep:
        blocks = map(self._block, sorted({*self._items, *self._streamed}))
        refused = any(part.refusal for item in self._items.values() for part in item.content)
        return finish_step(filter(None, blocks), "refusal" if refused else self._stop, self._usage)

    def _on_reasoning(self, event: _Event) -> None:
        summary = (event.output_index, event.summary_index)
        gap = "" if self._summary in (None, summary) else "\n\n"
        self._summary = summary
        self._show(ReasoningDelta, gap + event.delta)

    def _on_item_done(self, index: int, item: _Item) -> None:
        self._items[index] = item
        if item.type == "message" and index not in self._streamed:
            self._show(TextDelta, _text_of(item))

    def _on_end(self, response: _Response) -> None:
        if not self._items:  # A server that does not stream its items lists them here.
            for index, item in enumerate(response.output):
                self._on_item_done(index, item)
        self._usage, self.ended = response.usage.usage(), True

    def _block(self, index: int) -> Block | None:
        item = self._items.get(index, _Item("message"))
        match item.type:
            case "message":
                return TextPart(
                    _text_of(item) or "".join(self._streamed.get(index, ())), item.phase
                )
            case "function_call" if item.status != "incomplete":
                return ModelToolCall(item.call_id, item.name, item.arguments)
            case "reasoning":
                text = "\n\n".join(part.text for part in item.summary or item.content)
                return Reasoning(text, self.origin, _sealed(item))
            case _:
                return None


def _text_of(item: _Item) -> str:
    return "".join(part.text + part.refusal for part in item.content)


def _sealed(item: _Item) -> str:
    """A reasoning item as it is sent back, or "" if it has no encrypted content.

    Without that content, the item would refer to one that the service never stored.
    """
    replayed = {
        "type": "reasoning",
        "id": item.id,
        "summary": [{"type": "summary_text", "text": part.text} for part in item.summary],
        "encrypted_content": item.encrypted_content,
    }
    return codec.encode(replayed).decode() if item.encrypted_content else ""


_SIDES = {"user": "user", "tool": "tool", "assistant": "assistant"}
_ENCODER = RequestEncoder("input", _SIDES, _encode, _join, needs_distinct_ids=True)
RESPONSES = ModelApi(_build_request, _Reader)
