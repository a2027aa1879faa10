"""Inputs that once crashed their reader, each with the right outcome."""

import socket

import pytest
import trio
from mcp.server.mcpserver.exceptions import ToolError

from actors import open_tasks
from craze.client.machines.machine import LOCAL
from craze.client.pools.engine import engine_of
from craze.errors import Failure
from craze.forge.clone_remotes import parse_remote
from craze.gateways.mcp import tools
from craze.store.config import interpret
from craze.store.config_tables import PoolConfig
from craze.store.host_patterns import host_of_url
from craze.tasks.transfer_server import answer
from craze.web.screens.create import _absolute
from craze.workspace.diffs.patch import parse_patch
from craze.workspace.sandbox.proxy import _accept
from protocol.codec import from_json
from protocol.transfer import TransferRequest
from tests.fuzz import web_targets
from tests.fuzz.outside import sealed
from tests.fuzz.program_targets import SETTINGS


@pytest.mark.parametrize("host", ["[:::]", "[1.2]", "[abc]", "[1.2.3.4]", "a.test:" + "9" * 5000])
def test_what_is_no_host_is_not_taken_for_one(host):
    assert host_of_url(f"https://{host}/") is None
    assert parse_remote("origin", f"https://{host}/a/b") is None


async def test_a_crash_in_the_sandbox_s_proxy_costs_only_its_connection(caplog):
    async def echo(client):
        await client.send_all((await client.receive_some()).decode().encode())

    with socket.create_server(("127.0.0.1", 0)) as listening:
        async with open_tasks() as tasks:
            tasks.start_soon(_accept, listening, echo)
            for sent, answered in ((b"\xff", b""), (b"a", b"a")):
                async with await trio.open_tcp_stream(*listening.getsockname()) as client:
                    await client.send_all(sent)
                    assert await client.receive_some() == answered
    assert "UnicodeDecodeError" in caplog.text


@pytest.mark.parametrize("index", range(len(web_targets.REQUESTS)))
def test_a_stranger_s_request_puts_no_traceback_in_the_terminal(index):
    web_targets.web_http(bytes([index]))


def test_a_hunk_with_an_endless_number_is_no_hunk():
    assert parse_patch(f"diff --git a/a b/a\n@@ -{'9' * 5000} +1 @@\n+a\n")[0].hunks == ()


@pytest.mark.parametrize(
    ("kind", "table", "key"),
    [
        ("mcp", {"command": "a\0"}, "command"),
        ("mcp", {"command": "a", "env": {"A\0": "b"}}, "env"),
        ("agents", {"command": ["a", "\0"]}, "command"),
        ("machines", {"args": ["\0"]}, "args"),
        ("pools", {"engine": "nomad", "image": "\0"}, "image"),
    ],
)
def test_a_nul_in_a_table_is_named(kind, table, key):
    problem = f"config.toml: {kind}.a is ignored: {key} holds a NUL character"
    assert interpret({kind: {"a": table}}, {}).problems == (problem,)


PART = {"name": "results/state.json", "offset": 0, "data": "A"}


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"type": "turn", "sessionId": "\0", "turn": 1}, "session_id holds a NUL"),
        ({"type": "open", "name": "a", "folder": "\0"}, "folder holds a NUL"),
        ({"type": "records", "parts": [PART]}, "is not in base64"),
        ({"type": "resume", "settings": {**SETTINGS, "config": "a"}}, "is not valid TOML"),
        ({"type": "resume", "settings": SETTINGS}, "was not sent its work"),
    ],
)
def test_a_bad_transfer_request_is_named(members, cause):
    request = from_json(TransferRequest, {"sessionId": "s", **members})
    with sealed(), pytest.raises(Failure, match=cause):
        trio.run(answer, request)


@pytest.mark.parametrize(
    ("engine", "printed"),
    [("nomad", '[{"Allocations": [{}]}]'), ("kubernetes", '{"items": [{"status": 1}]}')],
)
async def test_an_engine_s_odd_answer_is_named(tmp_path, engine, printed):
    engine = engine_of(PoolConfig(engine=engine), {"PATH": str(tmp_path)})
    (program := tmp_path / engine.PROGRAM).write_text(f"#!/bin/sh\necho '{printed}'\n")
    program.chmod(0o700)
    with pytest.raises(Failure, match=f"the answer of {engine.PROGRAM} cannot be read"):
        await engine.status("job")


async def test_a_nul_in_a_user_s_name_is_refused():
    with pytest.raises(ToolError, match="NUL"):
        await tools.start("p", directory="~a\0")
    with pytest.raises(Failure, match="choose a directory"):
        await _absolute(LOCAL, "~a\0")
