"""Loading and resuming a session."""

import pytest

from craze.agents.acp.handshake import SILENCE_SECONDS
from craze.agents.interface import AgentReady
from craze.agents.provider import Provider
from protocol.control.events import MetaEvent, ReplayEvent, TextEvent, UserEvent
from tests.agents.acp.canned import canned, chunk
from tests.agents.driver import fake, launched, standing_in, started


@pytest.mark.parametrize("script", ["load", "grok-load"])
async def test_the_replay_is_bracketed_with_the_settings_inside(world, script):
    async with started(world, fake(script), resume="old") as run:
        kinds = [type(report).__name__.removesuffix("Event") for report in run.reports]
    assert " ".join(kinds).startswith("Replay User Thought Tool Tool Text Meta Replay AgentReady")
    assert [event.replay.phase for event in run.of(ReplayEvent)] == ["start", "end"]
    assert run.ready.provider_session_id == "old"


async def test_a_prompts_chunks_become_one_message(world):
    pieces = [("a", "1"), ("b", "1"), ('<command name="p:c">', "1"), ("c", "2")]
    replay = [chunk(text, "user_message_chunk", messageId=key) for text, key in pieces]
    agent = canned(
        greeting={"agentCapabilities": {"loadSession": True}},
        replies={"session/load": [*replay, {"result": None}]},
    )
    async with started(world, agent, resume="s") as run:
        assert run.of(UserEvent) == [UserEvent("ab"), UserEvent("c")]


async def test_the_reply_outranks_the_replay(world):
    async with started(world, fake("load-settings"), resume="old") as run:
        assert {event.state.mode for event in run.of(MetaEvent)} - {None} == {"agent"}


async def test_a_history_that_the_session_has_is_not_reported_again(world):
    async with started(world, fake("load"), resume="old", replay=False) as run:
        assert (run.of(TextEvent | UserEvent | ReplayEvent), run.tools) == ([], [])
        await run.turn()
    assert run.said == "echo: hi"


async def test_an_agent_that_cannot_load_is_resumed(world):
    async with started(world, fake("resume"), resume="old") as run:
        await run.turn()
    assert run.said == "opened by session/resume"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("load-missing", "acp: session/load: session not found"),
        ("load-half", "acp: session/load: the session file is damaged"),
        ("noload", "acp: cursor cannot load a saved session"),
    ],
)
async def test_a_failed_load_is_loud_and_never_a_new_session(world, script, message):
    async with launched(world, fake(script), resume="old") as run:
        assert (await run.failed()).message == message
    assert (run.of(AgentReady), run.sent("session/new")) == ([], [])


async def test_a_load_has_a_deadline(world, mock_clock):
    mock_clock.rate = 1
    async with launched(world, fake("load-hang"), resume="old") as run:
        await run.has_read("session/load")
        mock_clock.jump(SILENCE_SECONDS)
        message = (await run.failed()).message
    assert message == "acp: session/load: the agent has been silent for 90 s"


SLOW_LOAD = """
import json, sys
def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
hello = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}
send(id=json.loads(input())["id"], result=hello)
load = json.loads(input())["id"]
for word in ("one", "two", "three"):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"text": word}}
    send(method="session/update", params={"sessionId": "s", "update": update})
    open(f"{sys.argv[1]}/{word}").read()
send(id=load, result={})
input()
"""


async def test_a_load_may_take_any_time_while_the_agent_goes_on(world, mock_clock):
    mock_clock.rate = 1
    fifos = [world.fifo(word) for word in ("one", "two", "three")]
    agent = standing_in(Provider("slow", "slow", configured=True), "-c", SLOW_LOAD, fifos[0].parent)
    async with launched(world, agent, resume="s") as run:
        for fifo in fifos:
            await run.wait_for_text(fifo.name)
            mock_clock.jump(SILENCE_SECONDS / 2)
            world.release(fifo)
        await run.until(lambda: run.of(AgentReady))


async def test_a_long_replay_is_whole_before_the_session_is_ready(world):
    async with started(world, fake("load-long"), resume="old") as run:
        assert run.said == "".join(f"line {n}\n" for n in range(1, 601))
