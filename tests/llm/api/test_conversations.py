"""Whole conversations on every driver, against the strict mock."""

import json
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from craze.llm.api.exchange import APIS
from craze.llm.api.messages import (
    ChatMessage,
    Image,
    ModelError,
    ModelRequest,
    ModelToolCall,
    Reasoning,
    ReasoningDelta,
    TextDelta,
    TextPart,
    TokenUsage,
    ToolResult,
)
from craze.llm.api.request_encoder import NO_VISION
from protocol import codec
from tests.llm.api.builders import DRIVERS, ONE_FOR_EACH_API, answers, ask, target, user
from tests.support.model_server import Call, Reply

every_driver = pytest.mark.parametrize("driver", DRIVERS)
every_api = pytest.mark.parametrize("driver", ONE_FOR_EACH_API)
PICTURE = Image("image/png", "aGk=")
SAID = ChatMessage("assistant", (TextPart("So."),))
EXCHANGES = [
    [user("more")],
    [user("")],
    [SAID],
    [
        ChatMessage("assistant", (ModelToolCall("a", "read", "{}"),)),
        ChatMessage("tool", (ToolResult("a", "x"),)),
    ],
]


def joined(deltas, kind):
    return "".join(delta.text for delta in deltas if isinstance(delta, kind))


async def tool_step(server, to):
    server.script(Reply("Looking.", [Call("read", {"path": "a"}), Call("read")], thinking="Hmm."))
    step = await ask(to)
    return [user("hi"), step.message, answers(step)]


@every_driver
async def test_a_reply_streams_and_ends_whole(server, driver):
    calls = [Call("read", {"path": "é"})]
    server.script(Reply(["a\u2028b ", "日本語🙂"], calls, thinking="Hmm.", cached=7, bytewise=True))
    deltas = []
    step = await ask(target(server.url, driver), deltas=deltas)
    assert joined(deltas, TextDelta) == step.message.text == "a\u2028b 日本語🙂"
    assert joined(deltas, ReasoningDelta) == step.message.content[0].text == "Hmm."
    assert step.message.calls == (ModelToolCall("call_1", "read", json.dumps({"path": "é"})),)
    assert (step.stop, step.usage) == ("tool_use", TokenUsage(input=100, output=10, cache_read=7))


@every_driver
async def test_each_request_starts_with_the_last_even_after_a_resume(server, driver):
    to = target(server.url, driver)
    history = await tool_step(server, to)
    server.script(Reply("Done.", thinking="So."), Reply("Yes."))
    history += [(await ask(to, *history)).message, user("sure?")]
    await ask(to, *(codec.decode(ChatMessage, codec.encode(message)) for message in history))
    assert all(later.extends(earlier) for earlier, later in pairwise(server.requests))
    assert [part.kind for part in server.requests[-1].parts] == [
        *("user", "thinking", "assistant", "call", "call", "result", "result"),
        *("thinking", "assistant", "user"),
    ]


def sent(driver, messages):
    return APIS[driver].call(target("", driver), ModelRequest(system="s", messages=messages)).body


@every_api
def test_an_old_message_is_not_encoded_again(driver):
    history = [user("first"), SAID, user("second")]
    sent(driver, history)
    object.__setattr__(history[0], "content", (TextPart("changed behind the encoder's back"),))
    assert b"first" in sent(driver, [*history, SAID, user("third")])


@every_api
@given(st.lists(st.tuples(st.integers(0, 6), st.lists(st.sampled_from(EXCHANGES), max_size=3))))
def test_kept_bytes_equal_fresh_ones_as_a_history_grows_and_is_cut_back(driver, changes):
    exchanges = [[user("first")]]
    for kept, added in changes:
        exchanges = exchanges[: kept + 1] + added
        history = [message for exchange in exchanges for message in exchange]
        assert sent(driver, history) == sent(driver, [replace(message) for message in history])


@every_api
async def test_thinking_stays_intact_after_a_compaction_and_a_new_prompt(server, driver):
    to = target(server.url, driver)
    _, *tail = await tool_step(server, to)
    server.script(Reply("ok"))
    await ask(to, user("A summary."), *tail, system="Another prompt.")
    assert server.requests[-1].texts("thinking") == ["Hmm."]


@every_api
@pytest.mark.parametrize("then", ONE_FOR_EACH_API)
async def test_thinking_is_dropped_whole_for_another_model(server, driver, then):
    history = await tool_step(server, target(server.url, driver))
    server.script(Reply("ok"))
    await ask(target(server.url, then, "other"), *history)
    assert server.requests[-1].texts("thinking") == []
    assert server.requests[-1].texts("result") == ["ran read", "ran read"]


@every_api
async def test_what_an_interrupted_turn_leaves_can_be_sent(server, driver):
    server.script(Reply(thinking="Only a thought.", stop="max_tokens"), Reply("ok"))
    to = target(server.url, driver)
    thought = (await ask(to)).message
    unsigned = ChatMessage("assistant", (Reasoning("Half a th", to.origin), TextPart(" \n")))
    await ask(to, user("one"), thought, user('two "2"'), unsigned, user(""), user("three"))
    assert "\n\n".join(server.requests[-1].texts("user")) == 'one\n\ntwo "2"\n\nthree'


@every_api
async def test_another_servers_calls_are_made_acceptable(server, driver):
    call = ChatMessage("assistant", (ModelToolCall("functions.read:0", "read", '{"path": "cu'),))
    result = ChatMessage("tool", (ToolResult("functions.read:0", "", is_error=True),))
    server.script(Reply("ok"))
    await ask(target(server.url, driver), user("hi"), call, result, call, result, user("go on"))
    assert server.requests[-1].texts("call") == ["{}", "{}"]


@every_api
@pytest.mark.parametrize("vision", [True, False])
async def test_images_reach_only_a_model_that_sees(server, driver, vision):
    calls = ChatMessage(
        "assistant", (ModelToolCall("a", "read", "{}"), ModelToolCall("b", "read", "{}"))
    )
    results = ChatMessage(
        "tool", (ToolResult("a", "png", images=(PICTURE,)), ToolResult("b", "text"))
    )
    server.script(Reply("ok"))
    shown = ChatMessage("user", (TextPart("look"), PICTURE))
    await ask(target(server.url, driver, vision=vision), user("first"), shown, calls, results)
    seen = server.requests[-1]
    assert seen.texts("image") == ([PICTURE.data] * 2 if vision else [])
    assert seen.raw.count(NO_VISION.encode()) == (0 if vision else 2)


@every_api
@pytest.mark.parametrize(
    ("stop", "arguments", "kept", "settled"),
    [
        ("end_turn", ["{}"], ["{}"], "tool_use"),
        ("tool_use", [], [], "end_turn"),
        ("tool_use", [""], ["{}"], "tool_use"),
        ("tool_use", ['{"a": '], ['{"a": '], "tool_use"),
        ("max_tokens", ['{"a": '], [], "max_tokens"),
        ("max_tokens", [""], [], "max_tokens"),
        ("max_tokens", ['{"a": 1}', '{"a": '], ['{"a": 1}'], "tool_use"),
        ("refusal", ["{}"], [], "refusal"),
    ],
)
async def test_calls_are_whole_or_gone(server, driver, stop, arguments, kept, settled):
    server.script(Reply("So.", [Call("read", each) for each in arguments], stop=stop))
    step = await ask(target(server.url, driver))
    assert ([call.arguments for call in step.message.calls], step.stop) == (kept, settled)


async def test_anthropic_is_asked_to_cache_and_to_think(server):
    server.otherwise = Reply("ok")
    for model in ("claude-opus-5-5", "claude-haiku-4-5-20251001"):
        await ask(target(server.url, "anthropic", model))
    new, old = (seen.body for seen in server.requests)
    assert new["cache_control"] == new["system"][-1]["cache_control"] == {"type": "ephemeral"}
    assert (new["thinking"]["type"], new["output_config"]) == ("adaptive", {"effort": "low"})
    assert "thinking" not in old


@pytest.mark.parametrize(
    ("driver", "model", "expected"),
    [
        ("openai-compat", "glm", {"reasoning_effort": "low", "max_tokens": 1000}),
        ("openai-compat", "gpt-6-sol", {"max_completion_tokens": 1000, "max_tokens": None}),
        ("openrouter", "glm", {"reasoning": {"effort": "low"}, "reasoning_effort": None}),
        ("openai-responses", "muse", {"prompt_cache_key": "s1", "max_output_tokens": 1000}),
        ("openai-responses", "gpt-6-sol", {"include": ["reasoning.encrypted_content"]}),
        ("openai-responses", "gpt-4.1", {"include": None}),
        ("chatgpt", "sol", {"session-id": "s1", "reasoning": {"effort": "low", "summary": "auto"}}),
    ],
)
async def test_each_driver_spells_its_settings(server, driver, model, expected):
    server.script(Reply("ok"))
    await ask(target(server.url, driver, model))
    sent = server.requests[0].body | server.requests[0].headers
    assert {name: sent.get(name) for name in expected} == expected


def altered(history):
    thought, *rest = history[1].content
    forged = replace(thought, sealed=thought.sealed.replace("Hmm.", "Aha."))
    return [history[0], ChatMessage("assistant", (forged, *rest)), history[2]]


@pytest.mark.parametrize("driver", ["anthropic", "openai-responses"])
@pytest.mark.parametrize(
    "damage",
    [
        altered,
        lambda history: [*history[:2], user("never mind")],
        lambda history: [history[0], history[2]],
        lambda history: [*history, ChatMessage("assistant", (TextPart("I"),))],
    ],
)
async def test_the_mock_refuses_a_damaged_history_and_that_is_final(server, driver, damage):
    to = target(server.url, driver)
    history = damage(await tool_step(server, to))
    server.script(Reply("never sent"))
    with pytest.raises(ModelError) as caught:
        await ask(to, *history)
    assert (caught.value.status, caught.value.retryable) == (400, False)
    assert server.refusals.pop()
