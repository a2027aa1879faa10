import pytest
import trio.testing

from craze.agents.interface import TurnEnded
from craze.agents.native.loop.compaction import threshold
from craze.llm.api.messages import ModelError, Reasoning, TokenUsage
from craze.llm.models.model import CompactionSettings, ModelSpec
from protocol.control.events import CompactionEvent
from tests.agents.native.scripted import Held, call, fails, picture, reply

SUMMARY = "The goal is to fix the parser. " * 20
FULL = TokenUsage(input=90_000, output=10)
TOO_LARGE = fails(ModelError("Test: too long", "overflow", status=400))


def phases(session):
    events = [event.compaction for event in session.all(CompactionEvent)]
    return [(each.phase, each.reason, each.err) for each in events]


@pytest.mark.parametrize(
    ("window", "ceiling", "expected"),
    [(1_000_000, 0, 850_000), (100_000, 40_000, 60_000), (1000, 1000, 850), (0, 0, None)],
)
def test_the_threshold(window, ceiling, expected):
    limits = {"context_window": window, "max_output_tokens": ceiling}
    model = ModelSpec(alias="m", name="m", provider="p", wire_model="m", **limits)
    assert threshold(model, CompactionSettings()) == expected


async def test_a_full_context_is_compacted_between_steps_and_the_turn_goes_on(native_home, session):
    await session.turn("old question", "old answer")
    signed = Reasoning("why", "test/big-1", sealed='{"signature":"s"}')
    step = reply(signed, call("todo_write", todos=[{"id": "1", "content": "parse"}]), usage=FULL)
    assert await session.turn("new question", step, SUMMARY, "done") == TurnEnded("end_turn")
    assert phases(session) == [("started", "auto", ""), ("ended", "auto", "")]
    _, before, summarising, after = session.model.requests
    assert (summarising.system, summarising.tools) == (before.system, before.tools)
    assert summarising.messages[:3] == before.messages
    summary, question, assistant, _ = after.messages
    assert "fix the parser" in summary.text
    assert "1 [pending] parse" in summary.text
    assert (question.text, assistant.content[0]) == ("new question", signed)
    (segment,) = native_home.native_dir.glob("sessions/*/*.compaction/segment_001.md")
    assert str(segment) in summary.text
    assert "old answer" in segment.read_text()
    assert SUMMARY not in session.text


async def test_a_resumed_session_has_the_compacted_context(native_home):
    async with native_home.open(mode="ask") as first:
        await first.turn("one", "1")
        await first.turn("two", "2")
        assert await first.turn("/compact the parser", SUMMARY) == TurnEnded("end_turn")
        assert "Dwell on this: the parser" in first.model.said[-1]
        await first.turn("three", "3")
        assert "ask mode" in first.model.said[-2]
    async with native_home.open(resume=first.id) as second:
        assert phases(second) == [("ended", "manual", "")]
        await second.turn("four", "4")
    assert second.model.requests[0].messages[:-2] == first.model.requests[-1].messages


async def test_the_tail_is_whole_steps_within_its_budget(native_home):
    native_home.add_to_models("[compaction]\ntail_tokens = 100")
    async with native_home.open() as session:
        for number in "123":
            await session.turn(number, number * 300)
        await session.turn("/compact", SUMMARY)
        await session.turn("4", "ok")
    assert session.model.said[1:] == ["3", "3" * 300, "4"]


async def test_an_overflow_is_compacted_once_with_ever_shorter_results(native_home, session):
    native_home.write("big", "word " * 300 + "\n")
    await session.tool("read", filePath="big")
    ending = await session.turn("more", TOO_LARGE, TOO_LARGE, TOO_LARGE, SUMMARY, TOO_LARGE)
    assert ending.error.error_class == "context_too_large"
    assert phases(session) == [("started", "overflow", ""), ("ended", "overflow", "")]
    longer, shorter, resent = session.model.requests[-3:]
    assert (len(longer.messages), longer.tools) == (1, ())
    assert longer.messages[0].text.count("word ") == 300
    assert 90 < shorter.messages[0].text.count("word ") < 100
    assert resent.messages[-1].text == "more"


async def test_after_a_switch_the_previous_model_summarises(session):
    await session.turn("one", reply("1", usage=TokenUsage(input=30_000)))
    await session.set("model", "small")
    await session.turn("two", SUMMARY, "2")
    assert session.model.models == ["big", "big", "small"]


async def test_a_failed_compaction_pauses_until_the_model_changes(session, mock_clock):
    await session.turn("one", reply("1", usage=FULL))
    await session.begin("two", "short", "short", "short", reply("2", usage=FULL))
    for attempts, pause in ((1, 2), (2, 4)):
        await trio.testing.wait_all_tasks_blocked()
        assert len(session.model.requests) == 1 + attempts
        mock_clock.jump(pause)
    assert await session.ended() == TurnEnded("end_turn")
    await session.turn("three", reply("3", usage=FULL))
    assert phases(session)[1:] == [("ended", "auto", "the model's summary was too short")]
    await session.set("model", "small")
    await session.turn("four", SUMMARY, "4")
    assert phases(session)[-1] == ("ended", "auto", "")


async def test_a_cancelled_compaction_ends_and_changes_nothing(session):
    assert "nothing to compact" in (await session.turn("/compact")).error.message
    await session.turn("one", "1")
    await session.begin("/compact", held := Held())
    await held.asked.wait()
    assert await session.cancel() == TurnEnded("cancelled")
    assert phases(session)[-1] == ("ended", "manual", "cancelled")
    await session.turn("two", "2")
    assert session.model.said == ["one", "1", "two"]


async def test_compact_rescues_a_conversation_that_the_service_refuses(native_home, session):
    refused = fails(ModelError("Test: could not process image", "bad_request", status=400))
    native_home.write("broken.gif", picture())
    await session.turn("one", "1")
    assert (await session.turn("look", call("read", filePath="broken.gif"), refused)).error
    assert "process image" in (await session.turn("/compact", refused, refused)).error.message
    assert await session.turn("/compact", refused, SUMMARY) == TurnEnded("end_turn")
    await session.turn("go on", "ok")
    assert (session.results, session.model.said[1:]) == ([], ["go on"])
