"""Making a message acceptable to a service, whichever one it came from."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from craze.llm.api.interface import ApiTarget, json_object
from craze.llm.api.messages import (
    Block,
    ChatMessage,
    Image,
    ModelToolCall,
    Reasoning,
    TextPart,
    ToolResult,
)
from protocol import json_text

NO_VISION = "[An image is left out here, because this model does not take images.]"
RESULT_IMAGES = "These images belong to the tool results above."
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def items(values: Iterable[object]) -> bytes:
    """The members of a JSON list, without its brackets."""
    return b",".join(map(json_text.dumps, values))


def arguments(call: ModelToolCall) -> str:
    """Services parse the calls in a history, and one that does not parse would fail them all."""
    return "{}" if json_object(call.arguments) is None else call.arguments


def portable_id(call_id: str) -> str:
    """Another provider's ids may have characters, or a length, that this one refuses."""
    if _PORTABLE_ID.fullmatch(call_id):
        return call_id
    return "call_" + hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:24]


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def result_images(message: ChatMessage) -> list[Block]:
    """For an API whose results hold only text: the content of a user message to follow them."""
    images = [i for block in message.content if isinstance(block, ToolResult) for i in block.images]
    return [TextPart(RESULT_IMAGES), *images] if images else []


def with_ids(message: ChatMessage, new_ids: Mapping[str, str]) -> ChatMessage:
    return ChatMessage(message.role, tuple(_renamed(block, new_ids) for block in message.content))


def _renamed(block: Block, names: Mapping[str, str]) -> Block:
    if isinstance(block, ModelToolCall):
        return replace(block, id=names.get(block.id, block.id))
    if isinstance(block, ToolResult):
        return replace(block, call_id=names.get(block.call_id, block.call_id))
    return block


def fitted(message: ChatMessage, target: ApiTarget) -> ChatMessage:
    """Without what `target` cannot take: others' reasoning, blank text, images if it is blind."""
    blocks = [kept for block in message.content if (kept := _fitted_block(block, target))]
    while blocks and isinstance(blocks[-1], Reasoning):  # It must lead to something.
        blocks.pop()
    return ChatMessage(message.role, tuple(blocks))


def _fitted_block(block: Block, target: ApiTarget) -> Block | None:
    match block:
        case TextPart(text) if not text.strip():
            return None
        case Reasoning(origin=origin) if origin != target.origin:
            return None
        case Image() if not target.vision:
            return TextPart(NO_VISION)
        case ToolResult(images=images) if images and not target.vision:
            return replace(block, text=f"{block.text}\n{NO_VISION}".lstrip("\n"), images=())
        case _:
            return block
