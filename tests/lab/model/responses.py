"""OpenAI's Responses API."""

import json
import time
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


def read_responses(body: Json) -> Conversation:
    named = [tool for tool in body.get("tools") or [] if "name" in tool]
    chat = Conversation({tool["name"]: tool.get("parameters") or {} for tool in named})
    items = body["input"]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("type", "").endswith("_call_output"):
            chat.results.append(text_of(item["output"]))
        elif item.get("role") == "user":
            chat.add_user(text_of(item["content"]))
    return chat


def whole_responses(reply: Reply, model: str) -> Json:
    output: list[Json] = []
    if reply.thought:
        summary = [{"type": "summary_text", "text": reply.thought}]
        output.append({"type": "reasoning", "id": new_id("rs"), "summary": summary})
    if reply.call:
        item: Json = {"type": "function_call", "id": new_id("fc"), "call_id": reply.call.id}
        namespace, _, name = reply.call.name.rpartition("/")  # Codex has one for each MCP server.
        item |= {"name": name, "arguments": json.dumps(reply.call.arguments)}
        item |= {"namespace": namespace} if namespace else {}
    else:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item = {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content}
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": int(time.time()),
        "model": model,
        "status": "completed",
        "output": [*output, item | {"status": "completed"}],
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def stream_responses(reply: Reply, model: str) -> Iterator[Json]:
    response = whole_responses(reply, model)
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": begun}
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        blank = {k: type(v)() for k, v in item.items() if k in ("content", "summary", "arguments")}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | blank}
        if item["type"] == "reasoning":
            at["summary_index"] = 0
            part = {"type": "summary_text", "text": ""}
            yield {"type": "response.reasoning_summary_part.added", **at, "part": part}
            yield {"type": "response.reasoning_summary_text.delta", **at, "delta": reply.thought}
        elif item["type"] == "message":
            at["content_index"] = 0
            part = item["content"][0] | {"text": ""}
            yield {"type": "response.content_part.added", **at, "part": part}
            for piece in reply.pieces():
                yield {"type": "response.output_text.delta", **at, "delta": piece}
        else:
            kind = "response.function_call_arguments.delta"
            yield {"type": kind, **at, "delta": item["arguments"]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}
