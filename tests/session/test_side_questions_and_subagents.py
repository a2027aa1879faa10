import pytest
import trio

from protocol.control.events import SubagentEvent
from protocol.control.queries import AsideAnswer
from protocol.control.session_info import Capabilities
from protocol.control.tools import Subagent
from tests.support.scripted_agent import Script
from tests.support.scripted_host import scripted_host

SPAWNED = SubagentEvent(Subagent("sub-1", status="running"), "spawned")
EXCHANGE = {"question": "q", "answer": "a"}


def with_asides(on_aside=None):
    return scripted_host(Script(Capabilities(aside=True), on_aside=on_aside))


async def never(call, stream):
    await trio.sleep_forever()


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"question": " "}, "bad_request"),
        ({"question": "x" * 32769}, "text_too_long"),
        ({"question": "q", "prior": [EXCHANGE] * 21}, "bad_request"),
        ({"question": "q", "prior": [{**EXCHANGE, "answer": "x" * 65537}]}, "text_too_long"),
    ],
)
async def test_a_bad_side_question(params, reason, autojump_clock):
    async with with_asides() as host:
        assert await (await host.connect()).call("session.aside", asideId="a", **params) == reason


async def test_side_questions_need_their_capability(autojump_clock):
    async with scripted_host() as host:
        assert (
            await (await host.connect()).call("session.aside", asideId="a", question="q")
            == "aside_unsupported"
        )


async def test_a_long_answer_streams_in_bounded_pieces(autojump_clock):
    async def answer(call, stream):
        stream("é" * 5000)
        return AsideAnswer("é" * 5000)

    async with with_asides(answer) as host:
        client = await host.connect()
        await client.call("session.aside", asideId="a", question="q")
        assert [(each["params"]["seq"], len(each["params"]["text"])) for each in client.heard] == [
            (1, 2048),
            (2, 2048),
            (3, 904),
        ]


async def test_a_cancel_right_behind_a_side_question_is_answered_after_it(autojump_clock):
    async with with_asides(never) as host:
        client = await host.connect()
        asked = await client.send("session.aside", asideId="a", question="q")
        cancelled = await client.send("session.aside.cancel", asideId="a")
        assert [line["id"] for line in await client.read_rest()] == [asked, cancelled]
        assert await client.answer(asked) == "context"


async def test_two_side_questions_at_once_and_no_more(autojump_clock):
    async with with_asides(never) as host:
        client, other = await host.connect(), await host.connect()
        first = await client.send("session.aside", asideId="a", question="q")
        assert await client.call("session.aside", asideId="a", question="q") == "bad_request"
        await other.send("session.aside", asideId="a", question="q")
        await other.news()
        assert await client.call("session.aside", asideId="b", question="q") == "aside_busy"
        assert await client.answer(first) == "context"
        assert round(trio.current_time()) == 600


async def test_a_sub_agent_is_timed_and_can_be_cancelled_while_it_runs(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        await host.agent.report(SPAWNED)
        await trio.sleep(3)
        assert await client.call("session.subagent.cancel", agentId="sub-1") == {}
        await host.agent.report(SubagentEvent(Subagent("sub-1", status="cancelled"), "finished"))
        assert (await client.events())[-1]["subagent"]["durationMs"] == 3000
        assert await client.call("session.subagent.cancel", agentId="sub-1") == "unknown_subagent"
        assert host.script.calls == [("cancel_subagent", "sub-1")]


async def test_a_sub_agent_fails_with_its_provider(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        await host.agent.report(SPAWNED)
        host.agent.die("gone")
        assert await client.story() == ["subagent spawned running", "subagent finished failed"]
