"""Our requests and the mock's streams, held to the types of the vendors' own SDKs.

The SDKs take seconds to import, so one test loads each, and no other module does.
"""

import collections.abc
import importlib
import types
import typing

import pytest

from craze.llm.api.messages import ChatMessage, Image, TextPart, ToolResult
from tests.llm.api.builders import ask, target, user
from tests.support import model_streams
from tests.support.model_server import Call, Reply

PICTURE = Image("image/png", "aGk=")
REPLIES = [
    Reply("So.", [Call("read", {"a": 1}, "call_1")], thinking="Hmm.", stop=stop)
    for stop in ("tool_use", "max_tokens", "refusal")
]
# OpenAI's types describe a replayed message as the service sent it; it takes one without these.
NOT_REPLAYED = {
    "ResponseOutputMessageParam": {"id", "status"},
    "ResponseOutputTextParam": {"annotations"},
}


def fits(value, kind):
    """Whether JSON has a request type. Unlike pydantic, it is eager, and refuses unknown keys."""
    import typing_extensions as more

    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, more.TypeAliasType):
        return fits(value, kind.__value__)
    if more.is_typeddict(kind):
        hints = more.get_type_hints(kind, include_extras=True)
        needed = {key for key, hint in hints.items() if typing.get_origin(hint) is more.Required}
        needed -= NOT_REPLAYED.get(kind.__name__, set())
        has_keys = isinstance(value, dict) and needed <= set(value) <= set(hints)
        return has_keys and all(fits(member, hints[key]) for key, member in value.items())
    if origin in (more.Required, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, choice) for choice in arguments)
    if origin in (typing.Literal, more.Literal):
        return value in arguments
    if origin in (list, collections.abc.Iterable):
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    return isinstance(value, origin or kind)


def load(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


async def full_request(server, driver):
    """The body of a request that holds every kind of part."""
    to = target(server.url, driver, vision=True)
    server.script(Reply("So.", [Call("read")], thinking="Hmm."), Reply("ok"))
    step = await ask(to)
    result = ToolResult(step.message.calls[0].id, "png", is_error=True, images=(PICTURE,))
    shown = ChatMessage("user", (TextPart("look"), PICTURE))
    await ask(to, user("hi"), step.message, ChatMessage("tool", (result,)), user("and"), shown)
    return server.requests[-1].body


async def check(server, driver, request_type, event_type):
    from pydantic import TypeAdapter

    body, kind = await full_request(server, driver), load(request_type)
    for message in body.get("messages", ()):
        message.pop("reasoning_content", None)  # Gateways added it; OpenAI's schema lacks it.
    assert fits(body, kind)
    assert not fits({**body, "tools": [{**body["tools"][0], "misspelt": 1}]}, kind)
    stream, events = model_streams.STREAMS[server.requests[-1].api], TypeAdapter(load(event_type))
    for reply in REPLIES:
        for event in stream(reply, body):
            if event != "[DONE]":
                events.validate_python(event)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.long
async def test_anthropic(server):
    params = "anthropic.types.beta.message_create_params.MessageCreateParamsStreaming"
    await check(server, "anthropic", params, "anthropic.types.RawMessageStreamEvent")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.long
async def test_openai(server):
    params = "openai.types.chat.completion_create_params.CompletionCreateParamsStreaming"
    await check(server, "openai-compat", params, "openai.types.chat.ChatCompletionChunk")
    params = "openai.types.responses.response_create_params.ResponseCreateParamsStreaming"
    for driver in ("openai-responses", "chatgpt"):
        await check(server, driver, params, "openai.types.responses.ResponseStreamEvent")
