"""What the real services refuse in a request, and the request as plain parts for assertions."""

import json
import re
from itertools import pairwise
from typing import NamedTuple

from tests.support.model_streams import digest, signature

BINDING_BETA = "thinking-binding-controls-2026-08-01"
NOT_ON_A_PLAN = {"max_output_tokens", "temperature", "top_p", "prompt_cache_key", "metadata"}


class Refused(Exception):
    """The service would answer 400."""


class Part(NamedTuple):
    """`kind` is user, image, assistant, thinking, call or result."""

    kind: str
    text: str
    id: str = ""
    name: str = ""


def need(condition, complaint):
    if not condition:
        raise Refused(complaint)


def check_pairs(parts):
    """Each call gets one result, before anything else is said."""
    owed, answering = [], False
    for part in parts:
        if part.kind == "result":
            need(part.id in owed, f"the result {part.id} answers no open call")
            owed.remove(part.id)
            answering = bool(owed)
        elif part.kind == "call" and not answering:
            need(part.id and part.id not in owed, "a call's id is empty or repeated")
            need(isinstance(json.loads(part.text), dict), "a call's arguments are no object")
            owed.append(part.id)
        elif part.kind != "image":
            may_go_on = part.kind in ("assistant", "thinking") and not answering
            need(not owed or may_go_on, f"the calls {owed} have no result")
    need(not owed, f"the calls {owed} have no result")
    said = [part for part in parts if part.kind != "image"] or parts
    need(said and said[-1].kind in ("user", "result", "image"), "the user must speak last")


def check_ids(parts):
    ids = [part.id for part in parts if part.kind == "call"]
    need(len(set(ids)) == len(ids), "call ids must be unique")
    need(all(re.fullmatch(r"[\w-]{1,64}", each, re.ASCII) for each in ids), "an id is malformed")


def anthropic(body, headers):
    """The system prompt, the tools' names and the parts."""
    need(headers.get("anthropic-version") == "2023-06-01", "anthropic-version is required")
    need(body["max_tokens"] > 0, "max_tokens must be positive")
    roles = [message["role"] for message in body["messages"]]
    need(set(roles) <= {"user", "assistant"} and roles[0] == "user", "the user must speak first")
    need(all(a != b for a, b in pairwise(roles)), "roles must alternate")
    binding = body.get("thinking", {}).get("block_binding")
    need(not binding or BINDING_BETA in headers.get("anthropic-beta", ""), "block_binding is beta")
    parts = []
    for place, message in enumerate(body["messages"]):
        need(message["content"], "content must not be empty")
        need("thinking" not in message["content"][-1]["type"], "thinking cannot come last")
        for block in message["content"]:
            if block["type"] == "thinking":
                _check_signature(block, body, place, strict=not binding)
            parts += _anthropic_parts(message["role"], block)
    check_ids(parts)
    system = "".join(block["text"] for block in body.get("system", ()))
    return system, [tool["name"] for tool in body.get("tools", ())], parts


def _check_signature(block, body, place, strict):
    own, _, context = block["signature"].partition(".")
    need(own == digest(body["model"], block["thinking"]), "invalid signature in a thinking block")
    if strict:
        expected = signature(body, block["thinking"], body["messages"][:place])
        need(expected.endswith(f".{context}"), "a thinking block's prefix has changed")


def _anthropic_parts(role, block):
    match role, block["type"]:
        case _, "text":
            need(block["text"].strip(), "text blocks must not be blank")
            return [Part(role, block["text"])]
        case "user", "image":
            return [Part("image", block["source"]["data"])]
        case "user", "tool_result":
            inner = [part for each in block["content"] for part in _anthropic_parts(role, each)]
            text = "".join(part.text for part in inner if part.kind == "user")
            images = [part for part in inner if part.kind == "image"]
            return [Part("result", text, block["tool_use_id"]), *images]
        case "assistant", "tool_use":
            return [Part("call", json.dumps(block["input"]), block["id"], block["name"])]
        case "assistant", "thinking" | "redacted_thinking":
            return [Part("thinking", block.get("thinking", ""))]
    raise Refused(f"a {role} message cannot hold {block['type']}")


def chat(body, _headers):
    messages, system = body["messages"], ""
    if messages[0]["role"] == "system":
        system, messages = messages[0]["content"], messages[1:]
    parts = [part for message in messages for part in _chat_parts(message)]
    need(body.get("tools") != [], "tools must not be empty")
    return system, [tool["function"]["name"] for tool in body.get("tools", ())], parts


def _chat_parts(message):
    content = message["content"]
    match message["role"]:
        case "user":
            for part in [{"text": content}] if isinstance(content, str) else content:
                if "image_url" in part:
                    yield Part("image", part["image_url"]["url"].partition(",")[2])
                else:
                    yield Part("user", part["text"])
        case "assistant":
            need(content or message.get("tool_calls"), "an assistant message is empty")
            if thought := message.get("reasoning_content") or message.get("reasoning"):
                yield Part("thinking", thought)
            if content:
                yield Part("assistant", content)
            for call in message.get("tool_calls", ()):
                function = call["function"]
                yield Part("call", function["arguments"], call["id"], function["name"])
        case "tool":
            need(isinstance(content, str), "a tool message holds only text")
            yield Part("result", content, message["tool_call_id"])
        case role:
            raise Refused(f"a {role} message cannot stand here")


def responses(body, _headers, on_plan=False):
    need(body["store"] is False, "store must be false")
    tools = body.get("tools", [])
    if on_plan:
        need(not NOT_ON_A_PLAN & set(body), "a parameter is not supported on a plan")
        need(all(tool["type"] == "namespace" for tool in tools), "tools need a namespace")
        tools = [tool for namespace in tools for tool in namespace["tools"]]
    parts = [part for item in body["input"] for part in _response_parts(item, body, on_plan)]
    for first, then in pairwise(parts):
        follows = then.kind in ("thinking", "assistant", "call")
        need(first.kind != "thinking" or follows, "a reasoning item lacks what followed it")
    check_ids(parts)
    return body["instructions"], [tool["name"] for tool in tools], parts


def _response_parts(item, body, on_plan):
    match item["type"]:
        case "message":
            for part in item["content"]:
                match item["role"], part["type"]:
                    case ("user", "input_text") | ("assistant", "output_text"):
                        yield Part(item["role"], part["text"])
                    case "user", "input_image":
                        yield Part("image", part["image_url"].partition(",")[2])
                    case role, kind:
                        raise Refused(f"a {role} message cannot hold {kind}")
        case "reasoning":
            sealed = digest(body["model"], item["id"], item["summary"])
            need(item["encrypted_content"] == sealed, "encrypted content could not be verified")
            yield Part("thinking", "".join(part["text"] for part in item["summary"]))
        case "function_call":
            need(("namespace" in item) == on_plan, "a call's namespace is wrong")
            yield Part("call", item["arguments"], item["call_id"], item["name"])
        case "function_call_output":
            yield Part("result", item["output"], item["call_id"])
        case kind:
            raise Refused(f"unknown item {kind}")


RULES = {"anthropic": anthropic, "chat": chat, "responses": responses}
