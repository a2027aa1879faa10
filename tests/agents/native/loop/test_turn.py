from itertools import pairwise

import pytest

from craze.agents.interface import AgentPrompt, TurnEnded
from craze.agents.native.loop.turn import RepeatDetector
from craze.llm.api.messages import ModelError, ModelToolCall, Reasoning
from protocol.control.errors import Refusal
from protocol.control.events import Err, ThoughtEvent, ToolEvent, UserEvent
from tests.agents.native.scripted import Held, call, fails, reply


async def test_a_reply_streams_and_ends_the_turn(session):
    ending = await session.turn("hi", reply(Reasoning("hm"), "hello"))
    assert ending == TurnEnded("end_turn")
    assert session.text == "hello"
    assert [event.text for event in session.all(ThoughtEvent)] == ["hm"]
    assert session.model.said == ["hi"]


async def test_each_request_extends_the_one_before(native_home, session):
    await session.use(call("write", filePath="a", content="1"), call("read", filePath="a"))
    await session.set("mode", "ask")
    native_home.write("AGENTS.md", "Added too late to count.")
    await session.use(call("read", filePath="a"))
    assert len(session.model.requests) == 4
    for before, after in pairwise(session.model.requests):
        assert (after.system, after.tools) == (before.system, before.tools)
        assert after.messages[: len(before.messages)] == before.messages


async def test_there_are_fourteen_tools_and_eleven_where_nothing_outlasts_a_turn(native_home):
    async def specs(**how):
        async with native_home.open(**how) as session:
            await session.turn("hi", "hello")
            return {spec.name: spec for spec in session.model.requests[0].tools}

    whole, one_shot = await specs(), await specs(interactive=False)
    assert len(whole) == 14
    assert set(whole) - set(one_shot) == {"bash_output", "bash_stop", "agent_output"}
    assert "run_in_background" in whole["bash"].parameters["properties"]
    assert "run_in_background" not in one_shot["bash"].parameters["properties"]
    assert await specs(unattended=True) == one_shot
    assert whole["edit"].parameters["required"] == ["filePath", "oldString", "newString"]


@pytest.mark.parametrize("stop", ["max_tokens", "refusal"])
async def test_the_models_stop_reason_is_the_turns(session, stop):
    assert await session.turn("hi", reply("so", stop=stop)) == TurnEnded(stop)


async def test_bad_calls_come_back_as_errors(session):
    results = await session.use(
        call("fly"),
        ModelToolCall("cut", "read", '{"filePath": "a'),
        call("read", filePath=7),
        call("read"),
        call("read", filePath="a\0b"),
        call("glob", pattern="*.none", unheard_of=True),
    )
    assert [result.is_error for result in results] == [True] * 5 + [False]
    assert "no tool fly" in results[0].text
    assert "filePath must be a string" in results[2].text
    assert "filePath is missing" in results[3].text


async def test_a_repeated_call_is_refused_and_then_ends_the_turn(native_home, session):
    steps = [reply(call("bash", command="echo x >> count")) for _ in range(5)]
    assert await session.turn("go", *steps) == TurnEnded("max_turn_requests")
    assert (native_home.workspace / "count").read_text() == "x\nx\n"
    assert [row.status for row in session.rows] == ["completed"] * 2 + ["failed"] * 3


def test_the_guard_ignores_key_order_and_starts_again_after_another_call():
    same, other = ['{"a":1,"b":2}', '{"b": 2, "a": 1}'], '{"a":2}'
    calls = [ModelToolCall(str(n), "t", a) for n, a in enumerate([*same, other, *same, same[0]])]
    assert list(RepeatDetector().refusals(calls)) == ["5"]


async def test_a_turn_takes_at_most_200_steps(session):
    steps = [reply(call("todo_write", todos=[], n=n)) for n in range(201)]
    assert await session.turn("go", *steps) == TurnEnded("max_turn_requests")
    assert len(session.model.requests) == 200


async def test_a_call_id_that_a_server_reuses_gets_a_row_of_its_own(session):
    await session.use(call("read", "0", filePath="a"))
    await session.use(call("read", "0", filePath="b"))
    assert [row.title for row in session.rows] == ["Read a", "Read b"]


async def test_text_cut_off_by_a_cancel_is_kept(native_home, session):
    await session.begin("hi", held := Held(first="Half a"))
    await held.asked.wait()
    assert await session.cancel() == TurnEnded("cancelled")
    assert native_home.lines(session)[-1]["interrupted"] is True
    await session.turn("and?", "thought")
    assert session.model.said == ["hi", "Half a", "and?"]


async def test_a_turn_with_no_output_leaves_nothing(native_home, session):
    ending = await session.turn("hi", fails(ModelError("Test: bad key", "auth", status=401)))
    assert ending.error == Err("Test: bad key", "auth", 401)
    assert not (native_home.native_dir / "sessions").exists()
    await session.turn("again", "hello")
    assert session.model.said == ["again"]


async def test_a_cancel_in_a_tool_answers_every_call(native_home, session):
    calls = call("bash", command="echo begun; sleep 600"), call("write", filePath="a", content="")
    await session.begin("go", reply(*calls))
    await session.next(ToolEvent, lambda event: event.tool.output)
    assert await session.cancel() == TurnEnded("cancelled")
    assert [row.status for row in session.rows] == ["cancelled"]
    await session.turn("and?", "ok")
    assert "begun" in session.results[0].text
    assert "before this call ran" in session.results[1].text
    assert not (native_home.workspace / "a").exists()


async def test_an_empty_or_second_prompt_is_refused(session):
    assert (await session.turn("  ")).error.error_class == "empty_prompt"
    await session.begin("hi", held := Held(reply("hello")))
    await session.agent.prompt(AgentPrompt("too soon"))
    assert (await session.ended()).error.error_class == "prompt_in_flight"
    held.released.set()
    assert await session.ended() == TurnEnded("end_turn")


async def test_an_interjection_joins_before_the_next_step_and_keeps_its_place(session):
    await session.begin("go", held := Held(reply(call("read", filePath="."))), "done")
    await held.asked.wait()
    await session.agent.interject("use tabs")
    assert session.all(UserEvent) == [UserEvent("use tabs", interjection=True)]
    held.released.set()
    assert await session.ended() == TurnEnded("end_turn")
    await session.turn("next", "ok")
    assert session.model.said == ["go", "", "", "use tabs", "done", "next"]


async def test_interjections_that_no_saved_step_took_up_come_back(session):
    await session.begin("go", first := Held(reply(call("read", filePath="."))), second := Held())
    await first.asked.wait()
    await session.agent.interject("sent")
    first.released.set()
    await second.asked.wait()
    await session.agent.interject("never sent")
    assert (await session.cancel()).unused_interjections == ("sent", "never sent")


async def test_interjections_have_limits(session):
    with pytest.raises(Refusal, match="no turn"):
        await session.agent.interject("idle")
    await session.begin("go", Held())
    with pytest.raises(Refusal, match="/compact"):
        await session.agent.interject("/compact now")
    for number in range(32):
        await session.agent.interject(str(number))
    with pytest.raises(Refusal, match="at most 32"):
        await session.agent.interject("one more")
