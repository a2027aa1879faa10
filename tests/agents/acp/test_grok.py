"""Grok's dialect."""

from dataclasses import replace

import pytest
import trio

from craze.agents.interface import TurnEnded
from protocol.control.asks import Answer
from protocol.control.errors import Refusal
from protocol.control.events import ForeignTurnEvent, SubagentEvent, TextEvent, ToolEvent, UserEvent
from protocol.control.queries import AskAside, Exchange
from protocol.control.settings import Setting
from tests.agents.acp.canned import canned
from tests.agents.driver import fake, launched, started
from tests.agents.slash.files import write


@pytest.mark.parametrize(
    ("env", "method"), [({}, "cached_token"), ({"XAI_API_KEY": "k"}, "xai.api_key")]
)
async def test_it_logs_in_without_a_browser(world, env, method):
    async with started(world, fake("grok-echo"), env=env) as run:
        assert run.sent("authenticate") == [{"methodId": method, "_meta": {"headless": True}}]


async def test_with_only_a_browser_login_it_says_what_to_run(world):
    other = canned(greeting={"authMethods": [{"id": "grok.com"}]})
    async with launched(world, replace(fake("grok-echo"), arguments=other.arguments)) as run:
        assert (await run.failed()).message.endswith("run `grok login`")
    assert run.sent("authenticate") == []


async def test_it_has_modes_that_it_does_not_list_and_skills_of_its_own(world):
    write(world.workspace / ".grok/skills/folder/SKILL.md", "---\nname: tidy\n---\nTidy")
    async with started(world, fake("grok-echo"), mode="plan", plugin_dirs=("kit",)) as run:
        assert run.section("mode") == "plan"
        assert await run.agent.change(Setting("mode", "default"), "c") == "default"
    assert run.section("slash").items[-1].name == "tidy"
    assert run.diagnostics == ["plugin_dir_ignored"]


@pytest.mark.parametrize(
    ("script", "answer", "reply"),
    [
        (
            "grok-ask",
            Answer(answers={"q1": ("Blue",)}),
            {"outcome": "accepted", "answers": {"Which colour?": ["Blue"]}},
        ),
        ("grok-ask-wrapped", Answer(skip=True), {"outcome": "skip_interview"}),
        ("grok-plan", Answer(accept=True), {"outcome": "approved"}),
        ("grok-plan-blank", Answer(reject=True), {"outcome": "cancelled"}),
        (
            "grok-plan",
            Answer(reject=True, reason="change step 2"),
            {"outcome": "cancelled", "feedback": "change step 2"},
        ),
    ],
)
async def test_replies_are_flat(world, script, answer, reply):
    async with started(world, fake(script)) as run:
        await run.begin()
        (opened := await run.asked()).answer.send(answer)
        await run.ended()
    assert run.reported(script.split("-")[1]) == reply
    assert opened.ask.plan if "plan" in script else opened.ask.questions[1].allow_multiple


@pytest.mark.parametrize("script", ["grok-echo", "grok-late-complete", "grok-late-reply"])
async def test_the_loser_of_the_race_does_not_end_the_next_turn(world, script):
    async with started(world, fake(script)) as run:
        for number in (1, 2, 3):
            assert await run.turn("again") == TurnEnded("end_turn")
            assert run.said == "echo: again" * number
            assert isinstance(run.of(TextEvent | TurnEnded)[-1], TurnEnded)
    assert len(run.of(TurnEnded)) == 3


async def interject(world, run, gate):
    await run.begin()
    await run.until(lambda: run.tools)
    await run.agent.interject("and this")
    for step in (1, 2):
        await run.until(lambda: len(run.tools) == step)  # noqa: B023
        await trio.to_thread.run_sync(world.release, gate)
    await run.ended()
    assert run.of(UserEvent) == [UserEvent("and this", interjection=True)]


async def test_an_interjection_joins_the_turn(world):
    gate = world.fifo()
    async with started(world, fake("grok-long-turn"), env={"CRAZE_FAKE_GATE": gate}) as run:
        await interject(world, run, gate)
    assert "and this" in run.said


async def test_a_late_interjection_is_a_turn_of_groks_own(world):
    gate = world.fifo()
    async with started(
        world, fake("grok-long-turn-fallback"), env={"CRAZE_FAKE_GATE": gate}
    ) as run:
        await interject(world, run, gate)
        await run.until(lambda: run.of(ForeignTurnEvent))
        assert (await run.turn("too soon")).error.error_class == "foreign_turn"
        await trio.to_thread.run_sync(world.release, gate)
        await run.until(lambda: len(run.of(ForeignTurnEvent)) == 2)
        start, said, end = run.of(ForeignTurnEvent | TextEvent)[-3:]
        await run.begin("now")
        await run.has_read("session/prompt", 2)
    assert (start.foreign_turn.running, end.foreign_turn.running) == (True, False)
    assert (start.foreign_turn.id, said.text) == ("interject-fallback-1", "fallback: and this")


async def test_side_questions(world):
    async with started(world, fake("grok-echo")) as run:
        assert (await run.agent.aside(AskAside("a", "why?"), print)).text == "btw: why?"
        again = await run.agent.aside(AskAside("b", "so?", (Exchange("why?", "because"),)), print)
    assert again.text.endswith("Q: why?\nA: because\n\nQ: so?")
    async with started(world, fake("grok-nobtw")) as run:
        with pytest.raises(Refusal) as refused:
            await run.agent.aside(AskAside("a", "why?"), print)
    assert refused.value.reason == "aside_unsupported"


def children(run):
    return list({event.subagent.id: event.subagent for event in run.of(SubagentEvent)}.values())


async def test_children_stream_apart_although_their_tool_ids_clash(world):
    async with started(world, fake("grok-subagent-two")) as run:
        await run.turn()
    assert run.said == "subagent done"
    for row, call, name in zip(children(run), run.tools, ("child", "sibling"), strict=True):
        assert (row.status, row.output, row.tool_calls) == ("completed", f"{name} found 1 file", 1)
        assert (row.tool_call_id, call.task.agent_id, call.task.status) == (
            call.id,
            row.id,
            "completed",
        )
        [*_, last] = [event.tool for event in run.of(ToolEvent) if event.agent == row.id]
        assert (last.title, last.output.stdout) == (f"ls {name}", f"{name}.py\n")
        assert UserEvent("List the files.", agent=row.id) in run.reports


async def test_a_grandchild_outlives_its_parent(world):
    async with started(world, fake("grok-subagent-nested")) as run:
        await run.turn()
    child, grandchild = children(run)
    assert (grandchild.parent_id, grandchild.status) == (child.id, "completed")


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("fail", "failed"),
        ("late", "completed"),
        ("cancel", "cancelled"),
        ("cancel-early", "cancelled"),
    ],
)
async def test_how_a_child_ends(world, script, status):
    async with started(
        world, fake(f"grok-subagent-{script}"), env={"CRAZE_FAKE_STEP": "1ms"}
    ) as run:
        await run.begin()
        await run.until(lambda: children(run))
        if status == "cancelled":
            await run.agent.cancel()
        await run.ended()
        await run.until(lambda: children(run)[0].status == status)


async def test_a_child_that_outlasts_its_turn_ends_with_the_agent(world):
    async with started(world, fake("grok-subagent-late-hold")) as run:
        assert await run.turn() == TurnEnded("end_turn")
        assert [row.status for row in children(run)] == ["running"]
        world.processes()[0].kill()
        await run.failed()
    assert [(row.status, row.error) for row in children(run)] == [
        ("failed", "the agent has exited")
    ]
