"""Anthropic's Messages API."""

import json
from collections.abc import Iterator

from tests.lab.model.script import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Conversation,
    Json,
    Reply,
    new_id,
    text_of,
)


def read_messages(body: Json) -> Conversation:
    chat = Conversation({t["name"]: t.get("input_schema") or {} for t in body.get("tools") or []})
    for message in body["messages"]:
        if message["role"] != "user":
            continue
        content = message["content"]
        for block in content if isinstance(content, list) else [{"text": content}]:
            if block.get("type") == "tool_result":
                chat.results.append(text_of(block.get("content", "")))
            else:
                chat.add_user(block.get("text", ""))
    return chat


def whole_messages(reply: Reply, model: str) -> Json:
    content: list[Json] = []
    if reply.thought:
        content.append({"type": "thinking", "thinking": reply.thought, "signature": "lab"})
    if call := reply.call:
        content.append(
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        )
    else:
        content.append({"type": "text", "text": reply.text})
    return {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if reply.call else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
    }


def message_deltas(block: Json, reply: Reply) -> Iterator[Json]:
    if block["type"] == "thinking":
        yield {"type": "thinking_delta", "thinking": block["thinking"]}
        yield {"type": "signature_delta", "signature": block["signature"]}
    elif block["type"] == "tool_use":
        yield {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        yield from ({"type": "text_delta", "text": piece} for piece in reply.pieces())


def stream_messages(reply: Reply, model: str) -> Iterator[Json]:
    message = whole_messages(reply, model)
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        blank = {k: type(v)() for k, v in block.items() if k not in ("type", "id", "name")}
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        for delta in message_deltas(block, reply):
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}
