import json

import pytest
import trio
import trio.testing

from protocol.control.events import TextEvent
from tests.support.line_client import LineClient
from tests.support.scripted_agent import Script, taking
from tests.support.scripted_host import scripted_host


@pytest.mark.parametrize(
    ("line", "number", "reason"),
    [
        pytest.param(b"x" * (4 * 2**20 + 1), -32600, "line_too_long", id="too long"),
        pytest.param(b"[" * 100_000, -32700, "bad_request", id="too deep"),
        (b"{", -32700, "bad_request"),
        (b"[]", -32600, "bad_request"),
        (b'{"jsonrpc":"2.0","id":1,"method":"session.create"}', -32000, "hub_only"),
        (b'{"jsonrpc":"2.0","id":1,"method":"sessions.subscribe"}', -32000, "roster_unsupported"),
        (
            b'{"jsonrpc":"2.0","id":1,"method":"session.attach","params":{"sessionId":"x","when":null}}',
            -32602,
            "bad_request",
        ),
        (
            b'{"jsonrpc":"2.0","id":1,"method":"hello","params":{"protocols":[1],"client":{"kind":"x"}}}',
            -32000,
            "bad_request",
        ),
    ],
)
async def test_a_bad_line_is_refused_and_the_connection_lives(line, number, reason, autojump_clock):
    async with scripted_host() as host:
        client = await host.connect()
        await client.write(line)
        error = (await client.read())["error"]
        assert (error["code"], error["data"]["reason"]) == (number, reason)
        assert await client.call("session.sync") == {"seq": 1}


async def test_no_shared_protocol(autojump_clock):
    async with scripted_host() as host:
        client = LineClient(await host.stream())
        assert (
            await client.call("hello", protocols=[2], client={"kind": "test"}) == "protocol_version"
        )
        assert client.error["data"]["result"] == {"supported": [1]}
        assert (await client.hello())["clientId"] == "c-1"


async def test_requests_behind_hello_and_before_a_half_close_are_all_answered_in_their_order(
    autojump_clock,
):
    async with scripted_host() as host:
        client = LineClient(await host.stream(), "session-fake-1")
        await client.send("hello", protocols=[1], client={"kind": "test"})
        sent = [await client.send("session.queue.add", text=f"n{n}") for n in range(1, 31)]
        await client.stream.send_all(
            json.dumps({"jsonrpc": "2.0", "id": 4, "method": "sessions.list"}).encode()
        )
        await client.stream.send_eof()
        assert [(await client.answer(each))["row"]["id"] for each in sent] == [
            f"q-{n}" for n in range(1, 31)
        ]
        assert (await client.answer(4))["epoch"] == "0123456789ab"
        assert await client.read() is None


async def test_what_a_client_sent_before_it_vanished_is_carried_out(autojump_clock):
    async with scripted_host() as host:
        hasty = LineClient(await host.stream(), "session-fake-1")
        await hasty.stream.receive_stream.aclose()  # So that the host's first write fails.
        await hasty.send("hello", protocols=[1], client={"kind": "test"})
        for n in range(30):
            await hasty.send("session.queue.add", text=f"n{n}")
        await hasty.stream.aclose()
        await trio.testing.wait_all_tasks_blocked()
        queue = (await (await host.connect()).call("session.state"))["queue"]
        assert [row["text"] for row in queue] == [f"n{n}" for n in range(30)]


async def test_a_client_that_cannot_be_written_to_is_dropped_though_it_never_closes(autojump_clock):
    async with scripted_host() as host:
        deaf = LineClient(await host.stream(), "session-fake-1")
        await deaf.stream.receive_stream.aclose()
        await deaf.send("hello", protocols=[1], client={"kind": "test"})
        await trio.sleep(6)
        with pytest.raises(trio.BrokenResourceError):
            await deaf.send("session.state")


async def test_reading_stops_at_sixteen_unanswered_requests(autojump_clock):
    async with scripted_host(Script(on_change=taking(1))) as host:
        client = await host.connect()
        for _ in range(16):
            await client.send("session.set", setting={"kind": "model", "value": "large"})
        await client.call("session.state")
        assert trio.current_time() == 1


async def test_a_half_closed_client_still_gets_events(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        await client.stream.send_eof()
        await client.news()
        await host.agent.report(TextEvent("more"))
        assert await client.story() == ["text more"]


async def test_a_row_is_pushed_when_it_changes_and_only_then(autojump_clock):
    async with scripted_host() as host:
        watcher, client = await host.connect(), await host.connect()
        assert (await watcher.call("sessions.watch"))["sessions"][0]["activity"] == "idle"
        await client.prompt("go")
        for word in ("one", "two"):
            await trio.sleep(0.2)
            await host.agent.report(TextEvent(word))
        await trio.sleep(60)
        assert [each["params"]["row"]["doing"] for each in await watcher.news()] == [
            "Thinking",
            "Responding",
        ]
