"""Streams as gateways and local servers really send them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from craze.llm.api.chat_completions import CHAT_COMPLETIONS
from craze.llm.api.errors import ApiErrorBody, model_error
from craze.llm.api.exchange import EventSplitter
from craze.llm.api.messages import ModelRequest, ModelToolCall, TextPart, TokenUsage
from tests.llm.api.builders import ask, target, user
from tests.support.model_server import Events, Reply

STREAM = (
    b"\xef\xbb\xbfdata: one\r\n\r\n: comment\n\nevent: x\rdata:t\rdata:wo\r\r"
    b"id: 3\ndata: a\xe2\x80\xa8b\x0c\x85c\n\ndata: [DONE]"
)


@given(st.lists(st.integers(0, len(STREAM)), max_size=12))
def test_events_are_the_same_wherever_the_stream_is_cut(cuts):
    splitter, cuts = EventSplitter(), sorted(cuts)
    chunks = [STREAM[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    events = [event for chunk in chunks for event in splitter.feed(chunk)] + splitter.finish()
    assert events == [b"one", b"t\nwo", b"a\xe2\x80\xa8b\x0c\x85c", b"[DONE]"]


def delta(**members):
    return {"choices": [{"delta": members}]}


def fragment(arguments, name=None, **more):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **more}])


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment('{"n"', "a", id="1"), fragment(":1}"), fragment("{}", "b", id="2")],
        [fragment('{"n":1}', "a", id="1", index=0), fragment("{}", "b", id="2", index=0)],
        [fragment({"n": 1}, "a", id="1", index=0), fragment(None, "b", id="2", index=1)],
        [
            fragment('{"n"', "a", id="1", index=0),
            fragment("{", "b", id="2", index=1),
            fragment(":1}", "a", id="1", index=0),
            fragment("}", id="", index=1),
        ],
    ],
    ids=["no index", "index reused", "arguments as an object", "interleaved and repeated"],
)
async def test_tool_call_fragments(server, fragments):
    server.script(
        Events([*fragments, {"choices": [{"delta": {}, "finish_reason": "stop"}]}, "[DONE]"])
    )
    step = await ask(target(server.url, "openai-compat"))
    assert step.message.calls == (ModelToolCall("1", "a", '{"n":1}'), ModelToolCall("2", "b", "{}"))


async def test_a_finish_and_its_usage_need_no_done(server):
    finish = {"choices": [{"delta": {"refusal": "No."}, "finish_reason": "stop"}]}
    counts = {"prompt_tokens": 9, "completion_tokens": 5, "prompt_tokens_details": None}
    server.script(Events([finish, {"usage": counts}]))
    step = await ask(target(server.url, "openai-compat"))
    assert (step.message.text, step.stop, step.usage) == ("No.", "refusal", TokenUsage(9, 5))


async def test_a_lone_surrogate_is_replaced(server):
    server.script(
        Events([rb'data: {"choices":[{"delta":{"content":"a\ud83d"}}]}' b"\n\n", "[DONE]"])
    )
    assert (await ask(target(server.url, "openai-compat"))).message.text == "a\ufffd"


async def test_openrouters_signed_thoughts_go_back_in_one_piece(server):
    text, sealed = (
        {"type": "reasoning.text", "index": 0},
        {"type": "reasoning.encrypted", "data": "x"},
    )
    thoughts = [
        delta(reasoning="Hm", reasoning_details=[{**text, "text": "Hm"}]),
        delta(reasoning="m.", reasoning_details=[{**text, "text": "m."}]),
        delta(reasoning_details=[{**text, "signature": "s"}, sealed]),
    ]
    server.script(Events([*thoughts, delta(content="So."), "[DONE]"]), Reply("ok"))
    to = target(server.url, "openrouter")
    await ask(to, user("hi"), (await ask(to)).message, user("more"))
    replayed = server.requests[1].body["messages"][2]
    assert replayed["reasoning"] == "Hmm."
    assert replayed["reasoning_details"] == [{**text, "text": "Hmm.", "signature": "s"}, sealed]


async def test_anthropics_hidden_thoughts_go_back_unchanged(server):
    hidden = {"type": "redacted_thinking", "data": "opaque"}
    blocks = [hidden, {"type": "from_the_future"}, {"type": "text", "text": "So."}]
    starts = [
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate(blocks)
    ]
    server.script(Events([*starts, {"type": "novel"}, {"type": "message_stop"}]), Reply("ok"))
    to = target(server.url, "anthropic")
    await ask(to, user("hi"), (await ask(to)).message, user("more"))
    assert server.requests[1].body["messages"][1]["content"] == [hidden, blocks[2]]


async def test_responses_items_that_were_never_streamed(server):
    said = {"type": "message", "phase": "commentary", "content": [{"text": "So."}]}
    cut = {"type": "function_call", "call_id": "1", "name": "a", "status": "incomplete"}
    ending = {"type": "response.completed", "response": {"output": [said, cut]}}
    server.script(Events([ending]), Reply("ok"))
    to, deltas = target(server.url, "openai-responses"), []
    step = await ask(to, deltas=deltas)
    assert (step.message.content, deltas[0].text) == ((TextPart("So.", "commentary"),), "So.")
    await ask(to, user("hi"), step.message, user("more"))
    assert server.requests[1].body["input"][1]["phase"] == "commentary"


async def said_again(server, *events, model="main"):
    """Stream a reply. Return its step, and its message as the next request to `model` has it."""
    server.script(Events([*events, "[DONE]"]))
    step = await ask(target(server.url, "openai-compat"))
    request = ModelRequest(system="", messages=[user("hi"), step.message])
    sent = CHAT_COMPLETIONS.call(target(server.url, "openai-compat", model), request)
    return step, json.loads(sent.body)["messages"][1]


@pytest.mark.parametrize(
    "own",
    [
        {"reasoning": "Hm."},
        {"reasoning_content": "Hm."},
        {"reasoning_text": "Hm.", "reasoning_opaque": "c2ln"},
        {"extra_content": {"google": {"thought_signature": "c2ln"}}},
    ],
)
async def test_a_servers_own_fields_go_back_as_they_came(server, own):
    _, sent = await said_again(server, delta(**own), delta(content="Yes."))
    assert sent == {"role": "assistant", "content": "Yes.", **own}


@pytest.mark.parametrize("model", ["main", "other"])
async def test_a_calls_own_fields_go_back_only_to_their_model(server, model):
    own = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    _, sent = await said_again(
        server, fragment("{}", "a", id="1", type="function", **own), model=model
    )
    plain = {"id": "1", "type": "function", "function": {"name": "a", "arguments": "{}"}}
    assert sent["tool_calls"] == [plain | own if model == "main" else plain]


async def test_content_in_parts_and_usage_in_the_choice(server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    counts = {"prompt_tokens": 9, "completion_tokens": 5, "cached_tokens": 4}
    step, sent = await said_again(
        server,
        delta(content=[thinking, {"type": "reference"}, {"type": "text", "text": "Yes."}]),
        {"choices": [{"delta": {}, "finish_reason": "stop", "usage": counts}]},
    )
    assert (step.message.content[0].text, step.usage) == ("Hm.", TokenUsage(5, 5, cache_read=4))
    assert sent == {"role": "assistant", "content": "Yes."}


@pytest.mark.parametrize("model", ["anthropic/claude-x", "~anthropic/claude-latest", "qwen/q"])
def test_claude_is_asked_to_cache_through_openrouter(model):
    request = ModelRequest(system="", messages=[user("hi")])
    body = json.loads(CHAT_COMPLETIONS.call(target("", "openrouter", model), request).body)
    assert body.get("cache_control") == ({"type": "ephemeral"} if "claude" in model else None)


@pytest.mark.parametrize(
    ("status", "document", "kind"),
    [
        (400, {"error": {"code": "1261", "message": "Prompt 超长"}}, "overflow"),
        (400, {"error": {"message": "Prompt too long"}}, "overflow"),
        (400, {"error": "tokens to keep is greater than the context length"}, "overflow"),
        (500, {"error": "the input length exceeds the context length"}, "overflow"),
        (
            400,
            [{"error": {"message": "The input token count (9) exceeds the maximum"}}],
            "overflow",
        ),
        (400, {"code": "invalid", "error": "This model's maximum prompt length is 9"}, "overflow"),
        (
            400,
            {"error": {"message": "Error", "metadata": {"raw": "prompt is too long"}}},
            "overflow",
        ),
        (400, {"error": "Bad Request", "message": "Input is too long for model"}, "overflow"),
        (422, {"message": {"detail": [{"msg": "over the maximum context length"}]}}, "overflow"),
        (429, {"error": {"message": "Wait, or reduce the length of the messages"}}, "rate_limit"),
        (400, {"error": {"message": "max_tokens is too large"}}, "bad_request"),
    ],
)
def test_overflow_in_each_services_words(status, document, kind):
    error = model_error(ApiErrorBody(document, status), target("", "openrouter"), now=0, redact=str)
    assert error.kind == kind
