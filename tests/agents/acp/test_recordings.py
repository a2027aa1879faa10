"""Conversations recorded from six real agents, replayed through the client."""

import json
from pathlib import Path

import pytest

from craze.agents.interface import Diagnostic
from craze.agents.providers import Provider
from protocol.control.asks import Answer
from protocol.control.events import ThoughtEvent, UserEvent
from tests.agents.acp.schema import validate
from tests.agents.driver import standing_in, started
from tests.support.outside import outside

pytestmark = pytest.mark.parametrize(
    "name", ["opencode", "gemini", "claude", "codex", "codex-zed", "pi"]
)
ASKS = ("session/request_permission", "elicitation/create")


def processes(name):
    lines = outside(f"lab/recordings/{name}.ndjson").read_text().splitlines()
    steps = [json.loads(line) for line in lines]
    second = max(n for n, step in enumerate(steps) if step["msg"].get("method") == "initialize")
    return steps[:second], steps[second:]


def player(world, steps):
    (script := world.root / "recording.json").write_text(json.dumps(steps))
    program = Path(__file__).with_name("recorded_agent.py")
    return standing_in(Provider("recorded", "recorded"), program, script)


def answer_of(result):
    if "content" in result:
        return Answer(answers={name: (value,) for name, value in result["content"].items()})
    return (
        Answer(option_id=result["outcome"]["optionId"]) if "optionId" in result["outcome"] else None
    )


async def play(run, steps):
    """Do what the recorded client did. Returns each prompt's ending, by its text."""
    endings, prompts, asks = {}, {}, {}
    for step in steps:
        message, ours = step["msg"], step["dir"] == "out"
        if message.get("method") == "session/prompt":
            prompts[message["id"]] = message["params"]["prompt"][0]["text"]
            await run.begin(prompts[message["id"]])
        elif message.get("method") == "session/cancel":
            await run.has_read("session/prompt", len(prompts))
            await run.agent.cancel()
        elif message.get("method") in ASKS:
            asks[message["id"]] = await run.asked()
        elif ours and "result" in message:
            asks.pop(message["id"]).answer.send(answer_of(message["result"]))
        elif not ours and "method" not in message and message["id"] in prompts:
            endings[prompts[message["id"]]] = await run.ended()
    return endings


async def test_a_first_session(world, name):
    steps, _ = processes(name)
    async with started(world, player(world, steps)) as run:
        endings = await play(run, steps)
    assert endings.pop("FAIL: 400").error
    assert endings["SLOW: 20"].stop_reason == "cancelled"
    assert [ending.error for ending in endings.values() if ending.error] == []
    assert "weighing it up" in "".join(event.text for event in run.of(ThoughtEvent))
    assert run.said.startswith("Hello from the scripted model.")
    assert run.said.endswith("still here")
    made = next(tool for tool in run.tools if "made.txt" in tool.title)
    assert (made.status, made.output.stdout.strip()) == ("completed", "lab-ok")
    assert {tool.status for tool in run.tools} <= {"completed", "failed", "cancelled"}
    assert run.section("model") in [model.id for model in run.ready.catalogs.models]
    assert run.section("usage").context_window > 0
    assert run.of(Diagnostic) == []
    assert {"InitializeRequest", "PromptRequest", "CancelNotification"} <= validate(run.sent())


async def test_a_load(world, name):
    first, steps = processes(name)
    [load] = [s["msg"]["params"] for s in steps if s["msg"].get("method") == "session/load"]
    async with started(world, player(world, steps), resume=load["sessionId"]) as run:
        assert (await play(run, steps))["RECALL:"].stop_reason == "end_turn"
    sent = [s["msg"]["params"] for s in first if s["msg"].get("method") == "session/prompt"]
    prompts = [params["prompt"][0]["text"] for params in sent]
    replayed = [event.text for event in run.of(UserEvent)]
    assert replayed == [prompt for prompt in prompts if prompt in replayed]
    assert (replayed[0], replayed[-1]) == (prompts[0], prompts[-1])
    assert "[Function" not in run.said
    assert "LoadSessionRequest" in validate(run.sent())
