import math

import pytest
import trio

from craze.agents.interface import BackgroundWork
from craze.host.idle_watcher import IdleSample, deadline
from craze.session.messages import IdleState
from protocol.control.events import ForeignTurn, ForeignTurnEvent, SubagentEvent, TextEvent
from protocol.control.tools import Subagent
from tests.support.scheduling import run_seeded
from tests.support.scripted_agent import Script, echo
from tests.support.scripted_host import scripted_host


def sample(*, busy=False, prompted=True, start_failed=False, attached=0, arrivals=1):
    return IdleSample(IdleState(busy, prompted, start_failed, None), attached, arrivals)


@pytest.mark.parametrize(
    ("seen", "limit", "due"),
    [
        (sample(), 3600, 3610),
        (sample(), 0, 10),
        (sample(), math.inf, math.inf),
        (sample(busy=True), 0, math.inf),
        (sample(attached=1), 0, math.inf),
        (sample(prompted=False), math.inf, 310),
        (sample(prompted=False), 5, 15),
        (sample(prompted=False, arrivals=0), 5, 65),
        (sample(start_failed=True), math.inf, 10),
        (sample(start_failed=True, arrivals=0), math.inf, 60),
    ],
)
def test_when_a_host_is_due_to_stop(seen, limit, due):
    assert deadline(seen, since=10, born=0, limit=limit) == due


async def leave(host):
    await (await host.attach()).stream.aclose()


async def test_the_clock_runs_from_the_last_turn_and_polling_or_chatter_does_not_restart_it(
    autojump_clock,
):
    async with scripted_host(Script(on_prompt=echo), idle_limit=100) as host:
        await leave(host)
        client = await host.connect()
        await trio.sleep(50)
        await client.prompt("go")
        await trio.sleep(50)
        await client.call("sessions.list")
        await host.agent.report(TextEvent("stray"))
        assert await host.stop.wait() == "idle"
        assert 150 <= trio.current_time() < 152


@pytest.mark.parametrize(
    "pin",
    [
        lambda host: host.attach(),
        lambda host: host.agent.ask(),
        lambda host: host.agent.report(BackgroundWork(True), TextEvent("started a job")),
        lambda host: host.agent.report(ForeignTurnEvent(ForeignTurn("wake-1", running=True))),
        lambda host: host.agent.report(SubagentEvent(Subagent("sub", status="running"), "spawned")),
    ],
)
async def test_what_keeps_a_host_up(pin, autojump_clock):
    async with scripted_host(idle_limit=10) as host:
        await leave(host)
        kept = await pin(host)
        await trio.sleep(1000)
        assert not host.stop.made, kept


async def test_a_host_goes_once_its_background_work_is_over(autojump_clock):
    async with scripted_host(idle_limit=10) as host:
        await host.agent.report(BackgroundWork(True))
        await leave(host)
        await trio.sleep(100)
        await host.agent.report(BackgroundWork(False))
        with trio.fail_after(12):
            assert await host.stop.wait() == "idle"


async def test_an_admitted_wake_keeps_a_host_up_past_the_end_of_the_one_before(autojump_clock):
    async with scripted_host(idle_limit=10) as host:
        await leave(host)
        assert [await host.agent.launch.admit_wake() for _ in range(2)] == [True, True]
        for running in (True, False):
            await host.agent.report(ForeignTurnEvent(ForeignTurn("wake-1", running=running)))
        await trio.sleep(100)
        assert not host.stop.made
        for running in (True, False):
            await host.agent.report(ForeignTurnEvent(ForeignTurn("wake-2", running=running)))
        with trio.fail_after(12):
            assert await host.stop.wait() == "idle"


async def after(steps, act):
    for _ in range(steps):
        await trio.lowlevel.checkpoint()
    act()


async def arrive_at_the_last_instant(method, params, steps):
    async with scripted_host(idle_limit=0) as host:
        client = await host.connect()
        await leave(host)
        async with trio.open_nursery() as both:
            # At 1 s the watcher finds no work. Either side may be a few steps ahead.
            both.start_soon(after, 12, lambda: trio.lowlevel.current_clock().jump(1))
            await after(steps, lambda: None)
            await client.send(method, **params)
        await trio.sleep(30)
        replies = [line for line in await client.read_rest() if "id" in line]
        accepted = bool(replies) and "result" in replies[0]
        assert host.stop.made is not accepted
        assert host.script.prompts == (["go"] if accepted and "text" in params else [])
        return (
            "counted" if accepted else replies[0]["error"]["data"]["reason"] if replies else "gone"
        )


@pytest.mark.parametrize(
    ("method", "params"),
    [("session.attach", {}), ("session.prompt", {"text": "go", "mode": "queue"})],
)
def test_work_at_the_instant_of_the_idle_exit_is_counted_or_refused(method, params):
    outcomes = {
        run_seeded(seed, arrive_at_the_last_instant, method, params, seed % 16)
        for seed in range(96)
    }
    assert {"counted", "closing"} <= outcomes <= {"counted", "closing", "gone"}
