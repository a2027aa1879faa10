"""The messages of a turn: the prompt, steering, the cancel, and the result."""

from typing import TypeAlias

from protocol.acp.calls import AcpCall
from protocol.codec import member
from protocol.frozen import frozen


@frozen
class TextBlock:
    TAG = ("type", "text")
    text: str


@frozen
class ImageBlock:
    TAG = ("type", "image")
    data: str
    mime_type: str


Block: TypeAlias = TextBlock | ImageBlock


@frozen
class Prompt(AcpCall):
    METHOD = "session/prompt"
    session_id: str
    prompt: tuple[Block, ...]


@frozen
class Steer(AcpCall):
    """An extension: text for the running turn. The reply's `outcome` is `injected` if it was."""

    METHOD = "_session/steering"
    session_id: str
    prompt: tuple[Block, ...]
    meta: object = member(None, name="_meta")


@frozen
class Cancel(AcpCall):
    METHOD = "session/cancel"
    session_id: str


@frozen
class PromptResult:
    stop_reason: str = "end_turn"
    usage: object = None
    meta: object = member(None, name="_meta")


@frozen
class Tokens:
    """The `usage` of a result."""

    input_tokens: int = 0
    output_tokens: int = 0
    thought_tokens: int = 0
    cached_read_tokens: int = 0
    cached_write_tokens: int = 0
