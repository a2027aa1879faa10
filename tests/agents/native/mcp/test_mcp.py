import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import trio

from craze.agents.interface import AskOpened, TurnEnded
from craze.agents.native.mcp.project import servers_in
from craze.agents.native.mcp.tools import plain_schema, tool_name
from craze.store.config import Config
from craze.store.config_tables import McpCommand, McpUrl
from craze.system.processes import is_running
from craze.workspace.trust import decide
from protocol.control.asks import Answer
from protocol.control.events import NoticeEvent, ToolEvent
from tests.agents.native.scripted import KEY, call
from tests.simulation.harness import simulation
from tests.simulation.tcp import modelled_network, refused
from tests.support.loopback import Loopback

UNRULY = """
import json, os, sys
print("a banner", flush=True)
for line in sys.stdin:
    asked = json.loads(line)
    tool = asked.setdefault("params", {}).get("name")
    if tool == "die":
        sys.exit("last words")
    is_last_page = "cursor" in asked["params"]
    result = {
        "protocolVersion": "2024-11-05",
        "serverInfo": {"name": "unruly", "version": "1"},
        "capabilities": {"tools": {}},
        "tools": [
            {"name": n, "inputSchema": {"type": "object"}}
            for n in (["pid"] if is_last_page else ["die", "hang"])
        ],
        "nextCursor": None if is_last_page else "more",
        "content": [{"type": "text", "text": str(os.getpid())}],
    }
    if "id" in asked and tool != "hang":
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


class Locked(Loopback):
    def serve(self, exchange):
        self.given = exchange.headers["authorization"]
        exchange.answer(401, {})


def python(*args, **env):
    return McpCommand(command=sys.executable, args=("-P", *args), env=env)


@pytest.mark.long
async def test_a_server_built_on_the_official_package_gives_its_tools(native_home, monkeypatch):
    monkeypatch.setenv("TEST_MODEL_KEY", KEY)
    config = Config(mcp={"shop": python(str(Path(__file__).with_name("server.py")), SHOP="open")})
    variable = tool_name("shop", "env.get")
    async with native_home.open(config=config, permission_mode="prompt") as session:
        added, given, hidden, picture, failed, rejected = await session.use(
            call("mcp__shop__add", a=2, b=3),
            call(variable, name="SHOP"),
            call(variable, name="TEST_MODEL_KEY"),
            call("mcp__shop__picture"),
            call("mcp__shop__fail"),
            call("mcp__shop__add", a=1, b=1),
            answers=[Answer("allow-once")] * 5 + [Answer("reject-once")],
        )
        await session.set("mode", "ask")
        assert "Ask mode" in (await session.tool("mcp__shop__add", a=1, b=1)).text
    spec = next(t for t in session.model.requests[0].tools if t.name == "mcp__shop__add")
    assert (spec.description, spec.parameters["required"]) == ("Add two numbers.", ["a", "b"])
    assert session.all(AskOpened)[0].ask.command == 'mcp__shop__add {"a":2,"b":3}'
    assert (added.text, given.text, hidden.text) == ("5", "open", "unset")
    assert picture.images[0].media_type == "image/gif"
    assert (failed.is_error, rejected.is_error) == (True, True)


async def test_a_server_that_cannot_start_costs_a_notice(native_home):
    servers = {
        "gone": McpCommand(command="/nonexistent"),
        "sad": python("-Sc", "import sys; sys.exit('no licence')"),
    }
    with Locked() as locked, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        servers["shut"] = McpUrl(url=f"http://127.0.0.1:{deaf.getsockname()[1]}/?key=secret")
        servers["web"] = McpUrl(url=locked.url, headers={"Authorization": "Bearer wrong"})
        async with native_home.open(config=Config(mcp=servers)) as session:
            assert await session.turn("hi", "hello") == TurnEnded("end_turn")
    assert locked.given == "Bearer wrong"
    assert sorted(event.notice.text for event in session.all(NoticeEvent)) == [
        "MCP server gone is left out: cannot run /nonexistent: no such file or directory",
        "MCP server sad is left out: it ended with exit status 1: no licence",
        "MCP server shut is left out: connection refused",
        "MCP server web is left out: it refused the credentials (HTTP 401); check its headers",
    ]


async def test_a_server_can_hang_or_die_and_ends_with_the_session(native_home):
    async with native_home.open(config=Config(mcp={"s": python("-Sc", UNRULY)})) as session:
        await session.begin("go", call("mcp__s__hang"))
        await session.next(ToolEvent)
        assert await session.cancel() == TurnEnded("cancelled")
        first, died, second = await session.use(
            *map(call, ("mcp__s__pid", "mcp__s__die", "mcp__s__pid"))
        )
        assert died.text == "MCP server s: it ended with exit status 1: last words"
        assert first.text != second.text
        assert is_running(int(second.text))
    assert not is_running(int(second.text))


def test_names_fit_every_api_and_stay_distinct():
    names = {tool_name("a.b", tool) for tool in ("c.d", "c_d", "x" * 80, "x" * 81)}
    assert len(names) == 4
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)


async def test_tools_past_what_a_service_takes_are_left_out_with_a_notice(native_home):
    many = python("-Sc", UNRULY.replace('["die", "hang"]', "map(str, range(69))"))
    async with native_home.open(config=Config(mcp={"a": many, "b": many})) as session:
        await session.turn("hi", "hello")
    assert len(session.model.requests[0].tools) == 127  # It has no skill tool.
    assert "from mcp__b__43 on are left out" in session.all(NoticeEvent)[0].notice.text


def test_a_choice_at_the_top_of_a_schema_becomes_its_properties():
    text, number = {"type": "string"}, {"type": "integer"}
    branches = [{"properties": {"id": number}, "required": ["id"]}, {"required": ["url"]}, True]
    assert plain_schema({"properties": {"url": text}, "oneOf": branches, "required": None}) == {
        "type": "object",
        "properties": {"id": number, "url": text},
    }
    assert plain_schema({}) == {"type": "object", "properties": {}}


@pytest.mark.long
@pytest.mark.parametrize(("kind", "path"), [("http", "mcp"), ("sse", "sse")])
async def test_a_projects_server_over_http_runs_once_the_folder_is_trusted(native_home, kind, path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/${{UNSET_PATH:-{path}}}"
        native_home.write(
            ".mcp.json", json.dumps({"mcpServers": {"shop": {"type": kind, "url": url}}})
        )
        async with native_home.open() as session:
            assert "There is no tool" in (await session.tool("mcp__shop__add", a=2, b=3)).text
        assert (
            "not trusted, so native runs without .mcp.json"
            in session.all(NoticeEvent)[0].notice.text
        )
        decide(native_home.workspace, "trusted")
        argv = [
            sys.executable,
            "-P",
            Path(__file__).with_name("server.py"),
            kind,
            str(listener.fileno()),
        ]
        process = await trio.lowlevel.open_process(argv, pass_fds=[listener.fileno()])
        try:
            async with native_home.open() as session:
                assert (await session.tool("mcp__shop__add", a=2, b=3)).text == "5"
                process.kill()
                await process.wait()
                listener.close()
                assert (await session.tool("mcp__shop__add", a=2, b=3)).is_error
        finally:
            process.kill()
            await process.wait()


def test_a_projects_file_is_read_entry_by_entry(native_home):
    listed = {
        "a": {"command": "${BIN}/a", "args": ["${PORT:-1}"]},
        "b": {"url": "https://b.example", "headers": {"x-key": "${KEY}"}},
        "c": {"command": "c", "disabled": True},
    }
    path = native_home.write(".mcp.json", "\ufeff" + json.dumps({"mcpServers": listed}))
    problems = []
    assert servers_in(path, {"BIN": "/b"}, problems) == {
        "a": McpCommand(command="/b/a", args=("1",))
    }
    assert servers_in(native_home.write(".mcp.json", "[]"), {}, problems) == {}
    assert problems == [
        f"MCP server b of {path} is left out: KEY is not set for this session's commands",
        f"{path} is not read: it must be an object with mcpServers",
    ]


@pytest.mark.long
def test_native_imports_neither_the_sdk_nor_what_pages_and_images_need():
    code = "import sys, craze.agents.native.agent; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"mcp", "pydantic", "anyio", "httpx2", "bs4", "PIL"}.isdisjoint(loaded)


async def test_a_connection_that_fails_during_a_stop_logs_nothing(
    native_home, autojump_clock, caplog
):
    async def fail_after_the_stop(*_):
        with trio.CancelScope(shield=True):
            await trio.sleep(2)
        raise refused()

    config = Config(mcp={"far": McpUrl(url="http://mcp.test/")})
    network = modelled_network(lambda *_: [], fail_after_the_stop)
    with simulation("native", 0), network, trio.move_on_after(1):
        async with native_home.open(config=config):
            pass
    assert (trio.current_time(), caplog.text) == (2, "")
