"""`craze mcp`, through the official SDK's client."""

import json
from contextlib import asynccontextmanager

import pytest
import trio
from mcp import Client, StdioServerParameters

from craze.gateways.mcp.commands import flags
from craze.gateways.mcp.server import build_server
from craze.gateways.mcp.tools import PATCH_CHARS
from tests.delegation.delegator import Delegator
from tests.support.repository import repository


@asynccontextmanager
async def connected(world):
    server = StdioServerParameters(
        command="craze", args=["mcp"], env=world.environment(), cwd=world.workspace
    )
    async with Client(server) as client:
        yield client


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content


def test_a_value_is_never_read_as_a_flag():
    given = flags(
        title="--force", from_="h", max_message=0, plan=True, ask=False, dir="", turn=None
    )
    assert given == ["--title=--force", "--from=h", "--max-message=0", "--plan"]


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("start", {"prompt": "hi", "read_only": True}, "start has no argument read_only"),
        ("start", {"prompt": "hi", "mode": "yolo"}, "mode"),
        ("wait", {"session": "a", "seconds": 0}, "seconds"),
        ("wait", {"session": "a", "seconds": 601}, "seconds"),
        ("cancel", {"session": "a\0"}, "NUL"),
    ],
)
async def test_bad_arguments_are_refused_before_any_command(tool, arguments, cause):
    async with Client(build_server()) as client:
        result = await client.call_tool(tool, arguments)
    assert result.is_error
    assert cause in result.content[0].text


async def test_a_wait_ends_though_its_command_hangs(monkeypatch, autojump_clock):
    async def hang(*_, **__):
        await trio.sleep_forever()

    monkeypatch.setattr(trio, "run_process", hang)
    async with Client(build_server()) as client:
        result = await client.call_tool("wait", {"session": "a"})
    assert (result.is_error, trio.current_time()) == (True, 57)
    assert "The turn goes on" in result.content[0].text


@pytest.mark.long
async def test_a_whole_delegation(world):
    user = Delegator(world)
    repository(world.workspace, {"a": "one\n"})
    async with connected(world) as client:
        started = await call(client, "start", prompt="sh seq 9999 > a", title="-x", worktree=True)
        session = started["session"]
        done = await call(client, "wait", session=session, handle=started["handle"])
        assert (done["status"], done["files"]) == ("completed", ["a"])
        assert (world.workspace / "a").read_text() == "one\n"

        first, cut = (await client.call_tool("diff", {"session": session})).content
        assert f"offset={PATCH_CHARS}" in cut.text
        rest = await client.call_tool("diff", {"session": session, "offset": PATCH_CHARS})
        assert (first.text + rest.content[0].text).endswith("+9998\n+9999\n")

        sent = await call(client, "send", session=session, prompt=f"hold {world.fifo()}")
        turn = {"session": session, "handle": sent["handle"]}
        async with trio.open_nursery() as abandoned:
            abandoned.start_soon(client.call_tool, "wait", turn)
            await trio.to_thread.run_sync(user.wait_for_clients, 1)
            abandoned.cancel_scope.cancel()
        # On a busy machine, the second can be over before the command has reached the host.
        [bounded] = (await client.call_tool("wait", {**turn, "seconds": 1})).content
        assert '"status":"running"' in bounded.text or "timed out" in bounded.text
        await trio.to_thread.run_sync(world.wait_for_no_processes, "craze wait")
        [listed] = (await call(client, "list"))["sessions"]
        assert (listed["session"], listed["title"], listed["state"]) == (session, "-x", "working")
        assert (await call(client, "cancel", session=session))["status"] == "cancelled"
        assert (await call(client, "wait", **turn))["status"] == "cancelled"
        assert (await call(client, "result", session=session, turn=1))["status"] == "completed"

        (world.home / "shop").mkdir()
        other = await call(client, "start", prompt="hi", directory="~/shop", model=None)
        done = await call(client, "wait", session=other["session"])
        assert done["directory"] == str(world.home / "shop")

        refused = await client.call_tool("send", {"session": "--help", "prompt": "hi"})
        assert refused.is_error
        assert "craze send:" in refused.content[0].text
