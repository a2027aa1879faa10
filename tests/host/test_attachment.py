from dataclasses import replace

import pytest
import trio
import trio.testing

from protocol.control.events import TextEvent
from tests.support.scripted_agent import Script
from tests.support.scripted_host import INFO, scripted_host

PRESENT = replace(INFO, capabilities=replace(INFO.capabilities, presence=True))


def cursor(seq, incarnation="INCARNATION-1"):
    return {"incarnation": incarnation, "seq": seq}


async def say(host, count, text="x"):
    for _ in range(count // 100):
        await host.agent.report(*[TextEvent(text)] * 100)
    await trio.testing.wait_all_tasks_blocked()


@pytest.mark.parametrize(
    ("params", "reset"),
    [
        ({"cursor": cursor(1, "other")}, "foreign_incarnation"),
        ({"cursor": cursor(4202)}, "future_seq"),
        ({"cursor": cursor(4000), "budget": {"maxBytes": 100}}, "backlog_too_large"),
        ({"cursor": cursor(1)}, "no_journal"),
    ],
)
async def test_a_refused_cursor_gets_a_snapshot(params, reset, autojump_clock):
    async with scripted_host() as host:
        await say(host, 4200)
        attached = (await host.attach(**params)).attached
        assert (attached["reset"], attached["after"], attached["snapshot"]["seq"]) == (
            reset,
            cursor(4201),
            4201,
        )


async def test_replay_reaches_past_the_ring_into_the_journal(autojump_clock):
    async with scripted_host(journal=True) as host:
        await say(host, 4200)
        client = await host.connect()
        assert "snapshot" not in await client.call("session.attach", cursor=cursor(0))
        news = await client.news()
        assert [each["params"]["seq"] for each in news] == [*range(1, 4202), 4201]
        assert news[-1]["method"] == "synchronized"


async def test_an_attach_waits_for_the_start_unless_told_not_to(autojump_clock):
    script = Script(start_gate=trio.Event())
    async with scripted_host(script, resume="old") as host:
        patient, eager = await host.connect(), await host.attach(when="now")
        waiting = await patient.send("session.attach")
        assert (eager.attached["ready"], await patient.read_rest()) == (False, [])
        assert await eager.prompt("too soon") == "not_accepting"
        script.start_gate.set()
        entries = (await patient.answer(waiting))["snapshot"]["main"]["entries"]
        assert [entry["text"] for entry in entries] == ["earlier", "before", "restored"]
        news = await eager.news()
        assert [each["params"]["event"].get("replayed", False) for each in news[:-1]] == [
            False,
            True,
            True,
            True,
            False,
        ]
        assert (news[-1]["method"], news[-1]["params"]["session"]["providerSessionId"]) == (
            "ready",
            "stub-session-1",
        )


async def test_a_failed_start_is_told_to_everyone_who_comes(autojump_clock):
    async with scripted_host(Script(start_error="locked out\nsecond line")) as host:
        client = await host.connect()
        assert await client.call("session.attach") == "start_failed"
        assert client.error["data"]["cause"] == "locked out\nsecond line"
        await client.call("session.attach", when="now")
        assert (await client.news())[-1]["params"]["startFailed"] is True
        (row,) = (await client.call("sessions.list"))["sessions"]
        assert (row["activity"], row["startErr"]) == ("error", "locked out")


async def test_a_start_that_never_ends(autojump_clock):
    async with scripted_host(Script(start_gate=trio.Event())) as host:
        assert await (await host.connect()).call("session.attach") == "not_ready"
        assert trio.current_time() == 600


async def test_one_attachment_to_a_connection(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        assert await client.call("session.attach") == "already_attached"
        await client.call("session.detach", subscription="s-9")
        assert await client.call("session.attach") == "already_attached"


async def test_an_event_too_large_to_send_resets_after_those_before_it(autojump_clock):
    async with scripted_host(journal=True) as host:
        client = await host.attach()
        await host.agent.report(TextEvent("small"), TextEvent("x" * 2**23), TextEvent("after"))
        assert await client.story() == ["text small", "reset omitted"]
        assert (await client.call("session.attach", cursor=cursor(2)))["reset"] == "journal_gap"


async def test_a_client_that_stops_reading_delays_nobody(autojump_clock):
    async with scripted_host() as host:
        stalled, reader = await host.attach(buffered=False), await host.attach()
        began = trio.current_time()
        for _ in range(44):
            await host.agent.report(TextEvent("x" * 2**20))
            assert (await reader.read())["method"] == "event"
        assert trio.current_time() == began
        news = await stalled.news()
        assert [each["params"]["seq"] for each in news[:-1]] == list(range(2, len(news) + 1))
        assert news[-1]["params"]["reason"] == "slow_consumer"


async def test_a_client_that_takes_nothing_for_a_minute_is_dropped(autojump_clock):
    async with scripted_host() as host:
        stalled = await host.attach(buffered=False)
        await host.agent.report(TextEvent("unread"))
        await trio.sleep(61)
        await stalled.read_rest()
        assert await stalled.read() is None


async def test_presence_is_the_latest_count_at_most_twice_a_second(autojump_clock):
    async with scripted_host(info=PRESENT) as host:
        first = await host.connect()
        await first.call("session.attach")
        assert await first.story() == ["synchronized", "presence 1"]
        others = [await host.attach() for _ in range(3)]
        assert await first.story() == []
        await trio.sleep(0.5)
        assert await first.story() == ["presence 4"]
        await others[0].stream.send_eof()
        await host.attach()
        await trio.sleep(1)
        assert await first.story() == []
        assert (await first.call("sessions.list"))["sessions"][0]["attached"] == 4
