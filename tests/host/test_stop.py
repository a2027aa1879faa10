import itertools
import json
import math
import threading
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest
import trio

from actors import ActorGone, StopRequest
from craze.errors import Failure
from craze.host.actor import open_host
from craze.host.index_row import RowSaver
from craze.host.messages import RequestWake
from craze.store.claims import SessionHeld, claim_session
from craze.store.index import read_index, record_session, retitle_session
from craze.store.paths import index_path
from craze.store.process_groups import GroupFile
from craze.store.session_rights import RightsFile, read_record
from craze.system.locks import try_lock
from protocol.control.errors import Refusal
from protocol.control.events import SubagentEvent
from protocol.control.rights import Rights
from protocol.control.session_info import ProviderName
from protocol.control.tools import Subagent
from tests.support.scripted_agent import Script, taking
from tests.support.scripted_host import INFO, scripted_host


async def test_the_reply_comes_first_then_the_closing_events_then_the_end(autojump_clock):
    async with scripted_host(Script(heeds_cancel=False), journal=True) as host:
        client = await host.attach()
        await client.prompt("go")
        await client.prompt("queued")
        await client.prompt("urgent", "send_now")
        await host.agent.end("cancelled")
        await host.agent.report(SubagentEvent(Subagent("sub", status="running"), "spawned"))
        await host.agent.ask()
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
        await host.stopped.wait()
        assert not host.agent.alive
    lines = [
        json.loads(line) for line in host.config.journal_sync.journal.path.read_bytes().splitlines()
    ]
    assert [line["fields"] for line in lines if line.get("kind") == "host_stop"] == [
        {"cause": "session.stop"}
    ]
    assert [line["stopReason"] for line in lines if line["type"] == "prompt_end"] == [
        "cancelled",
        "closing",
    ]


async def test_a_stop_if_idle_cuts_off_no_turn(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        await client.prompt("go")
        assert await client.call("session.stop", ifIdle=True) == "in_turn"
        await client.prompt("queued")
        for _ in range(2):
            await host.agent.end()
            await client.news()
        assert (await client.call("session.stop", ifIdle=True), client.heard) == ({}, [])
        await host.stopped.wait()
        assert (host.script.prompts, host.stop.cause) == (["go", "queued"], "session.stop")


async def test_a_signal_keeps_the_queue_as_unsent(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        await client.call("session.queue.add", text="kept")
        host.stop.make("SIGTERM")
        assert await client.story() == [
            "queue queued kept",
            "notice",
            "meta unsent",
            "reset session_closed",
        ]


async def test_replies_that_are_owed_are_still_written(autojump_clock):
    async with scripted_host(Script(on_change=taking(math.inf))) as host:
        client = await host.connect()
        sent = [
            await client.send("session.set", setting={"kind": "model", "value": "x"})
            for _ in range(2)
        ]
        await client.news()
        host.stop.make("SIGTERM")
        assert [await client.answer(each) for each in sent] == ["context", "not_run"]


async def test_an_attach_that_waits_for_the_start_is_refused_by_a_stop(autojump_clock):
    async with scripted_host(Script(start_gate=trio.Event())) as host:
        client = await host.connect()
        waiting = await client.send("session.attach")
        assert await client.call("session.stop") == {}
        assert await client.answer(waiting) == "closing"


async def test_a_client_that_does_not_read_holds_the_stop_up_only_briefly(autojump_clock):
    async with scripted_host() as host:
        await host.attach(buffered=False)
        host.stop.make("SIGTERM")
        await host.stopped.wait()
        assert trio.current_time() == pytest.approx(5, abs=0.6)


async def test_a_host_inside_a_terminal_cannot_be_stopped_from_outside(autojump_clock):
    async with scripted_host(
        info=replace(INFO, capabilities=replace(INFO.capabilities, stop=False))
    ) as host:
        assert await (await host.connect()).call("session.stop") == "stop_unsupported"


async def test_a_journal_that_cannot_be_written_is_said_and_the_session_goes_on(
    home, autojump_clock
):
    (home / ".craze").write_text("a file, where a folder should be")
    async with scripted_host(journal=True) as host:
        client = await host.attach()
        (note,) = client.attached["snapshot"]["main"]["entries"]
        assert note["text"].startswith("journal off: cannot write")
        assert (await client.prompt("go"))["turn"] == "turn-1"


@pytest.fixture
def claim():
    with claim_session(INFO.session_id, INFO.host_id) as claim:
        yield claim


@pytest.fixture
def unstuck():
    """What a stalled thread waits for."""
    yield (event := threading.Event())
    event.set()


async def stop_and_take_over(host):
    """Stop the host, and return how many seconds passed until another could claim its session."""
    host.stop.make("SIGTERM")
    with trio.fail_after(120):
        for seconds in itertools.count():
            with suppress(SessionHeld), claim_session(INFO.session_id, "ba9876543210"):
                return seconds
            await trio.sleep(1)


async def test_a_stalled_index_write_frees_the_claim_and_never_lands(claim, autojump_clock):
    was_checked = threading.Event()

    def holds_claim():
        was_checked.set()
        return host.resources.holds_claim()

    info = replace(INFO, provider=ProviderName("cursor", "cursor"))
    save = RowSaver(info, holds_claim, is_new=False).save
    async with scripted_host(info=info, claim=claim, save=save) as host:
        successors_row = record_session(
            provider="cursor", session_id="theirs", cwd="/work", craze_id=INFO.session_id
        )
        with try_lock(index_path().with_name(f"{index_path().name}.lock")):
            await (await host.connect()).prompt("go")
            assert 35 <= await stop_and_take_over(host) < 40
            await host.stopped.wait()
    assert was_checked.wait(10)
    assert not retitle_session("no such session", "")  # It waits for the late write's lock.
    assert read_index() == [successors_row]


async def test_a_slow_index_write_is_waited_for(claim, autojump_clock):
    saved = []

    async def save(record):
        await trio.sleep(10)
        saved.append(host.resources.holds_claim())

    async with scripted_host(claim=claim, save=save) as host:
        await (await host.connect()).prompt("go")
        await stop_and_take_over(host)
    assert saved == [True, True]


async def test_a_checkpoint_stuck_in_a_thread_does_not_hold_the_claim(
    claim, unstuck, autojump_clock
):
    checkpointer = SimpleNamespace(
        on_event=lambda event: None, end=lambda: trio.to_thread.run_sync(unstuck.wait)
    )
    async with scripted_host(claim=claim, checkpointer=checkpointer) as host:
        assert 8 <= await stop_and_take_over(host) < 10
        unstuck.set()


async def test_a_stalled_journal_sync_does_not_hold_the_claim(
    claim, unstuck, autojump_clock, monkeypatch
):
    async with scripted_host(claim=claim, journal=True) as host:
        monkeypatch.setattr("os.fsync", lambda descriptor: unstuck.wait())
        host.config.journal_sync.request_sync()
        assert await stop_and_take_over(host) < 5


async def test_an_agent_that_will_not_end_holds_neither_the_claim_nor_the_rights_record(
    claim, autojump_clock
):
    script, may_end = Script(), trio.Event()
    make = script.make

    def make_stubborn(launch):
        run = (agent := make(launch)).run

        async def run_and_linger(report):
            try:
                await run(report)
            finally:
                with trio.CancelScope(shield=True):
                    await may_end.wait()

        agent.run = run_and_linger
        return agent

    def rights_file():
        return RightsFile(INFO.session_id, Rights(level="read-only"), GroupFile(INFO.host_id))

    script.make = make_stubborn
    async with scripted_host(script, claim=claim, rights=rights_file()) as host:
        assert 30 <= await stop_and_take_over(host) < 35
        with rights_file().published():  # The next host's.
            may_end.set()
            await host.stopped.wait()
            assert read_record(INFO.session_id)


async def test_a_start_that_fails_halfway_releases_what_it_took(claim):
    removed = []

    async def remove_worktree():
        removed.append(True)

    async def prepare(resources):
        resources.claim, resources.remove_unused_worktree = claim, remove_worktree
        raise Failure("no socket")

    with pytest.raises(Failure, match="no socket"):
        async with open_host(prepare, StopRequest()):
            pass
    claim_session(INFO.session_id, "ba9876543210").release()
    assert removed


async def test_a_host_that_is_stopping_refuses_a_wake(autojump_clock):
    async with scripted_host() as host:
        host.resources.request_stop("SIGTERM")
        with pytest.raises((Refusal, ActorGone)):
            await host.handle.refs.host.ask(RequestWake)
