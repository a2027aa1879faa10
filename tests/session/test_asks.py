import pytest
import trio.testing

from actors import Reply
from craze.agents.interface import AskOpened, AskWithdrawn
from craze.session.asks import _with_nothing_hidden
from protocol.control.asks import Answer, Permission, Plan, Question, QuestionItem, QuestionOption
from protocol.control.errors import Refusal
from protocol.control.events import SubagentEvent, TextEvent
from protocol.control.launch import LaunchSpec
from protocol.control.session_info import Capabilities
from protocol.control.tools import Diff, Subagent
from tests.support.scripted_agent import ALLOW_OR_DENY, Script
from tests.support.scripted_host import scripted_host

QUESTION = Question(questions=(QuestionItem("q", "Tabs?", (QuestionOption("y", "Yes"),)),))


async def test_asks_wait_with_nobody_attached_and_each_gets_its_own_answer(autojump_clock):
    async with scripted_host() as host:
        answers = [
            await host.agent.ask(ask) for ask in (None, None, QUESTION, Plan(name="Split it"))
        ]
        client = await host.attach()
        listed = (await client.call("asks.list"))["asks"]
        assert [(ask["id"], ask["label"]) for ask in listed] == [
            ("perm-1", "permission Shell"),
            ("perm-2", "permission Shell"),
            ("ask-1", "question"),
            ("plan-1", "plan Split it"),
        ]
        assert (
            await client.call("asks.answer", askId="perm-2", answer={"accept": True})
            == "bad_answer"
        )
        await client.call("asks.answer", askId="perm-2", answer={"optionId": "deny"})
        await client.call("asks.answer", askId="ask-1", answer={"answers": {"q": ["y"]}})
        await client.call("asks.answer", askId="plan-1", answer={"reject": True})
        assert not answers[0].answered
        assert [await answer.wait() for answer in answers[1:]] == [
            Answer(option_id="deny"),
            Answer(answers={"q": ("y",)}),
            Answer(reject=True),
        ]
        assert (await client.events())[0]["ask"]["label"] == "Deny"
        record = (await client.call("asks.get", askId="perm-2"))["ask"]
        assert (record["status"], record["by"], record["answer"]) == (
            "resolved",
            "client",
            {"optionId": "deny"},
        )


async def test_an_escape_sequence_hides_nothing_in_a_permission(autojump_clock):
    text, shown = "ls \x1b]0;;rm x\x07", "ls \\x1b]0;;rm x\x07"
    async with scripted_host() as host:
        await host.agent.ask(Permission("", text, ALLOW_OR_DENY, text, (Diff("a", "", text),)))
        client = await host.attach()
        ask = (await client.call("asks.get", askId="perm-1"))["ask"]["body"]["permission"]
    assert [ask["tool"], ask["command"], ask["diffs"][0]["newText"]] == [shown] * 3


async def test_an_ended_ask_is_known_as_such_after_its_record_is_gone(autojump_clock):
    async with scripted_host() as host:
        client = await host.connect()
        for _ in range(257):
            await host.agent.report(AskWithdrawn(await host.agent.ask()))
        await client.news()
        assert await client.call("asks.get", askId="perm-1") == "unknown_ask"
        assert (await client.call("asks.get", askId="perm-2"))["ask"]["by"] == "call"
        replies = [
            await client.call("asks.answer", askId=name, answer={"cancel": True})
            for name in ("perm-1", "perm-258", "perm-01", "perm-")
        ]
        assert replies == ["already_resolved", "unknown_ask", "unknown_ask", "unknown_ask"]


async def test_a_cancel_ends_the_open_asks_and_those_that_follow_it(autojump_clock):
    async with scripted_host(Script(heeds_cancel=False)) as host:
        client = await host.attach()
        await client.prompt("go")
        before = await host.agent.ask()
        await client.news()
        await client.call("session.cancel")
        after = await host.agent.ask()
        assert await client.story() == ["ask cancelled by cancel"] * 2
        assert (await before.wait(), await after.wait()) == (None, None)


async def test_only_a_turns_own_asks_end_with_it(autojump_clock):
    async with scripted_host() as host:
        client = await host.attach()
        await host.agent.ask()
        await client.news()
        await client.prompt("go")
        await host.agent.report(
            SubagentEvent(Subagent("bg", status="running", background=True), "spawned")
        )
        await host.agent.ask(agent="bg")
        await host.agent.ask()
        await host.agent.end()
        assert (await client.story())[-3:] == [
            "ask turn_ended by turn",
            "done end_turn",
            "turn ended",
        ]
        assert [ask["id"] for ask in (await client.call("asks.list"))["asks"]] == [
            "perm-1",
            "perm-2",
        ]


async def test_under_bypass_a_permission_is_only_an_ending(autojump_clock):
    async with scripted_host(spec=LaunchSpec()) as host:
        client = await host.attach()
        assert await (await host.agent.ask()).wait() == Answer(option_id="allow")
        (event,) = await client.events()
        assert (
            event["ask"]["id"],
            event["ask"]["outcome"],
            event["ask"]["body"]["permission"]["tool"],
        ) == ("perm-x1", "automatic", "Shell")


async def test_unattended_a_question_takes_its_first_option_and_a_plan_ends_the_turn(
    autojump_clock,
):
    async with scripted_host(spec=LaunchSpec(unattended=True)) as host:
        client = await host.attach()
        await client.prompt("go")
        await client.news()
        await host.agent.ask(QUESTION)
        assert (await client.events())[0]["question"]["answers"] == {"q": ["y"]}
        assert await (await host.agent.ask(Plan(plan="do it"))).wait() is None
        assert await client.story() == [
            "plan",
            "ask automatic by policy",
            "done cancelled",
            "turn ended",
        ]


async def test_unattended_a_plan_that_is_meant_to_end_the_turn_is_not_accepted(autojump_clock):
    async with scripted_host(spec=LaunchSpec(unattended=True)) as host:
        client = await host.attach()
        await client.prompt("plan it")
        await client.news()
        await host.agent.report(AskOpened(Plan(), answer := Reply(), only_ends_turn=True))
        assert await answer.wait() is None
        assert "done end_turn" in await client.story()


@pytest.mark.parametrize(("size", "truncated"), [(2**18, False), (2**18 + 1, True)])
async def test_a_huge_ask_is_cut_when_it_is_read(size, truncated, autojump_clock):
    async with scripted_host() as host:
        await host.agent.ask(Plan(plan="x" * size))
        await trio.testing.wait_all_tasks_blocked()
        record = (await (await host.connect()).call("asks.get", askId="plan-1"))["ask"]
        assert (len(record["body"]["plan"]["plan"]), record["truncated"]) == (2**18, truncated)


SAID = "I rejected `Shell`: keep it"


@pytest.mark.parametrize(
    ("interjects", "ending", "calls"),
    [
        ("never", "end_turn", [("prompt", SAID)]),
        ("gives up", "cancelled", [("prompt", SAID)]),
        ("refuses", "end_turn", [("prompt", SAID)]),
        ("takes", "end_turn", [("interject", SAID), ("prompt", "queued")]),
        ("takes", "cancelled", [("interject", SAID), ("prompt", SAID)]),
        ("responds", "cancelled", [("interject", SAID), ("prompt", "queued")]),
        ("takes", "by the user", [("interject", SAID), ("cancel", None), ("prompt", "queued")]),
    ],
)
async def test_a_reason_joins_the_turn_or_goes_ahead_of_the_queue(
    autojump_clock, interjects, ending, calls
):
    async def refuse(_):
        raise Refusal("not_in_turn", "too late")

    script = Script(Capabilities(interject=interjects != "never"))
    async with scripted_host(script) as host:
        client = await host.connect()
        for text in ("go", "queued"):
            await client.call("session.prompt", mode="queue", text=text)
        if interjects == "refuses":
            host.agent.interject = refuse
        ask = Permission(tool="Shell", options=ALLOW_OR_DENY)
        await host.agent.report(
            AskOpened(ask, Reply(), rejection_ends_turn=interjects == "gives up")
        )
        await client.call(
            "asks.answer", askId="perm-1", answer={"optionId": "deny", "reason": "keep it"}
        )
        await trio.sleep(1)
        if interjects == "responds":
            await host.agent.report(TextEvent("Kept."))
        await (client.call("session.cancel") if ending == "by the user" else host.agent.end(ending))
        await trio.sleep(1)
        assert script.calls[1:] == calls


async def test_words_never_ride_on_an_approval_and_start_a_turn_if_none_runs(autojump_clock):
    async with scripted_host() as host:
        client = await host.connect()
        for ask in (None, Plan(), QUESTION):
            await host.agent.ask(ask)
        for ask_id, answer, refusal in (
            ("perm-1", {"optionId": "allow", "reason": "no"}, "bad_answer"),
            ("plan-1", {"accept": True, "reason": "no"}, "bad_answer"),
            ("ask-1", {"texts": {"other": "no"}}, "bad_answer"),
            ("ask-1", {"texts": {"q": "x" * 40_000}}, "text_too_long"),
        ):
            assert await client.call("asks.answer", askId=ask_id, answer=answer) == refusal
        await client.call("asks.answer", askId="ask-1", answer={"texts": {"q": "only in Go"}})
        await trio.sleep(1)
        assert host.script.prompts == ['My answer to "Tabs?": only in Go']


@pytest.mark.parametrize(
    ("text", "shown"),
    [("ls \x1b]0;;rm x\x07", "ls \\x1b]0;;rm x\x07"), ("# a\rrm x\r\n", "# a\\rrm x\r\n")],
)
def test_a_plan_hides_nothing(text, shown):
    spelled = _with_nothing_hidden(Plan(overview=text, plan=text))
    assert spelled == Plan(overview=shown, plan=shown)
