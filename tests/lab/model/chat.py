"""OpenAI's Chat Completions API."""

import json
import time
from collections.abc import Iterator

from tests.lab.model.script import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Call,
    Conversation,
    Json,
    Reply,
    new_id,
    text_of,
)

CHAT_USAGE = {
    "prompt_tokens": INPUT_TOKENS,
    "completion_tokens": OUTPUT_TOKENS,
    "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
}


def read_chat(body: Json) -> Conversation:
    functions = [tool["function"] for tool in body.get("tools") or []]
    chat = Conversation({f["name"]: f.get("parameters") or {} for f in functions})
    for message in body["messages"]:
        content = message.get("content") or ""
        if message["role"] == "tool":
            chat.results.append(text_of(content))
        elif message["role"] == "user":
            for part in content if isinstance(content, list) else [{"text": content}]:
                chat.add_user(part.get("text", ""))
    return chat


def chat_calls(call: Call) -> list[Json]:
    function = {"name": call.name, "arguments": json.dumps(call.arguments)}
    return [{"index": 0, "id": call.id, "type": "function", "function": function}]


def chat_head(kind: str, model: str) -> Json:
    return {"id": new_id("chatcmpl"), "object": kind, "created": int(time.time()), "model": model}


def whole_chat(reply: Reply, model: str) -> Json:
    message: Json = {"role": "assistant", "content": reply.text}
    if reply.call:
        message["tool_calls"] = chat_calls(reply.call)
    finish = "tool_calls" if reply.call else "stop"
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return chat_head("chat.completion", model) | {"choices": [choice], "usage": CHAT_USAGE}


def stream_chat(reply: Reply, model: str) -> Iterator[Json]:
    head = chat_head("chat.completion.chunk", model)

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant", "content": ""})
    if reply.thought:
        yield chunk({"reasoning_content": reply.thought})
    for piece in reply.pieces():
        yield chunk({"content": piece})
    if reply.call:
        yield chunk({"tool_calls": chat_calls(reply.call)})
    yield chunk({}, "tool_calls" if reply.call else "stop")
    yield head | {"choices": [], "usage": CHAT_USAGE}
