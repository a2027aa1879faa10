"""A conversation as request bytes. Each message is encoded once, so old bytes never change."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from craze.agents.native.wire.api import Target, json_object
from craze.agents.native.wire.conversation import (
    Block,
    Image,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)
from protocol import json_text

NO_VISION = "[An image is left out here, because this model does not take images.]"
RESULT_IMAGES = "These images belong to the tool results above."
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def encoded(
    messages: Iterable[Message], target: Target, encode: Callable[[Message], bytes]
) -> Iterator[tuple[str, bytes]]:
    """The role and the bytes of each message that has anything to say to `target`."""
    key = (target.driver, target.origin, target.vision)
    for message in messages:
        if (data := message.encodings.get(key)) is None:
            fitted = _fitted(message, target)
            data = message.encodings[key] = encode(fitted) if fitted.content else b""
        if data:
            yield message.role, data


def items(values: Iterable[object]) -> bytes:
    """The members of a JSON list, without its brackets."""
    return b",".join(map(json_text.dumps, values))


def body(settings: Mapping[str, object], name: str, history: Iterable[bytes]) -> bytes:
    """The settings that are not None, then the history: a request starts with the one before."""
    head = json_text.dumps({key: value for key, value in settings.items() if value is not None})
    return b'%b,"%b":[%b]}' % (head[:-1], name.encode(), b",".join(history))


def arguments(call: ToolCall) -> str:
    """Services parse the calls in a history, and one that does not parse would fail them all."""
    return "{}" if json_object(call.arguments) is None else call.arguments


def portable_id(call_id: str) -> str:
    """Another provider's ids may have characters, or a length, that this one refuses."""
    if _PORTABLE_ID.fullmatch(call_id):
        return call_id
    return "call_" + hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:24]


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def result_images(message: Message) -> list[Block]:
    """For an API whose results hold only text: the content of a user message to follow them."""
    images = [i for block in message.content if isinstance(block, ToolResult) for i in block.images]
    return [Text(RESULT_IMAGES), *images] if images else []


def with_distinct_ids(messages: Sequence[Message]) -> Iterator[Message]:
    """Some servers number each step's calls afresh, and others refuse a repeated id."""
    seen: set[str] = set()
    renamed: dict[str, str] = {}
    for position, message in enumerate(messages):
        if message.role == "assistant":
            renamed = {c.id: f"{c.id}_{position}" for c in message.calls if c.id in seen}
            seen.update(call.id for call in message.calls)
        if renamed and message.role != "user":
            yield Message(message.role, tuple(_renamed(b, renamed) for b in message.content))
        else:
            yield message


def _renamed(block: Block, names: Mapping[str, str]) -> Block:
    if isinstance(block, ToolCall):
        return replace(block, id=names.get(block.id, block.id))
    if isinstance(block, ToolResult):
        return replace(block, call_id=names.get(block.call_id, block.call_id))
    return block


def _fitted(message: Message, target: Target) -> Message:
    blocks = [kept for block in message.content if (kept := _fitted_block(block, target))]
    while blocks and isinstance(blocks[-1], Reasoning):  # It must lead to something.
        blocks.pop()
    return Message(message.role, tuple(blocks))


def _fitted_block(block: Block, target: Target) -> Block | None:
    match block:
        case Text(text) if not text.strip():
            return None
        case Reasoning(origin=origin) if origin != target.origin:
            return None
        case Image() if not target.vision:
            return Text(NO_VISION)
        case ToolResult(images=images) if images and not target.vision:
            return replace(block, text=f"{block.text}\n{NO_VISION}".lstrip("\n"), images=())
        case _:
            return block
