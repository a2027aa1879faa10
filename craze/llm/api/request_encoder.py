"""Encodes a conversation as a request's bytes, adapted to the model that will get it.

The bytes are cached, so each step encodes only the messages that it added.
"""

import hashlib
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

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


class RequestEncoder(NamedTuple):
    """How one API encodes a history, which it splits into runs of messages from the same side."""

    member: str
    """The name of the request's member that holds the history."""
    sides: Mapping[str, str]
    """The side of each role. Neighbouring messages of one side form a run."""
    encode: Callable[[ApiTarget, ChatMessage], bytes]
    join: Callable[[str, Sequence[bytes]], bytes]
    """Makes a run from its side and its encoded messages."""
    needs_distinct_ids: bool


def request_body(
    encoder: RequestEncoder,
    target: ApiTarget,
    settings: Mapping[str, object],
    messages: Sequence[ChatMessage],
    prefix: Sequence[bytes] = (),
) -> bytes:
    """Encode a request: the settings that are not None, then `prefix`, then the history.

    The history comes last, so that each request begins with the bytes of the one before.
    """
    memo, key = messages[0].memo, (target.driver, target.origin, target.vision)
    if not isinstance(history := memo.get(key), _History):
        memo.clear()
        history = memo[key] = _History(messages[0])
    head = json_text.dumps({name: value for name, value in settings.items() if value is not None})
    runs = [*prefix, *history.runs(encoder, target, messages[1:])] or [b""]
    runs[0] = b'%b,"%b":[%b' % (head[:-1], encoder.member.encode(), runs[0])
    runs[-1] += b"]}"
    return b",".join(runs)


class _History:
    """The messages of the last request, and their bytes."""

    def __init__(self, first: ChatMessage) -> None:
        # Copied, because the original holds this object. A cycle would keep the history in memory
        # long after a compaction.
        self._first = replace(first)
        self._messages: list[ChatMessage] = []
        self._runs: list[bytes] = []
        self._starts: list[int] = []
        self._first_uses: dict[str, int] = {}

    def runs(
        self, encoder: RequestEncoder, target: ApiTarget, later: Sequence[ChatMessage]
    ) -> list[bytes]:
        """Encode the first message and `later`, reusing the runs of the last request."""
        shared = self._keep_shared([self._first, *later])
        # The last run is redone, because the new messages may go on with it.
        kept = max(bisect_left(self._starts, shared) - 1, 0)
        start = self._starts[kept] if kept else 0
        del self._runs[kept:], self._starts[kept:]
        for side, grouped in groupby(self._encoded(encoder, target, start), lambda each: each[0]):
            _, positions, parts = zip(*grouped, strict=True)
            self._starts.append(positions[0])
            self._runs.append(encoder.join(side, parts))
        return self._runs

    def _keep_shared(self, messages: list[ChatMessage]) -> int:
        """Store `messages`, and return how many of the first are the same as last time."""
        shared = len(self._messages)
        if messages[:shared] != self._messages:  # The last request was a side question, or failed.
            pairs = enumerate(zip(messages, self._messages, strict=False))
            shared = next((n for n, (new, old) in pairs if new is not old), len(messages))
            self._first_uses = {i: n for i, n in self._first_uses.items() if n < shared}
        self._messages = messages
        for position, message in enumerate(messages[shared:], shared):
            for call in message.calls:
                self._first_uses.setdefault(call.id, position)
        return shared

    def _encoded(
        self, encoder: RequestEncoder, target: ApiTarget, start: int
    ) -> Iterator[tuple[str, int, bytes]]:
        for position, whole in enumerate(self._messages[start:], start):
            message = for_target(whole, target)
            if encoder.needs_distinct_ids:
                message = with_ids(message, self._new_ids(position - (message.role == "tool")))
            if message.content and (data := encoder.encode(target, message)):
                yield encoder.sides[message.role], position, data

    def _new_ids(self, position: int) -> Mapping[str, str]:
        """Rename the calls at `position` whose ids were used before.

        Some servers number each step's calls afresh, and others refuse a repeated id.
        """
        ids = (call.id for call in self._messages[position].calls)
        return {each: f"{each}_{position}" for each in ids if self._first_uses[each] < position}


def json_items(values: Iterable[object]) -> bytes:
    """Encode values as the members of a JSON list, without its brackets."""
    return b",".join(map(json_text.dumps, values))


def valid_arguments(call: ModelToolCall) -> str:
    """A call's arguments, or `{}` if they are not JSON, which would fail the whole request."""
    return "{}" if json_object(call.arguments) is None else call.arguments


def portable_id(call_id: str) -> str:
    """The call's id, or a hash of it if it has characters or a length that some service refuses."""
    if _PORTABLE_ID.fullmatch(call_id):
        return call_id
    return "call_" + hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:24]


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def result_images(message: ChatMessage) -> list[Block]:
    """The images of tool results as a user message's content, for APIs whose results are text."""
    images = [i for block in message.content if isinstance(block, ToolResult) for i in block.images]
    return [TextPart(RESULT_IMAGES), *images] if images else []


def with_ids(message: ChatMessage, new_ids: Mapping[str, str]) -> ChatMessage:
    """A copy of `message` whose tool calls and results use `new_ids`."""
    return ChatMessage(message.role, tuple(_renamed(block, new_ids) for block in message.content))


def _renamed(block: Block, names: Mapping[str, str]) -> Block:
    if isinstance(block, ModelToolCall):
        return replace(block, id=names.get(block.id, block.id))
    if isinstance(block, ToolResult):
        return replace(block, call_id=names.get(block.call_id, block.call_id))
    return block


def for_target(message: ChatMessage, target: ApiTarget) -> ChatMessage:
    """Remove what `target` would refuse: other models' reasoning, blank text, and maybe images."""
    blocks = [kept for block in message.content if (kept := _fitted_block(block, target))]
    # Services refuse reasoning that nothing follows.
    while blocks and isinstance(blocks[-1], Reasoning):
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
