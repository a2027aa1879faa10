"""Input past a limit is refused, by real processes that have little memory to spare."""

import json
import sys

import psutil
import pytest

from craze.store.hub_record import read_hub_record
from craze.store.registry import live_hosts
from tests.support.model_server import Events, ModelServer, Reply
from tests.support.socket_client import SocketClient

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits another process's memory")

MIB = 1 << 20
SPARE = 192 * MIB
# Its replies hold what the prompt says: HEAD, then ITEM repeated COUNT times, then TAIL.
AGENT = """
import json, sys
for request in map(json.loads, sys.stdin):
    result = '{"protocolVersion":1,"sessionId":"s"}'
    if request["method"] == "session/prompt":
        head, item, count, tail = json.loads(request["params"]["prompt"][0]["text"])
        result = '{"stopReason":"end_turn","_meta":' + head + item * count + tail + "}"
    print('{"jsonrpc":"2.0","id":%d,"result":%s}' % (request["id"], result), flush=True)
"""
DEEP, WIDE = ("", "[", 100_000, ""), ("[", "{},", 1_300_000, "{}]")
NAN, OVERFLOW, DIGITS = ("NaN", "", 0, ""), ("1e999", "", 0, ""), ("", "9", MIB, "")


def spelled(head, item, count, tail):
    return (head + item * count + tail).encode()


def capped(pid):
    process = psutil.Process(pid)
    process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + SPARE,) * 2)
    return process


def ending_of(host, session, number, text):
    host.call("session.prompt", sessionId=session, commandId=str(number), mode="queue", text=text)
    while True:
        event = host.heard.pop(0)["params"].get("event", {}) if host.heard else host.read() and {}
        if event.get("type") in ("done", "error"):
            return json.dumps(event)


def attached_host(world, provider):
    done = world.run("craze", "new", "--provider", provider)
    assert done.returncode == 0, done.stderr
    [entry] = live_hosts()
    host = SocketClient(entry.socket)
    host.call("session.attach", sessionId=entry.craze_session_id)
    capped(entry.pid)
    return host, entry.craze_session_id


def refuses_hostile_lines(client):
    request = b'{"jsonrpc":"2.0","id":1,"method":"hello","params":{"protocols":%b}}'
    for value, cause in (
        (DEEP, "nested too deeply"),
        (WIDE, "over 1,000,000 values"),
        (NAN, "not finite"),
        (OVERFLOW, "not finite"),
        (DIGITS, "not JSON"),
        (('"', "x", 5 * MIB, '"'), "longer than 4194304 bytes"),
    ):
        assert cause in client.exchange(request % spelled(*value))["error"]["message"]
    for _ in range(SPARE // MIB + 64):
        client.socket.sendall(b"x" * MIB)
    assert client.exchange(b"")["error"]["data"]["reason"] == "line_too_long"
    assert len(client.call("sessions.list")["sessions"]) == 1


@pytest.mark.long
def test_a_host_and_the_hub_refuse_their_clients_and_the_agent(world):
    world.config(f'[agents.odd]\ncommand = ["{world.program("odd", AGENT)}"]')
    host, session = attached_host(world, "odd")
    capped(read_hub_record().pid)
    with host, SocketClient(read_hub_record().socket) as hub:
        refuses_hostile_lines(hub)
        refuses_hostile_lines(host)
        replies = (
            (DEEP, "nested too deeply"),
            (("[", "{},", 8_000_000, "{}]"), "over 1,000,000 values"),
            (NAN, "not finite"),
            (DIGITS, "not valid JSON"),
            (("0", "", 0, ""), "end_turn"),
            (('"', "x", 65 * MIB, '"'), "more than 64 MiB"),
        )
        for number, (value, cause) in enumerate(replies, 1):
            assert cause in ending_of(host, session, number, json.dumps(value))


@pytest.mark.long
def test_a_host_refuses_a_models_stream(world):
    counted = '{"usage":{"prompt_tokens":'
    streams = (
        (DEEP, "nested too deeply"),
        (("[", "{},", 5_000_000, "{}]"), "over 1,000,000 values"),
        (NAN, "not finite"),
        ((counted, "9", 400, "}}"), "usage.prompt_tokens is too large"),
        (('"', "x", 17 * MIB, '"'), "over 16 MiB"),
    )
    with ModelServer() as server:
        world.env |= server.configure(world.craze_home)
        host, session = attached_host(world, "native")
        with host:
            for number, (value, cause) in enumerate(streams, 1):
                server.script(Events([b"data: %b\n\n" % spelled(*value)]))
                assert cause in ending_of(host, session, number, "hi")
            server.script(Reply("Well."))
            assert "end_turn" in ending_of(host, session, 9, "hi")
