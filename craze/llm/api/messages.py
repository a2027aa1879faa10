"""What the turn loop and a model say to each other, whichever API carries it.

The transcript stores `ChatMessage` and `TokenUsage` as they are, so their fields must last.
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
    """The Responses API's word for commentary or a final answer, which it wants back."""


@frozen
class Image:
    TAG = ("type", "image")
    SNAKE_CASE = True
    media_type: str
    data: str
    """Base64."""


@frozen
class Reasoning:
    """A model's thinking. It goes back unchanged, and only to the model that produced it."""

    TAG = ("type", "reasoning")
    text: str
    origin: str = ""
    """`provider/wire-id`."""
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
    """A `tool` message follows the assistant's at once, and answers every one of its calls."""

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
        """Where the wire keeps the bytes of the conversation that this message opens."""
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
    """Tokens. `input` leaves out both cache counts, and `output` includes `reasoning`."""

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
    """A whole reply. It stops with `tool_use` exactly when it has calls, each with its own id."""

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


OnDeltas: TypeAlias = Callable[[Sequence[Delta]], Awaitable[None]]
"""Gets what one network read brought. The stream waits for it."""

ModelStream: TypeAlias = Callable[[ModelRequest, OnDeltas], Awaitable[ModelStep]]
"""One request to one model, never retried here. Raises `ModelError`; cancel it to hang up."""
