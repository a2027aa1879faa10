"""Permissions and modes as they change in a running session."""

import math
from dataclasses import replace

import pytest
import trio

from craze.session.permission_limits import GO_ON, IMPLEMENT, PAUSE_SECONDS
from protocol.control.asks import Answer, Plan
from protocol.control.errors import Refusal
from protocol.control.events import Err, ForeignTurn, ForeignTurnEvent
from protocol.control.launch import LaunchSpec
from protocol.control.rights import rights_of
from tests.support.scripted_agent import Script, taking
from tests.support.scripted_host import scripted_host

BYPASS, PLANNING = LaunchSpec(), LaunchSpec(mode="plan")
ALLOWED, REJECTED = Answer(option_id="allow"), Answer(option_id="deny")


def fixed_at_launch(launched, wanted):
    return rights_of(launched) != rights_of(wanted)


async def set_permissions(client, name):
    return await client.call("session.setPermissions", permissions=name)


async def set_mode(client, mode):
    return await client.call("session.set", setting={"kind": "mode", "value": mode})


async def row_of(client):
    return (await client.call("sessions.list"))["sessions"][0]


async def test_a_change_holds_in_mid_turn_is_seen_by_all_and_is_saved(autojump_clock):
    saved = []

    async def save(record):
        saved.append(record.spec.permissions)

    async with scripted_host(spec=BYPASS, save=save) as host:
        client, other = await host.attach(), await host.attach()
        await client.prompt("work")
        assert await (await host.agent.ask()).wait() == ALLOWED
        await other.news()
        assert await set_permissions(client, "prompt") == {}
        assert saved[-1] == "prompt"
        assert [event["state"] for event in await other.events()] == [
            {"permissions": {"permissions": "prompt"}}
        ]
        row = await row_of(other)
        assert (row["permissions"], row["permissionMode"]) == ("prompt", "prompt")
        waiting = await host.agent.ask()
        await client.news()
        assert not waiting.answered
        await set_permissions(client, "read-only")
        assert await waiting.wait() == REJECTED
        await set_permissions(client, "bypass")
        assert await (await host.agent.ask()).wait() == ALLOWED
        assert (len(host.script.runs), host.script.prompts) == (1, ["work"])


@pytest.mark.parametrize(("heeds_cancel", "seconds"), [(True, 0), (False, PAUSE_SECONDS)])
async def test_a_limit_fixed_at_launch_restarts_the_agent_within_the_turn(
    heeds_cancel, seconds, autojump_clock
):
    script = Script(heeds_cancel=heeds_cancel)
    async with scripted_host(script, spec=BYPASS, needs_restart=fixed_at_launch) as host:
        client = await host.attach()
        await client.prompt("work")
        await client.prompt("next")
        await client.news()
        began = trio.current_time()
        assert await set_permissions(client, "read-only") == {}
        assert trio.current_time() - began == pytest.approx(seconds)
        old, new = script.runs
        assert (old.alive, new.launch.resume) == (False, script.session_id)
        assert new.launch.spec.permissions == "read-only"
        assert not any(line.startswith("turn") for line in await client.story())
        await new.end()
        assert "done end_turn" in await client.story()
        assert script.prompts == ["work", GO_ON, "next"]


async def test_a_cancel_during_the_restart_ends_the_turn(autojump_clock):
    async with scripted_host(spec=BYPASS, needs_restart=fixed_at_launch) as host:
        client = await host.attach()
        await client.prompt("work")
        host.script.start_gate = trio.Event()
        change = await client.send("session.setPermissions", permissions="prompt")
        await client.news()
        assert (await client.call("session.cancel"))["outcome"] == "settled"
        host.script.start_gate.set()
        assert await client.answer(change) == {}
        assert host.script.prompts == ["work"]


async def test_a_change_that_the_agent_cannot_keep_is_refused_and_undone(autojump_clock):
    def obstacle(spec):
        return "it never asks" if spec.permissions == "prompt" else ""

    async with scripted_host(spec=BYPASS, needs_restart=fixed_at_launch, obstacle=obstacle) as host:
        client = await host.attach()
        await client.prompt("work")
        assert await set_permissions(client, "prompt") == "failed"
        assert (client.error["message"], host.agent.in_turn) == ("it never asks", True)
        host.script.start_error = "it has no read-only mode"
        assert await set_permissions(client, "read-only") == "failed"
        row = await row_of(client)
        assert (row["permissions"], row["lastTurn"]["outcome"]) == ("bypass", "failed")


async def test_an_agent_that_cannot_load_is_not_restarted(autojump_clock):
    script = Script(can_load=False)
    async with scripted_host(script, spec=BYPASS, needs_restart=fixed_at_launch) as host:
        client = await host.attach()
        await client.prompt("work")
        assert await set_permissions(client, "prompt") == "failed"
        assert (len(script.runs), host.agent.in_turn) == (1, True)


async def test_an_agent_cannot_leave_a_mode_that_the_user_chose(autojump_clock):
    async with scripted_host(spec=BYPASS) as host:
        client = await host.attach()
        await client.prompt("work")
        await set_mode(client, "plan")
        await host.agent.enter("agent")
        asked = await host.agent.ask()
        await client.news()
        assert (host.agent.mode, asked.answered) == ("plan", False)
        assert (await row_of(client))["modeLimit"] == "plan"
        await set_mode(client, "agent")
        await host.agent.enter("plan")  # A mode that it entered by itself, it may leave.
        await client.news()
        await host.agent.enter("agent")
        await client.news()
        assert await (await host.agent.ask()).wait() == ALLOWED


async def test_a_mode_that_needs_a_restart_gets_it_before_the_next_prompt(autojump_clock):
    async with scripted_host(spec=BYPASS, needs_restart=fixed_at_launch) as host:
        client = await host.attach()
        assert (await set_mode(client, "ask"))["value"] == "ask"
        assert [run.launch.spec.mode for run in host.script.runs] == ["", "ask"]


@pytest.mark.parametrize(
    ("restarts", "leaves_by_itself", "prompts"),
    [(True, False, [IMPLEMENT]), (False, False, [IMPLEMENT]), (False, True, [])],
)
async def test_an_accepted_plan_is_carried_out_in_the_same_turn(
    restarts, leaves_by_itself, prompts, autojump_clock
):
    plan = {"needs_restart": fixed_at_launch} if restarts else {}
    async with scripted_host(spec=PLANNING, **plan) as host:
        client = await host.attach()
        await client.prompt("plan it")
        await host.agent.ask(Plan())
        await client.call("asks.answer", askId="plan-1", answer={"accept": True})
        if not restarts:
            await (host.agent.enter("agent") if leaves_by_itself else host.agent.end())
        assert "turn ended" not in await client.story()
        assert (host.agent.mode, host.script.prompts[1:]) == ("agent", prompts)
        assert await (await host.agent.ask()).wait() == ALLOWED


async def test_a_plan_is_not_carried_out_under_read_only(autojump_clock):
    async with scripted_host(spec=replace(PLANNING, profile="read-only")) as host:
        client = await host.attach()
        await client.prompt("plan it")
        await host.agent.ask(Plan())
        await client.call("asks.answer", askId="plan-1", answer={"accept": True})
        await host.agent.end()
        assert "turn ended" in await client.story()
        assert (host.agent.mode, host.script.prompts) == ("plan", ["plan it"])


async def test_a_stop_answers_a_change_that_is_under_way(autojump_clock):
    script = Script(on_cancel=taking(math.inf))
    async with scripted_host(script, spec=BYPASS, needs_restart=fixed_at_launch) as host:
        client = await host.attach()
        await client.prompt("work")
        change = await client.send("session.setPermissions", permissions="prompt")
        await client.news()
        host.stop.make("SIGTERM")
        assert await client.answer(change) == "closing"


async def test_a_prompt_that_ran_is_not_kept_as_unsent_if_the_agent_refuses_to_go_on(
    autojump_clock,
):
    async def refuse_to_go_on(agent, text):
        if text == GO_ON:
            raise Refusal("foreign_turn", "in a turn of its own")

    script = Script(on_prompt=refuse_to_go_on)
    async with scripted_host(script, needs_restart=fixed_at_launch) as host:
        client = await host.attach()
        await client.prompt("work")
        await set_permissions(client, "read-only")
        await trio.sleep(1)
        assert script.prompts == ["work", GO_ON]
        assert (await client.call("session.state"))["err"] == "in a turn of its own"
        snapshot = (await client.call("session.snapshot"))["snapshot"]
        assert "unsent" not in snapshot["settings"]


async def test_a_prompt_to_go_on_waits_out_a_turn_that_the_agent_began(autojump_clock):
    async with scripted_host(spec=BYPASS, needs_restart=fixed_at_launch) as host:
        client = await host.attach()
        await client.prompt("work")
        await set_permissions(client, "read-only")
        await client.news()
        await host.agent.report(ForeignTurnEvent(ForeignTurn("wake", running=True)))
        await host.agent.end(error=Err("in a turn of its own", "foreign_turn"))
        await host.agent.report(ForeignTurnEvent(ForeignTurn("wake")))
        await client.news()
        await host.agent.end()
        assert "done end_turn" in await client.story()
        assert host.script.prompts == ["work", GO_ON, GO_ON]


async def test_a_prompt_that_the_restarted_agent_never_got_is_sent_whole(autojump_clock):
    async def end_the_turn_and_hang(agent):
        await agent.end("cancelled")
        await trio.sleep_forever()

    script = Script(on_cancel=end_the_turn_and_hang)
    async with scripted_host(script, spec=BYPASS, needs_restart=fixed_at_launch) as host:
        client = await host.attach()
        await client.prompt("first")
        await client.send("session.cancel")
        await client.news()
        await client.prompt("work")
        await set_permissions(client, "read-only")
        await client.news()
        assert script.prompts == ["first", "work"]
