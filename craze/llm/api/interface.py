"""What each wire API provides: the call for a request, and a reader for the reply's events."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, field
from typing import Literal, NamedTuple, TypeAlias

from craze.llm.api.messages import (
    Block,
    ChatMessage,
    Delta,
    ModelRequest,
    ModelStep,
    ModelToolCall,
    ReasoningDelta,
    Stop,
    TextDelta,
    TextPart,
    TokenUsage,
)
from protocol import json_text
from protocol.frozen import frozen

Driver: TypeAlias = Literal[
    "openai-compat", "openrouter", "openai-responses", "anthropic", "chatgpt"
]


@frozen(kw_only=True)
class ApiTarget:
    """One model at one service."""

    service: str
    """The provider's name, for errors."""
    driver: Driver
    base_url: str
    key: str = field(default="", repr=False)
    model: str
    origin: str
    ceiling: int
    vision: bool = False
    parallel_calls: bool = True
    idle_timeout: float = 300
    key_advice: str = ""
    """What to do when the service rejects the key."""


class ApiRequest(NamedTuple):
    path: str
    headers: Mapping[str, str]
    body: bytes


class BadReply(Exception):
    """The stream broke the API's rules. The text quotes none of it."""


class Reader(ABC):
    """Folds one reply's events into a step. It does no I/O."""

    def __init__(self, target: ApiTarget) -> None:
        self.origin = target.origin
        self.ended = False
        self._deltas: list[Delta] = []

    @abstractmethod
    def read(self, data: bytes) -> bool:
        """Take one event, and say whether the reply advanced: a keep-alive does not."""

    @abstractmethod
    def step(self) -> ModelStep:
        """The reply, once it is whole."""

    def is_whole(self) -> bool:
        return self.ended

    def take_deltas(self) -> list[Delta]:
        deltas, self._deltas = self._deltas, []
        return deltas

    def _show(self, kind: type[TextDelta | ReasoningDelta], text: str) -> None:
        if text and self._deltas and isinstance(self._deltas[-1], kind):
            self._deltas[-1] = kind(self._deltas[-1].text + text)
        elif text:
            self._deltas.append(kind(text))


class ModelApi(NamedTuple):
    call: Callable[[ApiTarget, ModelRequest], ApiRequest]
    reader: Callable[[ApiTarget], Reader]


def event_object(data: bytes) -> dict[str, object]:
    try:
        event = json_text.loads(data)
    except json_text.PastLimit as limit:
        raise BadReply(str(limit)) from None
    except ValueError:
        raise BadReply("an event is not valid JSON") from None
    if not isinstance(event, dict):
        raise BadReply("an event is not a JSON object")
    return event


def json_object(text: str) -> dict[str, object] | None:
    try:
        value = json_text.loads(text.encode(errors="replace"))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def settle(blocks: Iterable[Block], stop: Stop, usage: TokenUsage) -> ModelStep:
    """The step, judged by its content: services often give the wrong reason for a stop."""
    content = tuple(kept for block in blocks if (kept := _settled(block, stop)))
    message = ChatMessage("assistant", content)
    usage = TokenUsage(*(max(count, 0) for count in astuple(usage)))  # Or it would refund a cost.
    ids = [call.id for call in message.calls]
    if not all(ids):
        raise BadReply("a tool call has no id")
    if len(set(ids)) < len(ids):
        raise BadReply("two tool calls have the same id")
    if not all(call.name for call in message.calls):
        raise BadReply("a tool call has no name")
    if ids:
        return ModelStep(message, "tool_use", usage)
    return ModelStep(message, "end_turn" if stop == "tool_use" else stop, usage)


def _settled(block: Block, stop: Stop) -> Block | None:
    if isinstance(block, TextPart) and not block.text:
        return None
    if not isinstance(block, ModelToolCall):
        return block
    if stop == "refusal" or (stop == "max_tokens" and json_object(block.arguments) is None):
        return None
    return block if block.arguments.strip() else ModelToolCall(block.id, block.name, "{}")
