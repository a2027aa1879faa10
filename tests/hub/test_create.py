import json

import pytest
import trio

from craze.hub.create import CreateParams, create_session
from craze.hub.create_actor import IN_FLIGHT
from craze.hub.scheduler import DeferredWork
from craze.store.deferred import DeferredStore
from craze.store.paths import cache_path
from protocol.control.errors import Refusal
from protocol.control.hub import TaskTerms
from protocol.control.launch import LaunchSpec
from tests.hub.scripted_hub import fresh_info, open_hosts, open_hub_over, open_scripted_hub
from tests.support.scripted_agent import Script
from tests.support.scripted_host import scripted_host

ORDER = {"cwd": "/", "provider": "cursor", "requestId": "r1"}


def scripted(hosts, **script):
    script = Script(**script)
    hosts.open_host = lambda request: scripted_host(script, **hosts.settings_for(request))
    return script


async def create(hub, **params):
    return await (await hub.connect()).call("session.create", **ORDER | params)


async def test_a_spec_reaches_the_host_and_plain_params_outrank_it(autojump_clock):
    async with open_scripted_hub() as hub:
        spec = {"model": "theirs", "effort": "low", "mode": "plan", "unattended": True}
        await create(hub, spec=spec, model="ours", permissionMode="prompt")
        (request,) = hub.hosts.requests
    assert request.spec == LaunchSpec(
        provider="cursor",
        model="ours",
        effort="low",
        mode="plan",
        permission_mode="prompt",
        unattended=True,
    )
    assert not request.remember_provider


async def test_the_default_provider_is_read_each_time(autojump_clock, world):
    async with open_scripted_hub() as hub:
        client = await hub.connect()
        assert await client.call("session.create", cwd="/") == "bad_request"
        world.config('provider = "grok"')
        await client.call("session.create", cwd="/")
        assert [(r.spec.provider, r.remember_provider) for r in hub.hosts.requests] == [
            ("grok", True)
        ]


@pytest.mark.parametrize(
    "params", [{"cwd": "/no/such"}, {"cwd": "/" + "x" * 4000}, {"provider": "x"}]
)
async def test_a_request_that_cannot_be_met_spawns_nothing(autojump_clock, params):
    async with open_scripted_hub() as hub:
        assert await create(hub, **params) == "bad_request"
        assert hub.hosts.requests == []


async def test_a_caller_that_leaves_cancels_nothing_and_its_retry_waits(autojump_clock):
    async with open_scripted_hub() as hub:
        script = scripted(hub.hosts, start_gate=trio.Event())
        first, second = await hub.connect(), await hub.connect()
        await first.send("session.create", prompt="once", **ORDER)
        await trio.sleep(1)
        await first.stream.aclose()
        retry = await second.send("session.create", prompt="once", permissionMode="bypass", **ORDER)
        await trio.sleep(1)
        script.start_gate.set()
        assert (await second.answer(retry))["prompt"] == "accepted"
        assert (len(hub.hosts.requests), script.prompts) == (1, ["once"])


async def test_a_failure_is_remembered_for_ten_minutes(autojump_clock):
    async with open_scripted_hub() as hub:
        hub.hosts.open_host = lambda _: None
        for pause, spawns in ((0, 1), (599, 1), (2, 2)):
            autojump_clock.jump(pause)
            assert await create(hub) == "spawn_failed"
            assert len(hub.hosts.requests) == spawns


@pytest.mark.parametrize("hangs", [False, True])
async def test_a_host_that_does_not_start_is_ended(autojump_clock, hangs):
    async with open_scripted_hub() as hub:
        scripted(hub.hosts, start_gate=trio.Event() if hangs else None, start_error="no\nmore")
        client = await hub.connect()
        assert await client.call("session.create", **ORDER) == "start_failed"
        assert client.error["data"]["cause"] == (
            "it was still starting after 60 s" if hangs else "no"
        )
        assert hub.hosts.ended == [hub.hosts.requests[0].host_id]


async def test_a_refused_prompt_is_still_a_session(autojump_clock):
    async with open_scripted_hub() as hub:
        created = await create(hub, prompt=" ")
        assert (created["prompt"], created["session"]["status"]) == ("refused", "reachable")
        assert created["promptError"]


async def test_the_next_hub_takes_over_a_create_and_sends_no_prompt(autojump_clock):
    async with open_hosts() as hosts:
        script = scripted(hosts, start_gate=trio.Event())
        async with open_hub_over(hosts) as hub:
            client = await hub.connect()
            asked = await client.send("session.create", prompt="once", **ORDER)
            await trio.sleep(1)
        assert (await client.answer(asked), trio.current_time()) == ("closing", pytest.approx(11))
        script.start_gate.set()
        async with open_hub_over(hosts) as hub:
            created = await create(hub, prompt="once")
        assert (created["prompt"], created["session"]["hostId"]) == ("unknown", *hosts.rigs)
        assert (len(hosts.requests), script.prompts) == (1, [])
        async with open_hub_over(hosts) as hub:
            assert await create(hub, prompt="another") == "request_conflict"


async def test_a_repeat_finds_a_session_that_started_though_its_host_is_leaving(autojump_clock):
    async with open_hosts() as hosts:
        async with open_hub_over(hosts) as hub:
            first = await create(hub, prompt="once")
        hosts.dialers.clear()
        async with open_hub_over(hosts) as hub:
            again = await create(hub, prompt="once")
    assert again["session"]["sessionId"] == first["session"]["sessionId"]


async def test_a_create_does_not_wait_for_a_stopped_scheduler_and_is_stored_once():
    params = CreateParams("/", LaunchSpec(provider="cursor"), "once", task=TaskTerms())
    work = DeferredWork()
    work.is_stopped = True
    async with open_hosts() as hosts:
        for _ in range(2):
            with pytest.raises(Refusal, match="the hub is exiting"):
                await create_session(hosts, work, params, "r1", None)
    assert len(DeferredStore().tasks()) == 1


async def test_a_request_id_of_another_craze_directory_is_not_ours(autojump_clock):
    async with open_scripted_hub() as hub:
        hub.hosts.enlist(fresh_info(), request_id="r1", socket="/run/other/x.sock")
        assert (await create(hub))["prompt"] == "none"


async def test_an_unreadable_entry_could_be_the_first_try(autojump_clock):
    async with open_scripted_hub() as hub:
        hub.hosts.enlist(info := fresh_info())
        (cache_path("hosts") / f"{info.host_id}.json").write_text("{")
        assert await create(hub) == "host_unreachable"


async def test_one_create_too_many_is_busy_and_may_be_sent_again(autojump_clock):
    async with open_scripted_hub() as hub:
        script = scripted(hub.hosts, start_gate=trio.Event())
        for number in range(IN_FLIGHT):
            await (await hub.connect()).send(
                "session.create", **ORDER | {"requestId": f"n{number}"}
            )
        await trio.sleep(1)
        assert await create(hub) == "busy"
        script.start_gate.set()
        await trio.sleep(1)
        assert (await create(hub))["prompt"] == "none"


async def test_a_crash_in_one_create_costs_only_that_create(autojump_clock, caplog):
    async with open_scripted_hub() as hub:
        hub.hosts.open_host = lambda _: 1 / 0
        assert await create(hub) == "command_aborted"
        scripted(hub.hosts)
        assert (await create(hub, requestId="r2"))["prompt"] == "none"
    assert "ZeroDivisionError" in caplog.text


async def test_a_create_is_carried_out_though_its_client_has_closed(autojump_clock):
    async with open_scripted_hub() as hub:
        script = scripted(hub.hosts)
        hello = {"protocols": [1], "client": {"kind": "raw"}}
        calls = (("hello", hello), ("session.create", ORDER | {"prompt": "hi"}))
        lines = [{"jsonrpc": "2.0", "id": name, "method": name, "params": p} for name, p in calls]
        async with await hub.stream() as stream:
            await stream.send_all("".join(json.dumps(line) + "\n" for line in lines).encode())
        await trio.sleep(10)
        assert script.prompts == ["hi"]
