"""What each model API must provide, and the helpers that their readers share."""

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
    """Where a request goes: one model at one service, with its key and its limits."""

    service: str
    """The provider's display name, for errors."""
    driver: Driver
    base_url: str
    key: str = field(default="", repr=False)
    model: str
    origin: str
    """`provider/wire-id`. Only reasoning with this origin is sent back."""
    ceiling: int
    """The most tokens that one reply may have."""
    vision: bool = False
    parallel_calls: bool = True
    idle_timeout: float = 300
    key_advice: str = ""
    """What to tell the user if the service rejects the key."""


class ApiRequest(NamedTuple):
    path: str
    headers: Mapping[str, str]
    body: bytes


class BadReply(Exception):
    """The stream broke the API's rules. The text quotes none of it."""


class ReplyReader(ABC):
    """Builds one reply from its events. It does no I/O."""

    def __init__(self, target: ApiTarget) -> None:
        self.origin = target.origin
        self.ended = False
        self._deltas: list[Delta] = []

    @abstractmethod
    def read(self, data: bytes) -> bool:
        """Handle one event, and return whether it was progress. A keep-alive is not."""

    @abstractmethod
    def step(self) -> ModelStep:
        """The finished reply. Call it only once `is_whole` is true."""

    def is_whole(self) -> bool:
        return self.ended

    def take_deltas(self) -> list[Delta]:
        """Return and forget the text that has arrived since the last call."""
        deltas, self._deltas = self._deltas, []
        return deltas

    def _show(self, kind: type[TextDelta | ReasoningDelta], text: str) -> None:
        if text and self._deltas and isinstance(self._deltas[-1], kind):
            self._deltas[-1] = kind(self._deltas[-1].text + text)
        elif text:
            self._deltas.append(kind(text))


class ModelApi(NamedTuple):
    """One API: `call` encodes a request, and `reader` makes the reader for its reply."""

    call: Callable[[ApiTarget, ModelRequest], ApiRequest]
    reader: Callable[[ApiTarget], ReplyReader]


def event_object(data: bytes) -> dict[str, object]:
    """Parse an event's data, which must be a JSON object. Raises `BadReply`."""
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
    """Parse `text` as a JSON object, or return None."""
    try:
        value = json_text.loads(text.encode(errors="replace"))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def finish_step(blocks: Iterable[Block], stop: Stop, usage: TokenUsage) -> ModelStep:
    """Check a reply's blocks and make its step. Raises `BadReply`.

    The stop reason follows the content, because services often give the wrong one.
    """
    content = tuple(kept for block in blocks if (kept := _kept_block(block, stop)))
    message = ChatMessage("assistant", content)
    # A negative count would lower the session's cost.
    usage = TokenUsage(*(max(count, 0) for count in astuple(usage)))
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


def _kept_block(block: Block, stop: Stop) -> Block | None:
    """Drop empty text, and a tool call that was refused or cut off. Give a bare call `{}`."""
    if isinstance(block, TextPart) and not block.text:
        return None
    if not isinstance(block, ModelToolCall):
        return block
    if stop == "refusal" or (stop == "max_tokens" and json_object(block.arguments) is None):
        return None
    return block if block.arguments.strip() else ModelToolCall(block.id, block.name, "{}")


@frozen
class TokenDetails:
    """The breakdown of a token count, as both of OpenAI's APIs give it."""

    SNAKE_CASE = True
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


def usage_of(
    sent: int, sent_details: TokenDetails, received: int, received_details: TokenDetails
) -> TokenUsage:
    """Convert OpenAI's counts, whose input total includes the cached tokens."""
    read, written = sent_details.cached_tokens, sent_details.cache_write_tokens
    uncached = max(sent - read - written, 0)
    return TokenUsage(uncached, received, received_details.reasoning_tokens, read, written)
