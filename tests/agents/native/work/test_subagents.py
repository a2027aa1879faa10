import json

import pytest
import trio.testing

from craze.agents.interface import AskOpened, BackgroundWork, TurnEnded
from craze.llm.api.messages import ModelError
from protocol.control.asks import Answer
from protocol.control.errors import Refusal
from protocol.control.events import ForeignTurnEvent, SubagentEvent, TextEvent
from tests.agents.native.scripted import Held, call, fails, reply, results_in


def delegate(prompt, **more):
    return call("agent", description="A task", prompt=prompt, **more)


async def changed(session, change):
    return (await session.next(SubagentEvent, lambda e: e.subagent_change == change)).subagent


async def test_a_child_works_alone_and_its_last_message_is_the_result(native_home, session):
    session.model.will(reply("Looking.", call("read", filePath=".")), "Found it.", to="find it")
    (result,) = await session.use(delegate("find it"))
    assert (result.text, session.text) == ("Found it.", "done")
    first = session.model.child_requests["find it"][0]
    assert [message.text for message in first.messages] == ["find it"]
    assert {tool.name for tool in first.tools} == {
        "read",
        "glob",
        "grep",
        "edit",
        "write",
        "bash",
        "webfetch",
    }
    row = await changed(session, "finished")
    assert (row.status, row.output, row.tools_used) == ("completed", "Found it.", ("read",))
    assert (session.rows[0].task.agent_id, session.rows[0].task.status) == (row.id, "completed")
    assert {event.agent for event in session.all(TextEvent)} == {"", row.id}
    assert session.section("usage").turn.input == 400
    (own,) = set(native_home.native_dir.glob("sessions/*/*.jsonl")) - {
        native_home.transcript(session)
    }
    assert json.loads(own.read_text().splitlines()[0])["parent_session"] == session.id


async def test_the_call_beats_the_persona_which_beats_the_settings(native_home):
    native_home.add_to_models('[subagents]\nmodel = "small"')
    persona = "---\nname: Critic\nmodel: big\neffort: high\ntools: Read, Bash(make:*)\n---\nCarp."
    native_home.write(".claude/agents/critic.md", persona)
    async with native_home.open() as session:
        for prompt, how in {
            "a": {},
            "b": {"subagent_type": "critic"},
            "c": {"subagent_type": "critic", "model": "small"},
        }.items():
            session.model.will("ok", to=prompt)
            await session.use(delegate(prompt, **how))
        wrong = await session.use(delegate("d", subagent_type="x"), delegate("e", model="x"))
    assert session.model.models[1:9:3] == ["small", "big", "small"]
    (critic,) = session.model.child_requests["b"]
    assert (critic.effort, [tool.name for tool in critic.tools]) == ("high", ["read"])
    assert "Carp." in critic.system
    assert [result.is_error for result in wrong] == [True, True]


async def test_a_childs_failure_or_crash_costs_only_its_call(session, caplog):
    session.model.will(fails(ModelError("Test: no", "auth")), to="fail")
    session.model.will(fails(ZeroDivisionError()), to="crash")
    failed, crashed = await session.use(delegate("fail"), delegate("crash"))
    assert (failed.text, failed.is_error) == ("The sub-agent failed: Test: no.", True)
    assert "crashed" in crashed.text
    assert "crashed" in caplog.text


async def test_one_child_can_be_stopped_and_the_turn_goes_on(session):
    session.model.will(held := Held(first="So far"), to="slow")
    await session.begin("go", delegate("slow"), "done")
    await held.asked.wait()
    child = await changed(session, "spawned")
    await session.agent.cancel_subagent(child.id)
    assert await session.ended() == TurnEnded("end_turn")
    assert session.results[0].text.endswith("stopped by the user. Its last message:\n\nSo far")
    with pytest.raises(Refusal, match="no sub-agent"):
        await session.agent.cancel_subagent(child.id)


async def test_a_fifth_child_waits_for_a_slot(session):
    holds = [Held(reply("ok")) for _ in range(5)]
    for number, held in enumerate(holds):
        session.model.will(held, to=str(number))
    await session.begin("go", reply(*(delegate(str(n)) for n in range(5))), "done")
    await trio.testing.wait_all_tasks_blocked()
    assert sum(held.asked.is_set() for held in holds) == 4
    for held in holds:
        held.released.set()
    await session.ended()
    assert [result.text for result in session.results] == ["ok"] * 5


async def test_with_four_in_the_background_another_fails_at_once(session):
    for number in "0123":
        session.model.will(Held(), to=number)
    await session.use(*(delegate(number, run_in_background=True) for number in "0123"))
    results = await session.use(delegate("4"), delegate("5", run_in_background=True))
    assert all("4 sub-agents are running" in result.text for result in results)


async def test_a_switch_tightens_a_child_and_never_loosens_it(native_home, session):
    write = call("write", filePath="a", content="x")
    session.model.will(held := Held(reply(write)), "ok", to="work")
    await session.begin("go", delegate("work"), "done")
    await held.asked.wait()
    await session.set("mode", "plan")
    await session.set("mode", "agent")
    held.released.set()
    await session.ended()
    assert "Plan mode" in results_in(session.model.child_requests["work"][1].messages)[0].text
    assert not (native_home.workspace / "a").exists()


async def test_a_child_asks_for_permission_in_its_own_name(native_home):
    async with native_home.open(permission_mode="prompt") as session:
        session.model.will(call("bash", command="touch a"), "ok", to="work")
        await session.use(delegate("work"), answers=[Answer("reject-once")])
    assert session.all(AskOpened)[0].agent == session.rows[0].task.agent_id
    assert not (native_home.workspace / "a").exists()


async def test_a_cancel_stops_foreground_children_and_spares_the_others(session):
    session.model.will(spared := Held(reply("late news")), to="back")
    session.model.will(stopped := Held(), to="front")
    await session.begin("go", delegate("back", run_in_background=True), delegate("front"))
    await stopped.asked.wait()
    await session.cancel()
    assert (await changed(session, "finished")).prompt == "front"
    session.model.will("Noted.")
    spared.released.set()
    began, ended = [(await session.next(ForeignTurnEvent)).foreign_turn for _ in range(2)]
    assert (began.id, began.reason, began.running) == ("wake-1", "subagent_wake", True)
    assert (ended.id, ended.running, session.text) == ("wake-1", False, "Noted.")
    assert session.model.said[-1].endswith("late news")
    assert [report.pending for report in session.all(BackgroundWork)] == [True, False]
    assert len(session.all(TurnEnded)) == 1


async def test_a_result_taken_by_the_tool_is_not_delivered_again(session):
    session.model.will(held := Held(reply("news")), to="back")
    await session.use(delegate("back", run_in_background=True))
    child = (await changed(session, "spawned")).id
    assert "still running" in (await session.tool("agent_output", id=child, wait_ms=0)).text
    await session.begin(
        "go", call("agent_output", id=child), call("agent_output", id=child), "done"
    )
    await trio.testing.wait_all_tasks_blocked()
    held.released.set()
    await session.ended()
    assert session.results[-2].text == "news"
    assert "already been given" in session.results[-1].text
    assert not any("news" in text for text in session.model.said)


async def test_a_one_shot_run_keeps_children_in_the_foreground(native_home):
    async with native_home.open(interactive=False) as session:
        session.model.will("news", to="back")
        (result,) = await session.use(delegate("back", run_in_background=True))
    assert result.text == "news"
