"""Turns with a standard agent: text, tools, usage, images, cancels and errors."""

import base64

import pytest

from craze.agents.interface import TurnEnded
from craze.store.config import Config
from craze.store.config_tables import McpCommand, McpUrl
from protocol.control.asks import Answer
from protocol.control.errors import Refusal
from protocol.control.events import Err, TextEvent, ThoughtEvent, TodosEvent, UserEvent
from protocol.control.settings import Setting, Spend
from tests.agents.acp import schema
from tests.agents.acp.canned import canned, chunk, modes, permission, select
from tests.agents.driver import fake, started

MCP = Config(
    mcp={
        "files": McpCommand(command="/bin/serve", args=("-q",), env={"A": "1"}),
        "web": McpUrl(url="https://mcp.example/x", headers={"K": "v"}),
    }
)


async def test_a_flood_is_whole_in_order_and_merged(world):
    async with started(world, fake("echo")) as run:
        assert await run.turn("flood 20000") == TurnEnded("end_turn")
    assert run.said == "".join(f"{n}\n" for n in range(20000))
    assert len(run.of(TextEvent)) < 20000


async def test_text_and_thoughts_are_not_merged_with_each_other(world):
    async with started(world, fake("echo")) as run:
        await run.turn("alternate 4")
    spoken = [TextEvent("0\n"), ThoughtEvent("1\n"), TextEvent("2\n"), ThoughtEvent("3\n")]
    assert run.of(TextEvent | ThoughtEvent) == spoken


async def test_a_new_message_is_a_new_paragraph(world):
    turn = [chunk("a", messageId="1"), chunk("b", messageId="1"), chunk("c", messageId="2")]
    async with started(world, canned(turn=turn)) as run:
        await run.turn()
        await run.turn()
    assert run.said == "ab\n\nc" * 2


async def test_tools_arrive_whole(world):
    async with started(world, fake("echo")) as run:
        for script in ("bash", "bigdiff", "terminal-meta"):
            await run.turn(f"run {script}")
    bash, _, edit, first, second = run.tools
    assert (bash.kind, bash.output.exit_code) == ("execute", 127)
    [diff] = edit.diffs
    assert diff.truncated
    assert diff.added > 0
    assert [(t.status, t.output.stdout, t.output.exit_code) for t in (first, second)] == [
        ("completed", "first\nsecond\n", 0),
        ("failed", "first\nsecond\n", 2),
    ]


async def test_todos_come_from_plans_and_from_opencodes_tool(world):
    async with started(world, fake("todos-plan")) as run:
        await run.turn()
    assert [todo.status for todo in run.of(TodosEvent)[-1].todos] == ["completed", "in_progress"]
    call = {"sessionUpdate": "tool_call", "toolCallId": "t", "title": "todowrite"}
    listed = {"sessionUpdate": "tool_call_update", "rawInput": {"todos": [{"content": "x"}]}}
    async with started(world, canned(turn=[call, call | listed | {"title": "1 todos"}])) as run:
        await run.turn()
    assert [todo.content for todo in run.of(TodosEvent)[-1].todos] == ["x"]
    assert run.tools == []


async def test_usage_adds_up(world):
    async with started(world, fake("usage")) as run:
        await run.turn()
        await run.turn()
    usage = run.section("usage")
    assert (usage.context_tokens, usage.context_window) == (40_000, 200_000)
    assert usage.turn == Spend(120, 12, cost_pico_usd=25 * 10**10)
    assert usage.session == Spend(240, 24, cost_pico_usd=50 * 10**10)


async def test_a_failed_turn_leaves_the_session_usable(world):
    async with started(world, fake("echo")) as run:
        assert (await run.turn("run turnfail")).error == Err("the turn failed", "rpc", -32000)
        assert (await run.turn("run refusal")).stop_reason == "refusal"


async def test_a_turn_without_output_is_remarked_on_and_for_pi_fails(world):
    async with started(world, canned()) as run:
        assert await run.turn() == TurnEnded("end_turn")
    assert run.notices == ["the agent ended the turn without any output"]
    async with started(world, canned("pi-acp")) as run:
        assert (await run.turn()).error.error_class == "provider"
        assert await run.turn("/compact") == TurnEnded("end_turn")


async def test_a_cancel_ends_the_running_tools(world):
    async with started(world, fake("long-turn"), env={"CRAZE_FAKE_STEP": "600s"}) as run:
        await run.agent.cancel()
        await run.begin()
        await run.until(lambda: run.tools)
        await run.agent.cancel()
        assert await run.ended() == TurnEnded("cancelled")
    assert [tool.status for tool in run.tools] == ["cancelled"]
    assert len(run.sent("session/cancel")) == 1


async def test_steering_is_an_interjection(world):
    gate = world.fifo()
    async with started(world, fake("steering"), env={"CRAZE_FAKE_GATE": gate}) as run:
        assert run.ready.capabilities.interject
        with pytest.raises(Refusal, match="no turn"):
            await run.agent.interject("early")
        await run.begin()
        await run.until(lambda: run.tools)
        await run.agent.interject("and this")
    assert run.of(UserEvent) == [UserEvent("and this", interjection=True)]


@pytest.mark.parametrize(
    ("script", "kinds"),
    [
        ("echo", ["image"]),
        ("noload", ["text"]),
        ("reject-image", ["image", "text"]),
        ("grok-reject-image", ["image", "text"]),
    ],
)
async def test_an_image_goes_as_a_block_or_else_as_its_path(world, script, kinds):
    (image := world.root / "a.png").write_bytes(b"\x89PNG")
    blocks = {
        "image": {"data": base64.b64encode(b"\x89PNG").decode(), "mimeType": "image/png"},
        "text": {"text": f"Attached image: {image}"},
    }
    async with started(world, fake(script)) as run:
        assert await run.turn("look", [image]) == TurnEnded("end_turn")
    sent = [params["prompt"][1] for params in run.sent("session/prompt")]
    assert sent == [{"type": kind, **blocks[kind]} for kind in kinds]


async def test_mcp_servers_are_passed_where_they_can_be_reached(world):
    files = {"name": "files", "command": "/bin/serve", "args": ["-q"]}
    web = {"type": "http", "name": "web", "url": "https://mcp.example/x"}
    async with started(world, fake("mcp"), config=MCP) as run:
        await run.turn()
    assert run.reported("mcp") == [
        files | {"env": [{"name": "A", "value": "1"}]},
        web | {"headers": [{"name": "K", "value": "v"}]},
    ]
    async with started(world, fake("echo"), config=MCP) as run:
        assert [server["name"] for server in run.sent("session/new")[-1]["mcpServers"]] == ["files"]
    assert run.diagnostics == ["mcp_unsupported"]


async def test_every_kind_of_message_passes_the_schema(world):
    (image := world.root / "a.png").write_bytes(b"\x89PNG")
    can = {
        "loadSession": True,
        "promptCapabilities": {"image": True},
        "mcpCapabilities": {"http": True},
        "sessionCapabilities": {"resume": {}},
    }
    switch = {"id": "fast", "name": "Fast", "type": "boolean", "currentValue": False}
    form = {"id": 1, "method": "elicitation/create", "params": {"message": "Go on?"}}
    agent = canned(
        "craze-fake-agent",
        greeting={"agentCapabilities": can, "authMethods": [{"id": "cursor_login"}]},
        session={**modes("agent", "plan"), "configOptions": [switch, select("effort", "a", "b")]},
        turn=[{"id": 2, "method": "fs/read_text_file"}, form, permission("read")],
    )
    async with started(world, agent, config=MCP, mode="plan", effort="b") as run:
        assert await run.agent.change(Setting("config", "true", "fast"), "") == "true"
        await run.begin("look", [image])
        (await run.asked()).answer.send(Answer(answers={"consent": ("true",)}))
        (await run.asked()).answer.send(None)
        await run.ended()
    for replay in (True, False):
        async with started(world, agent, resume="s", replay=replay) as run:
            pass
    assert schema.validate(run.sent()) == {
        *schema.PARAMS.values(),
        *schema.RESULTS.values(),
        "Error",
    }


async def test_the_agents_stop_reason_ends_the_turn(world):
    async with started(world, fake("commands")) as run:
        endings = [await run.turn(f"run {name}") for name in ("refusal", "max-tokens", "empty")]
    assert [ending.stop_reason for ending in endings] == ["refusal", "max_tokens", "end_turn"]
    assert len(run.section("commands").commands) == 24
