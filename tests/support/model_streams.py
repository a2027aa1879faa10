"""A scripted reply as the events of each wire API."""

import hashlib
import json

STOPS = {
    "anthropic": {},
    "chat": {
        "end_turn": "stop",
        "tool_use": "tool_calls",
        "max_tokens": "length",
        "refusal": "content_filter",
    },
    "responses": {"max_tokens": "max_output_tokens", "refusal": "content_filter"},
}
PINGS = {"anthropic": {"type": "ping"}, "chat": b": ping\n\n", "responses": {"type": "keepalive"}}
FAULTS = {
    "anthropic": {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    "chat": {"error": {"code": 502, "message": "Overloaded"}},
    "responses": {"type": "error", "code": "server_error", "message": "Overloaded"},
}


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def signature(body, thinking, earlier):
    """Of the thought and its model, then of all that came before it."""
    context = digest(body.get("system"), body.get("tools"), earlier)
    return f"{digest(body['model'], thinking)}.{context}"


def framed(event):
    """Bytes and `[DONE]` pass as they are."""
    if isinstance(event, bytes):
        return event
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def is_text(event):
    return isinstance(event, dict) and (
        event.get("type") == "response.output_text.delta"
        or (isinstance(event.get("delta"), dict) and "text" in event["delta"])
        or any(choice["delta"].get("content") for choice in event.get("choices", ()))
    )


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def anthropic(reply, body):
    counts = {"input_tokens": reply.input, "cache_read_input_tokens": reply.cached}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
    usage = {**counts, "cache_creation_input_tokens": 0, "output_tokens": 1}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    for index, (start, deltas) in enumerate(_anthropic_blocks(reply, body)):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": reply.stop, "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": reply.output}}
    yield {"type": "message_stop"}


def _anthropic_blocks(reply, body):
    if reply.thinking:
        signed = signature(body, reply.thinking, body["messages"])
        deltas = [{"type": "thinking_delta", "thinking": t} for t in halves(reply.thinking)]
        deltas.append({"type": "signature_delta", "signature": signed})
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if reply.pieces:
        yield (
            {"type": "text", "text": ""},
            [{"type": "text_delta", "text": t} for t in reply.pieces],
        )
    for call in reply.calls:
        deltas = [{"type": "input_json_delta", "partial_json": t} for t in halves(call.json)]
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas


def chat(reply, body):
    head = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": body["model"]}

    def chunk(delta, finish=None):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant", "content": ""})
    yield from (chunk({"reasoning_content": text}) for text in halves(reply.thinking) if text)
    yield from (chunk({"content": text}) for text in reply.pieces)
    for index, call in enumerate(reply.calls):
        start = {"id": call.id, "type": "function", "function": {"name": call.name}}
        for part in (start, *({"function": {"arguments": t}} for t in halves(call.json))):
            yield chunk({"tool_calls": [{"index": index, **part}]})
    yield chunk({}, STOPS["chat"][reply.stop])
    usage = {
        "prompt_tokens": reply.input + reply.cached,
        "completion_tokens": reply.output,
        "total_tokens": reply.input + reply.cached + reply.output,
        "prompt_tokens_details": {"cached_tokens": reply.cached},
    }
    yield {**head, "choices": [], "usage": usage}
    yield "[DONE]"


def responses(reply, body):
    for number, event in enumerate(_response_events(reply, body)):
        yield {**event, "sequence_number": number}


def _response_events(reply, body):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": body["model"]}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "output": []}
    yield {"type": "response.created", "response": head}
    for index, (item, kind, pieces, more) in enumerate(_response_items(reply, body)):
        place = {"output_index": index}
        emptied = {"summary": [], "encrypted_content": None, "content": [], "arguments": ""}
        begun = {key: emptied.get(key, value) for key, value in item.items()}
        yield {"type": "response.output_item.added", **place, "item": begun}
        for piece in pieces:
            delta = {"item_id": item["id"], "delta": piece, **more}
            yield {"type": f"response.{kind}.delta", **place, **delta}
        yield {"type": "response.output_item.done", **place, "item": item}
    usage = {
        "input_tokens": reply.input + reply.cached,
        "output_tokens": reply.output,
        "total_tokens": reply.input + reply.cached + reply.output,
        "input_tokens_details": {"cached_tokens": reply.cached, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    if reason := STOPS["responses"].get(reply.stop):
        ending = {**head, "usage": usage, "incomplete_details": {"reason": reason}}
        yield {"type": "response.incomplete", "response": ending}
    else:
        yield {"type": "response.completed", "response": {**head, "usage": usage}}


def _response_items(reply, body):
    if reply.thinking:
        name = f"rs_{len(body['input'])}"
        summary = [{"type": "summary_text", "text": reply.thinking}]
        sealed = digest(body["model"], name, summary)
        item = {"type": "reasoning", "id": name, "summary": summary, "encrypted_content": sealed}
        yield item, "reasoning_summary_text", halves(reply.thinking), {"summary_index": 0}
    if reply.pieces:
        part = {"type": "output_text", "text": "".join(reply.pieces), "annotations": []}
        item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        more = {"content_index": 0, "logprobs": []}
        yield {**item, "content": [part]}, "output_text", reply.pieces, more
    for call in reply.calls:
        item = {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id}
        item |= {"name": call.name, "arguments": call.json}
        yield item, "function_call_arguments", halves(call.json), {}


STREAMS = {"anthropic": anthropic, "chat": chat, "responses": responses}
