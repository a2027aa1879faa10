"""Turns as a client sees them."""

import math
from dataclasses import replace

import pytest
import trio

from craze.errors import Failure
from protocol.control.errors import Refusal
from protocol.control.events import ForeignTurn, ForeignTurnEvent, TextEvent, ToolEvent
from protocol.control.session_info import Capabilities
from protocol.control.tools import Tool
from tests.support.scripted_agent import Script, echo, taking
from tests.support.scripted_host import scripted_host

WAKE = ForeignTurn("wake-1", running=True)


async def test_a_commands_events_come_before_its_reply(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        for text in ("first", "second"):
            await client.prompt(text)
            assert text in str(client.heard[-1])


async def test_the_queue_drains_in_order_and_a_cancel_does_not_clear_it(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        await client.prompt("a")
        assert (await client.prompt("b"))["queued"]["id"] == "q-1"
        await client.prompt("c")
        await client.call("session.queue.move", rowId="q-2", position=0)
        await client.news()
        assert (await client.call("session.cancel"))["turn"] == "turn-1"
        assert await client.story() == [
            "done cancelled",
            "queue sent c",
            "turn ended",
            "turn started c",
        ]
        assert host.script.calls == [("prompt", "a"), ("cancel", None), ("prompt", "c")]


async def test_queue_verbs_start_no_turn_until_a_row_is_sent(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        await client.call("session.queue.add", text="draft")
        await client.call("session.queue.edit", rowId="q-1", text="final", expectedVersion=None)
        assert await client.prompt("ignored", fromRow="q-9") == "unknown_row"
        assert await client.prompt("ignored", fromRow="q-1") == {"turn": "turn-1", "text": "final"}
        assert await client.story() == [
            "queue queued draft",
            "queue edited final",
            "queue sent final",
            "turn started final",
        ]


async def test_a_send_now_cancels_and_then_goes_ahead_of_the_queue(autojump_clock):
    async with scripted_host(Script(heeds_cancel=False)) as host:
        client = await host.attach()
        await client.prompt("slow")
        await client.prompt("later")
        assert await client.prompt("urgent", "send_now") == {"armed": True}
        assert (await client.call("session.state"))["sendNow"]["text"] == "urgent"
        await client.news()
        await host.agent.end("cancelled")
        assert await client.story() == ["done cancelled", "turn ended", "turn started urgent"]


async def test_a_send_now_can_be_withdrawn(autojump_clock):
    async with scripted_host(Script(heeds_cancel=False)) as host:
        client = await host.attach()
        await client.prompt("slow")
        await client.prompt("urgent", "send_now")
        assert [await client.call("session.disarm") for _ in range(2)] == [{}, "not_accepting"]
        await host.agent.end("cancelled")
        assert (await client.story())[-3:] == ["meta withdrawn", "done cancelled", "turn ended"]


async def test_a_send_now_is_lost_if_its_cancel_cannot_be_delivered(autojump_clock):
    async with scripted_host(Script(on_cancel=taking(math.inf))) as host:
        client = await host.attach()
        await client.prompt("slow")
        await client.prompt("urgent", "send_now")
        await trio.sleep(2.1)
        assert (await client.story())[-1] == "meta cancel_failed"


async def test_a_cancel_that_fails_says_that_its_outcome_is_unknown(autojump_clock):
    async def refuse(_):
        raise Refusal("failed", "the pipe is closed")

    async with scripted_host(Script(on_cancel=refuse)) as host:
        client = await host.connect()
        await client.prompt("slow")
        assert await client.call("session.cancel") == "failed"
        assert client.error["data"]["result"] == {
            "outcome": "unknown",
            "turn": "turn-1",
            "reported": False,
        }


async def test_an_agent_that_ignores_a_cancel_is_ended_and_the_next_prompt_loads_it_again(
    autojump_clock,
):
    async with scripted_host(Script(heeds_cancel=False)) as host:
        client = await host.attach()
        await client.call("session.set", setting={"kind": "mode", "value": "plan"})
        await client.prompt("stubborn")
        await client.prompt("next")
        assert (await client.call("session.cancel"))["outcome"] == "requested"
        await trio.sleep(9.9)
        await client.news()
        await trio.sleep(0.2)
        assert await client.story() == [
            "notice",
            "done cancelled",
            "queue sent next",
            "turn ended",
            "turn started next",
            "meta mode model",
        ]
        first, second = host.script.runs
        assert (first.alive, second.launch.resume, second.launch.spec.mode) == (
            False,
            "stub-session-1",
            "plan",
        )
        assert host.script.prompts == ["stubborn", "next"]


async def test_the_deadline_of_a_cancel_that_was_heeded_spares_the_next_turn(autojump_clock):
    async with scripted_host() as host:
        client = await host.connect()
        await client.prompt("first")
        await client.call("session.cancel")
        await client.prompt("second")
        await trio.sleep(60)
        assert (len(host.script.runs), (await client.call("session.state"))["turn"]) == (
            1,
            "turn-2",
        )


async def test_an_agents_death_fails_its_turn_and_the_prompt_is_not_run_again(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        await client.prompt("risky")
        await client.prompt("queued")
        await host.agent.report(ToolEvent(Tool("t", status="in_progress")))
        await host.agent.ask()
        await client.news()
        host.agent.die("out of memory")
        assert await client.story() == [
            "ask cancelled by call",
            "tool failed",
            "error",
            "queue removed queued",
            "turn ended",
            "notice",
            "meta unsent",
        ]
        state = await client.call("session.state")
        assert (state["activity"], state["err"], state["lastTurn"]["outcome"]) == (
            "error",
            "out of memory",
            "failed",
        )
        host.script.on_prompt = echo
        await client.prompt("again")
        assert "text echo: again" in await client.story()
        assert host.script.prompts == ["risky", "again"]


@pytest.mark.parametrize(
    ("start_error", "cancel", "ending"),
    [
        ("cannot load", False, {"err": "cannot load", "errClass": "agent_exited"}),
        ("", True, {"stopReason": "cancelled"}),
    ],
)
async def test_a_prompt_that_never_reaches_the_agent_ends_synthetically(
    start_error, cancel, ending, autojump_clock
):
    async with scripted_host() as host:
        client = await host.attach()
        host.agent.die("gone")
        await client.news()
        host.script.start_error, host.script.start_gate = start_error, trio.Event()
        await client.prompt("hello")
        if cancel:
            assert (await client.call("session.cancel"))["outcome"] == "settled"
        host.script.start_gate.set()
        turns = [event["turn"] for event in await client.events() if event["type"] == "turn"]
        assert turns[-1] == {"id": "turn-1", "phase": "ended", "synthetic": True, **ending}
        assert (host.script.prompts, host.agent.launch.resume) == ([], "")


async def test_an_interjection_joins_the_turn_or_comes_back_as_the_next_prompt(autojump_clock):
    async with scripted_host(Script(Capabilities(interject=True))) as host:
        client = await host.attach()
        await client.prompt("go")
        assert await client.prompt("also this", "interject") == {}
        assert client.heard[-1]["params"]["event"]["interjection"] is True
        await host.agent.end(unused_interjections=("also this",))
        assert (await client.story())[-1] == "turn started also this"


async def test_the_queue_waits_for_a_turn_of_the_agents_own(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        await host.agent.report(ForeignTurnEvent(WAKE), TextEvent("by myself"))
        await client.news()
        assert "queued" in await client.prompt("wait for me")
        (row,) = (await client.call("sessions.list"))["sessions"]
        assert (row["activity"], row["foreignTurn"], row["doing"]) == ("idle", True, "Responding")
        await host.agent.report(ForeignTurnEvent(replace(WAKE, running=False)))
        assert (await client.story())[1:] == [
            "foreign_turn",
            "queue sent wait for me",
            "turn started wait for me",
        ]


async def test_an_empty_prompt_is_refused(autojump_clock):
    async with scripted_host() as host:
        assert await (await host.connect()).prompt(" \n") == "bad_request"


async def test_a_prompt_is_in_the_journal_before_the_agent_gets_it(autojump_clock):
    journaled = []

    async def read_journal(agent, text):
        journaled.extend(host.config.journal_sync.journal.path.read_text().splitlines())

    async with scripted_host(Script(on_prompt=read_journal), journal=True) as host:
        client = await host.attach()
        await client.prompt("first")
        await client.news()
        turn_started, note = journaled[-2:]
        assert '"phase":"started","text":"first"' in turn_started
        assert '"text":"first"' in note


async def test_a_prompt_that_cannot_be_delivered_fails_its_turn(autojump_clock):
    async def fail(agent, text):
        raise Failure("the image cannot be read")

    async with scripted_host(Script(on_prompt=fail)) as host:
        client = await host.attach()
        await client.prompt("look")
        await client.news()
        state = await client.call("session.state")
        assert (state["activity"], state["err"]) == ("error", "the image cannot be read")
