"""Usage limits, fallbacks and recovery, in real sessions on the virtual clock."""

from dataclasses import replace
from itertools import pairwise

import pytest
import trio

from craze.agents.interface import UsageLimit
from craze.session.continuations import after_interruption, after_limit
from craze.session.messages import ReadRow
from craze.store.holds import saved_holds
from craze.store.turn_results import ResultStore
from craze.store.usage_limits import UsageLimitStore
from protocol.codec import from_json
from protocol.control.events import Err, MetaEvent
from protocol.control.session_info import ProviderName, status_of_row
from protocol.control.settings import Delta, Spend, Usage
from protocol.control.snapshot import Snapshot
from protocol.times import format_time
from tests.support.scripted_agent import Script, echo
from tests.support.scripted_host import INFO, NEW_YEAR, scripted_host


@pytest.fixture
def start(tmp_path):
    def start(script, **more):
        more.setdefault("info", replace(INFO, provider=ProviderName("one", "One")))
        more["clock"] = lambda: NEW_YEAR + trio.current_time()
        return scripted_host(script, usage_limits=UsageLimitStore(tmp_path / "limits"), **more)

    return start


def limited_until(seconds, tries, *, says_when=True):
    """An agent whose account resets then. It adds the time of each prompt to `tries`."""

    async def on_prompt(agent, text):
        tries.append(trio.current_time())
        if trio.current_time() >= seconds:
            await echo(agent, text)
        else:
            limit = UsageLimit(NEW_YEAR + seconds if says_when else None)
            await agent.report(MetaEvent(Delta(usage=Usage(0, 0, Spend(70), Spend(70)))))
            await agent.end(error=Err("no more today"), limit=limit)

    return Script(on_prompt=on_prompt)


async def row_after(host, seconds):
    await trio.sleep(seconds)
    return (await host.resources.session.value.ref.ask(ReadRow))[0]


async def send(host, *texts):
    client = await host.connect()
    for text in texts:
        await client.prompt(text)
    return client


async def test_a_limited_turn_keeps_its_queue_and_goes_on_at_the_reset(start, autojump_clock):
    tries = []
    async with start(limited_until(100, tries)) as host:
        await send(host, "work", "next")
        row = await row_after(host, 1)
        assert (status_of_row(row), row.hold.until) == ("limited", format_time(NEW_YEAR + 100))
        assert status_of_row(await row_after(host, 100)) == "idle"
        assert host.script.prompts == ["work", after_limit("work"), "next"]
        assert tries == [0, 100, 100]


async def test_other_sessions_wait_without_trying_and_wake_apart(start, autojump_clock):
    tries = []
    scripts = [limited_until(100, tries) for _ in range(3)]
    async with start(scripts[0]) as first, start(scripts[1]) as second, start(scripts[2]) as third:
        for host in (first, second, third):
            await send(host, "work")
            assert status_of_row(await row_after(host, 1)) == "limited"
        await trio.sleep(120)
    assert (tries, scripts[1].prompts) == ([0, 100, 105, 110], ["work"])


async def test_with_no_reset_time_it_tries_ever_more_slowly_and_then_fails(
    start, autojump_clock, monkeypatch
):
    monkeypatch.setattr("craze.session.usage_limit_guard._LOOK_SECONDS", 3600)
    tries = []
    async with start(limited_until(10**6, tries, says_when=False)) as host:
        await send(host, "work")
        row = await row_after(host, 14 * 3600)
    assert row.last_turn.err == "no more today (still limited after 12 h)"
    pauses = [round(later - earlier) for earlier, later in pairwise(tries)]
    assert (pauses[:4], max(pauses)) == ([60, 60, 120, 240], 3600)


async def test_a_cancel_ends_the_wait_and_recover_tries_at_once(start, autojump_clock):
    tries = []
    async with start(limited_until(100, tries)) as host:
        client = await send(host, "work")
        await trio.sleep(1)
        await client.call("session.recover")
        await trio.sleep(1)
        await client.call("session.cancel")
        assert (await row_after(host, 200)).last_turn.outcome == "cancelled"
        assert (tries, await client.call("session.recover")) == ([0, 1], "not_accepting")


async def logged_out(agent, text):
    await agent.end(error=Err("log in first", "auth"))


@pytest.mark.parametrize(
    ("fallback", "provider"),
    [
        ({"on_prompt": echo}, "two"),
        ({"start_error": "not installed"}, "one"),
        ({"on_prompt": logged_out}, "one"),
    ],
)
async def test_a_fallback_takes_over_or_else_the_old_agent_stays(
    start, autojump_clock, fallback, provider
):
    other = Script(**fallback)

    def for_fallback(old, spec):
        info = replace(old.info, provider=ProviderName(spec.provider, ""))
        return replace(old, info=info, make_agent=other.make, launch=replace(old.launch, spec=spec))

    # The fallback is set up in a thread, which the virtual clock would leave behind.
    autojump_clock.autojump_threshold = float("inf")
    async with start(
        limited_until(10, []),
        fallbacks=("two",),
        for_fallback=for_fallback,
        brief=lambda entries, task: f"{entries[0].text}: {task}",
    ) as host:
        client = await send(host, "work")
        while not other.runs:
            await trio.testing.wait_all_tasks_blocked()
        autojump_clock.autojump_threshold = 0
        row = await row_after(host, 20)
        assert (row.last_turn.outcome, row.provider.name) == ("done", provider)
        assert [run.launch.spec.permissions for run in other.runs] == ["prompt"]
        snapshot = from_json(Snapshot, (await client.call("session.snapshot"))["snapshot"])
        assert snapshot.settings.whole_spend.tokens == 70
        if provider == "two":
            assert other.prompts == [f"work: {after_limit('work')}"]
        else:
            assert host.agent.launch.resume == host.script.session_id


@pytest.mark.parametrize("recovers", [True, False])
async def test_a_cut_off_turn_waits_for_recover_and_a_new_prompt_replaces_it(
    start, autojump_clock, recovers
):
    store = ResultStore(INFO.session_id)
    async with start(Script(), results=store) as host:
        await send(host, "work", "next")
    assert saved_holds()[INFO.session_id].state == "interrupted"

    later = replace(INFO, incarnation="INCARNATION-2")
    async with start(Script(on_prompt=echo), results=store, info=later, resume="old") as host:
        assert status_of_row(await row_after(host, 1)) == "interrupted"
        client = await host.connect()
        await (client.call("session.recover") if recovers else client.prompt("other"))
        assert status_of_row(await row_after(host, 1)) == "idle"
    assert host.script.prompts == ([after_interruption("work"), "next"] if recovers else ["other"])
    assert [each.row.text for each in store.prompts().unsent] == ([] if recovers else ["next"])
    assert saved_holds() == {}


async def test_a_prompt_that_only_waited_for_a_limit_is_sent_once_by_the_next_host(
    start, autojump_clock
):
    store, tries = ResultStore(INFO.session_id), []
    async with start(limited_until(100, tries)) as other, start(Script(), results=store) as host:
        await send(other, "theirs")
        await trio.sleep(1)
        await send(host, "work", "next")
    assert (saved_holds()[INFO.session_id].state, store.state().never_prompted) == ("limited", True)

    later = replace(INFO, incarnation="INCARNATION-2", provider=ProviderName("one", ""))
    async with start(limited_until(100, tries), results=store, info=later) as host:
        assert status_of_row(await row_after(host, 1)) == "limited"
        await trio.sleep(100)
    assert (host.script.prompts, tries) == (["work", "next"], [0, 100, 100])


async def test_a_session_that_is_loaded_after_the_reset_wakes_in_its_turn(start, autojump_clock):
    store, tries = ResultStore(INFO.session_id), []
    async with start(limited_until(100, tries)) as other:
        await send(other, "theirs")
        await trio.sleep(1)
        async with start(Script(), results=store) as host:
            await send(host, "work")
        await trio.sleep_until(101)
        later = replace(INFO, incarnation="INCARNATION-2", provider=ProviderName("one", ""))
        async with start(limited_until(100, tries), results=store, info=later):
            await trio.sleep(10)
    assert tries == [0, 100, 105]


async def test_a_first_prompt_is_taken_once_by_all_the_hosts_of_a_session(start, autojump_clock):
    store, script, replies = ResultStore(INFO.session_id), Script(on_prompt=echo), []
    for incarnation in ("INCARNATION-1", "INCARNATION-2"):
        async with start(
            script, results=store, info=replace(INFO, incarnation=incarnation)
        ) as host:
            for client in (await host.connect(), await host.connect()):
                first = {"mode": "queue", "text": "work", "onlyFirst": True}
                replies.append(await client.call("session.prompt", **first))
    assert (script.prompts, replies[1:]) == (["work"], ["already_submitted"] * 3)
