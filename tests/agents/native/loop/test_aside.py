import pytest

from craze.llm.api.messages import ModelError
from protocol.control.errors import Refusal
from protocol.control.events import MetaEvent
from protocol.control.queries import AsideAnswer, AsideUsage, AskAside, Exchange
from tests.agents.native.scripted import Held, call, fails, reply

DOWN = ModelError("Test: down", "server", retryable=True)


async def ask(session, *replies, prior=()):
    session.model.will(*replies)
    pieces = []
    question = AskAside(session_id="s", aside_id="a", question="why?", prior=prior)
    return await session.agent.aside(question, pieces.append), pieces


async def test_a_side_question_sees_the_conversation_and_leaves_only_its_cost(session):
    await session.turn("one", "1")
    answer, pieces = await ask(session, "because", prior=(Exchange("how?", "so"),))
    assert (answer, pieces) == (AsideAnswer("because", "Big", AsideUsage(100, 10, 0)), ["because"])
    endings = [text.split()[-1] for text in session.model.said]
    assert endings == ["one", "1", "how?", "so", "why?"]
    await session.next(MetaEvent, lambda e: e.state.usage and e.state.usage.session.input == 200)
    await session.turn("two", "2")
    assert (session.model.said, session.text) == (["one", "1", "two"], "12")
    assert (session.section("usage").turn.input, session.section("usage").session.input) == (
        100,
        300,
    )


async def test_a_running_turns_prompt_is_described_and_not_sent_as_a_message(session):
    await session.begin("delete the cache", held := Held())
    await held.asked.wait()
    await ask(session, "because")
    (only,) = session.model.said
    assert "<in_progress>\ndelete the cache" in only


async def test_it_is_retried_once(session):
    assert (await ask(session, fails(DOWN), "because"))[0].text == "because"


@pytest.mark.parametrize("answer", [reply(call("read", filePath="a")), fails(DOWN, after="be")])
async def test_a_call_or_a_broken_reply_is_no_answer(session, answer):
    with pytest.raises(Refusal) as refusal:
        await ask(session, answer)
    assert (refusal.value.code, session.rows) == ("failed", [])
