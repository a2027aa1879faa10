import json
from dataclasses import replace

import pytest
import trio
from trio.testing import memory_stream_pair

from craze.hub.actor import MAX_CONNECTIONS, admit_client
from tests.hub.scripted_hub import HubClient, fresh_info, open_scripted_hub


def line(number, method, **params):
    request = {"jsonrpc": "2.0", "id": str(number), "method": method, "params": params}
    return json.dumps(request).encode() + b"\n"


def hello(number):
    return line(number, "hello", protocols=[1], client={"kind": "test"})


@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        (b"nonsense", "bad_request"),
        (hello(2), "bad_request"),
        (line(2, "session.state", sessionId="x"), "host_only"),
        (line(2, "sessions.nothing"), "unknown_method"),
        (line(2, "sessions.saved", limit=201), "bad_request"),
        (line(2, "sessions.saved", limit=None), "bad_request"),
        (line(2, "sessions.saved", workspace="here"), "bad_request"),
        (line(2, "session.reopen", id="x" * 513), "bad_request"),
        (line(2, "session.reopen", id="a").replace(b'"a"', b'"a","id":"b"'), "bad_request"),
        (line(2, "session.create", cwd="here"), "bad_request"),
        (line(2, "session.create", cwd="/", prompt=""), "bad_request"),
        (line(2, "session.create", cwd="/", requestId="a b"), "bad_request"),
        (line(2, "session.create", cwd="/", spec={"colour": "red"}), "unknown_field"),
        (b"x" * (4 * 2**20 + 1), "line_too_long"),
    ],
    ids=lambda value: str(value)[-40:],
)
async def test_a_refusal_leaves_the_connection_open_but_not_fresh(autojump_clock, sent, reason):
    async with open_scripted_hub() as hub:
        client = await hub.connect()
        await client.write(sent)
        assert (await client.read())["error"]["data"]["reason"] == reason
        await client.stream.send_all(line(3, "session.connect", sessionId="x"))
        assert await client.answer("3") == "connect_not_first"


async def test_pipelined_requests_are_answered_in_order_after_a_half_close(autojump_clock):
    async with open_scripted_hub() as hub:
        await hub.hosts.add()
        client = HubClient(await hub.stream())
        early, late = line(1, "sessions.list"), line(3, "sessions.list") + line(4, "no.such")
        await client.stream.send_all(early + hello(2) + b"\r\n" + late.strip())
        await client.stream.send_eof()
        assert [each["id"] for each in await client.read_rest()] == ["1", "2", "3", "4"]
        assert await client.answer("1") == "hello_required"


async def test_a_connection_that_says_no_hello_is_closed_after_5_s(autojump_clock):
    async with open_scripted_hub() as hub:
        assert await HubClient(await hub.stream()).read() is None
        assert trio.current_time() == pytest.approx(5)


async def test_connections_past_the_limit_are_closed_unanswered(autojump_clock):
    async with open_scripted_hub() as hub:
        held = [await hub.stream() for _ in range(MAX_CONNECTIONS)]
        assert await (await hub.stream()).receive_some() == b""
        assert trio.current_time() == 0
        await held[0].aclose()
        await trio.sleep(0.1)
        assert (await hub.connect()).welcome["endpoint"]["kind"] == "hub"


@pytest.mark.parametrize("cut", [0, 1, 20, None])
async def test_a_splice_passes_on_what_was_read_ahead(autojump_clock, cut):
    async with open_scripted_hub() as hub:
        info = (await hub.hosts.add()).config.session.info
        client = HubClient(await hub.stream())
        connect = line(2, "session.connect", sessionId=info.host_id)
        await client.stream.send_all(hello(1) + connect + hello(3)[:cut])
        assert await client.answer("2") == {}
        await client.stream.send_all(hello(3)[cut:] if cut is not None else b"")
        await client.stream.send_all(line(4, "sessions.list"))
        await client.stream.send_eof()
        assert (await client.answer("3"))["endpoint"]["hostId"] == info.host_id
        assert (await client.answer("4"))["sessions"][0]["sessionId"] == info.session_id
        assert await client.read() is None


async def test_which_host_a_connect_reaches(autojump_clock):
    async def connect(wanted):
        return await (await hub.connect()).call("session.connect", sessionId=wanted)

    async with open_scripted_hub() as hub:
        info = (await hub.hosts.add(provider_session_id="twin")).config.session.info
        hub.hosts.enlist(replace(fresh_info(), session_id=info.session_id), stopping=True)
        hub.hosts.enlist(refusing := fresh_info(), provider_session_id="twin")
        assert await connect(info.session_id) == {}
        assert await connect(info.session_id[:-1]) == "unknown_session"
        assert await connect("twin") == "ambiguous_session"
        assert await connect(refusing.host_id) == "host_unreachable"


async def test_the_hubs_stop_resets_subscribers_and_ends_splices_but_no_session(autojump_clock):
    async with open_scripted_hub() as hub:
        host = await hub.hosts.add()
        subscriber, spliced = await hub.connect(), await hub.connect()
        await subscriber.call("sessions.subscribe")
        await spliced.call("session.connect", sessionId=host.config.session.info.host_id)
        spliced.session_id = host.config.session.info.session_id
        await spliced.hello()
        await spliced.call("session.attach")
        await spliced.prompt("go on")
        with trio.fail_after(0.6):
            await hub.stop()
        assert (await subscriber.story())[-1] == "reset hub_closing"
        await spliced.read_rest()
        assert [await spliced.read(), await subscriber.read()] == [None, None]
        assert (await (await host.connect()).call("session.state"))["activity"] == "working"


async def test_the_hub_leaves_a_minute_after_its_last_host_and_client(autojump_clock):
    async with open_scripted_hub(idle_seconds=60) as hub:
        await trio.sleep(50)
        listed = hub.hosts.enlist(fresh_info())
        await trio.sleep(70)
        client = await hub.connect()
        listed.remove()
        await trio.sleep(70)
        await client.stream.aclose()
        await hub.stopped.wait()
        assert (hub.config.stop.cause, trio.current_time()) == ("idle", pytest.approx(250))


async def test_a_crashed_connection_no_longer_counts_as_a_client(autojump_clock, caplog):
    async def crash():
        raise RuntimeError("a fault in the stream")

    async with open_scripted_hub(idle_seconds=60) as hub:
        await trio.sleep(30)
        _, theirs = memory_stream_pair()
        theirs.receive_stream.receive_some_hook = crash
        await admit_client(hub.actor.value, theirs)
        await hub.stopped.wait()
        assert (hub.config.stop.cause, trio.current_time()) == ("idle", pytest.approx(90))
    assert "connection crashed" in caplog.text


async def test_a_client_that_comes_after_the_stop_is_closed(autojump_clock):
    async with open_scripted_hub() as hub:
        await hub.stop()
        ours, theirs = memory_stream_pair()
        await admit_client(hub.actor.value, theirs)
        assert await ours.receive_some() == b""
