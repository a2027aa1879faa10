import math

import pytest
import trio

from craze.errors import Failure
from craze.session.config import Title
from protocol.control.errors import Refusal
from protocol.control.events import MetaEvent
from protocol.control.launch import LaunchSpec
from protocol.control.settings import Delta
from tests.support.scripted_agent import Script, taking
from tests.support.scripted_host import scripted_host
from tests.support.wire_player import INSTALL


def titled(text):
    return MetaEvent(Delta(title=text), text=text)


async def test_changes_run_one_at_a_time_and_a_stale_one_does_not_run(autojump_clock):
    async with scripted_host(Script(install=INSTALL, on_change=taking(1))) as host:
        client = await host.attach()
        effort = {"kind": "config", "id": "effort", "value": "high"}
        settings = [
            {"kind": "model", "value": "fast"},
            {**effort, "forModel": "grok"},
            {**effort, "forModel": "fast"},
        ]
        sent = [await client.send("session.set", setting=setting) for setting in settings]
        assert [await client.answer(each) for each in sent] == [
            {"value": "fast", "rev": 2},
            "stale_model",
            {"value": "high", "rev": 3},
        ]
        assert [event["cause"] for event in await client.events()] == ["c-1/1", "c-1/3"]


@pytest.mark.parametrize(
    "setting",
    [
        {"kind": "config", "value": "x"},
        {"kind": "model", "value": "x", "id": "y"},
        {"kind": "mode", "value": "x", "forModel": "y"},
    ],
)
async def test_a_wrong_combination(setting, autojump_clock):
    async with scripted_host() as host:
        assert await (await host.connect()).call("session.set", setting=setting) == "bad_request"


async def refuse(_):
    raise Refusal("failed", "no such model")


@pytest.mark.parametrize(
    ("on_change", "reason", "seconds"),
    [
        (refuse, "failed", 0),
        (taking(math.inf), "set_outcome_unknown", 30),
    ],
)
async def test_a_change_that_does_not_take_emits_nothing(
    on_change, reason, seconds, autojump_clock
):
    async with scripted_host(Script(on_change=on_change)) as host:
        client = await host.connect()
        assert await client.call("session.set", setting={"kind": "model", "value": "x"}) == reason
        assert (trio.current_time(), await client.call("session.sync")) == (seconds, {"seq": 1})


async def test_a_change_starts_a_dead_agent_again(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        host.agent.die("gone")
        await client.news()
        assert (await client.call("session.set", setting={"kind": "model", "value": "large"}))[
            "value"
        ] == "large"


async def test_a_title_from_the_user_is_pinned_against_the_agents(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        await host.agent.report(titled("from \x1b[2Jthe  agent"))
        await client.news()
        assert (await client.call("sessions.list"))["sessions"][0]["title"] == "from the agent"
        assert await client.call("session.setTitle", title="\x07 ") == "bad_request"
        await client.call("session.setTitle", title="mine")
        await host.agent.report(titled("theirs"))
        assert [event["state"] for event in await client.events()] == [{"title": "mine"}]


async def test_a_title_given_at_the_start_is_the_first_event(autojump_clock):
    async with scripted_host(title=Title("given", pinned=True)) as host:
        client = await host.connect()
        await client.call("session.attach", cursor={"incarnation": "INCARNATION-1", "seq": 0})
        assert (await client.events())[0]["state"] == {"title": "given"}


async def test_the_record_follows_the_session_from_its_first_prompt(autojump_clock):
    saved = []

    async def save(record):
        saved.append(record)

    async with scripted_host(
        Script(install=INSTALL), spec=LaunchSpec(mode="plan"), save=save
    ) as host:
        client = await host.attach()
        assert saved == []
        await client.prompt("fix the test\nand more")
        await client.call(
            "session.set", setting={"kind": "config", "id": "effort", "value": "high"}
        )
        await client.call("session.set", setting={"kind": "config", "id": "fast", "value": "true"})
        await client.news()
        assert (saved[-1].first_prompt, saved[-1].spec) == (
            "fix the test",
            LaunchSpec(mode="plan", effort="high", fast=True),
        )
        assert (await client.call("sessions.list"))["sessions"][0]["title"] == "fix the test"


async def test_an_index_that_cannot_be_written_is_reported_once_and_stops_nothing(autojump_clock):
    async def save(_):
        raise Failure("the disk is full")

    async with scripted_host(save=save) as host:
        client = await host.attach()
        await client.prompt("go")
        await client.news()
        await host.agent.end()
        assert await client.story() == ["done end_turn", "turn ended"]
        entries = (await client.call("session.snapshot"))["snapshot"]["main"]["entries"]
        assert [entry["text"] for entry in entries] == ["go", "the disk is full"]
        assert await client.call("session.setTitle", title="new") == "index_write"
        assert (await client.call("sessions.list"))["sessions"][0]["title"] == "new"
