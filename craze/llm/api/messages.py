"""The types of a conversation with a model, which are the same for every API.

The transcript stores `ChatMessage` and `TokenUsage` as they are, so no field may be renamed.
"""

from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import Literal, TypeAlias

from craze.errors import Failure
from protocol.codec import member
from protocol.frozen import frozen


@frozen
class TextPart:
    TAG = ("type", "text")
    text: str
    phase: str = ""
    """The Responses API's mark for commentary or a final answer, which must be sent back."""


@frozen
class Image:
    TAG = ("type", "image")
    SNAKE_CASE = True
    media_type: str
    data: str
    """The image's bytes in base64."""


@frozen
class Reasoning:
    """A model's thinking. It goes back unchanged, and only to the model that produced it."""

    TAG = ("type", "reasoning")
    text: str
    origin: str = ""
    """The model that produced it, as `provider/wire-id`."""
    sealed: str = ""
    """The service's own signed or encrypted form, as JSON text. Keep it whole or drop the block."""


@frozen
class ModelToolCall:
    TAG = ("type", "tool_call")
    id: str
    name: str
    arguments: str
    """JSON text as the model wrote it, so it may not parse."""


@frozen
class ToolResult:
    TAG = ("type", "tool_result")
    SNAKE_CASE = True
    call_id: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


Block: TypeAlias = TextPart | Image | Reasoning | ModelToolCall | ToolResult


@frozen
class ChatMessage:
    """One message. A `tool` message directly follows an assistant's, and answers all its calls."""

    role: Literal["user", "assistant", "tool"]
    content: tuple[Block, ...]

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.content if isinstance(block, TextPart))

    @cached_property
    def calls(self) -> tuple[ModelToolCall, ...]:
        return tuple(block for block in self.content if isinstance(block, ModelToolCall))

    @cached_property
    def memo(self) -> dict[Hashable, object]:
        """On a conversation's first message, the request encoder's cache of the history."""
        return {}


@frozen
class ToolSpec:
    name: str
    description: str
    parameters: Mapping[str, object]
    """A JSON Schema."""


@frozen(kw_only=True)
class ModelRequest:
    system: str
    messages: Sequence[ChatMessage]
    tools: Sequence[ToolSpec] = ()
    effort: str = ""
    session_id: str = ""
    """Routes the request to the provider's cache of this conversation."""


@frozen
class TextDelta:
    text: str


@frozen
class ReasoningDelta:
    text: str


Delta: TypeAlias = TextDelta | ReasoningDelta


@frozen
class TokenUsage:
    """Token counts. `input` leaves out both cache counts, and `output` includes `reasoning`."""

    SNAKE_CASE = True
    input: int = member(0, always=True)
    output: int = member(0, always=True)
    reasoning: int = member(0, always=True)
    cache_read: int = member(0, always=True)
    cache_creation: int = member(0, always=True)

    @property
    def context(self) -> int:
        """The size of the conversation, this reply included."""
        return self.input + self.cache_read + self.cache_creation + self.output


Stop: TypeAlias = Literal["end_turn", "tool_use", "max_tokens", "refusal"]


@frozen
class ModelStep:
    """One whole reply. `stop` is `tool_use` exactly when it has calls, and their ids differ."""

    message: ChatMessage
    stop: Stop
    usage: TokenUsage


ErrorKind: TypeAlias = Literal[
    "auth",
    "quota",
    "rate_limit",
    "overflow",
    "not_found",
    "bad_request",
    "server",
    "network",
    "timeout",
    "truncated",
    "malformed",
    "empty",
]
_ERROR_CLASSES: Mapping[ErrorKind, str] = {
    "auth": "auth",
    "not_found": "model_not_found",
    "overflow": "context_too_large",
    "timeout": "deadline_exceeded",
    "empty": "empty_step",
}


class ModelError(Failure):
    """A request failed. The text is one line that names the provider and holds no key."""

    def __init__(
        self,
        message: str,
        kind: ErrorKind,
        *,
        status: int = 0,
        code: str = "",
        retryable: bool = False,
        resets_in: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.error_class = _ERROR_CLASSES.get(kind, "provider")
        """The control protocol's name for the kind."""
        self.status = status
        self.code = code
        self.retryable = retryable
        self.resets_in = resets_in
        """Seconds until the service will take requests again, when it said."""

    @property
    def is_usage_limit(self) -> bool:
        """Whether waiting would mend it, which is not so of an unpaid bill."""
        is_unpaid = self.status == 402 or self.code in ("insufficient_quota", "billing_error")
        return self.kind in ("rate_limit", "quota") and not (is_unpaid and self.resets_in is None)


OnDeltas: TypeAlias = Callable[[Sequence[Delta]], Awaitable[None]]
"""Receives the deltas of one network read. The stream waits until it returns."""

ModelStream: TypeAlias = Callable[[ModelRequest, OnDeltas], Awaitable[ModelStep]]
"""Makes one request to one model, with no retry. Raises `ModelError`. Cancel it to hang up."""
