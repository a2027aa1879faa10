import json
import math
from dataclasses import replace

import pytest
import trio

from protocol.control.events import SubagentEvent
from protocol.control.tools import Subagent
from tests.support.scripted_agent import Script, taking
from tests.support.scripted_host import INFO, scripted_host


async def test_the_reply_comes_first_then_the_closing_events_then_the_end(autojump_clock):
    async with scripted_host(Script(heeds_cancel=False), journal=True) as rig:
        client = await rig.attach()
        await client.prompt("go")
        await client.prompt("queued")
        await client.prompt("urgent", "send_now")
        await rig.agent.end("cancelled")
        await rig.agent.report(SubagentEvent(Subagent("sub", status="running"), "spawned"))
        await rig.agent.ask()
        await client.news()
        assert (await client.call("session.stop"), client.heard) == ({}, [])
        assert await client.story() == [
            "ask closing by close",
            "subagent finished cancelled",
            "turn ended",
            "notice",
            "meta unsent",
            "queue removed queued",
            "reset session_closed",
        ]
        assert await client.read() is None
        await rig.stopped.wait()
        assert not rig.agent.alive
    lines = [
        json.loads(line) for line in rig.config.journal_sync.journal.path.read_bytes().splitlines()
    ]
    assert [line["fields"] for line in lines if line.get("kind") == "host_stop"] == [
        {"cause": "session.stop"}
    ]
    assert [line["stopReason"] for line in lines if line["type"] == "prompt_end"] == [
        "cancelled",
        "closing",
    ]


async def test_a_signal_keeps_the_queue_as_unsent(autojump_clock):
    async with scripted_host() as rig:
        client = await rig.attach()
        await client.call("session.queue.add", text="kept")
        rig.stop.make("SIGTERM")
        assert await client.story() == [
            "queue queued kept",
            "notice",
            "meta unsent",
            "reset session_closed",
        ]


async def test_replies_that_are_owed_are_still_written(autojump_clock):
    async with scripted_host(Script(on_change=taking(math.inf))) as rig:
        client = await rig.connect()
        sent = [
            await client.send("session.set", setting={"kind": "model", "value": "x"})
            for _ in range(2)
        ]
        await client.news()
        rig.stop.make("SIGTERM")
        assert [await client.answer(each) for each in sent] == ["context", "not_run"]


async def test_an_attach_that_waits_for_the_start_is_refused_by_a_stop(autojump_clock):
    async with scripted_host(Script(start_gate=trio.Event())) as rig:
        client = await rig.connect()
        waiting = await client.send("session.attach")
        assert await client.call("session.stop") == {}
        assert await client.answer(waiting) == "closing"


async def test_a_client_that_does_not_read_holds_the_stop_up_only_briefly(autojump_clock):
    async with scripted_host() as rig:
        await rig.attach(buffered=False)
        rig.stop.make("SIGTERM")
        await rig.stopped.wait()
        assert trio.current_time() == pytest.approx(5, abs=0.6)


async def test_a_host_inside_a_terminal_cannot_be_stopped_from_outside(autojump_clock):
    async with scripted_host(
        info=replace(INFO, capabilities=replace(INFO.capabilities, stop=False))
    ) as rig:
        assert await (await rig.connect()).call("session.stop") == "stop_unsupported"


async def test_a_journal_that_cannot_be_written_is_said_and_the_session_goes_on(
    home, autojump_clock
):
    (home / ".craze").write_text("a file, where a folder should be")
    async with scripted_host(journal=True) as rig:
        client = await rig.attach()
        (note,) = client.attached["snapshot"]["main"]["entries"]
        assert note["text"].startswith("journal off: cannot write")
        assert (await client.prompt("go"))["turn"] == "turn-1"
