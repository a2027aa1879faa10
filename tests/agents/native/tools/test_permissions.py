import pytest

from craze.agents.interface import AskOpened, AskWithdrawn, TurnEnded
from craze.agents.native.tools.permissions import ForbiddenCall, verdict
from protocol.control.asks import Answer
from protocol.control.launch import LaunchSpec
from tests.agents.native.scripted import call, reply

ALLOW, REJECT = Answer("allow-once"), Answer("reject-once")
CALLS = [
    ("edit", "plan_file"),
    ("edit", "workspace"),
    ("edit", "elsewhere"),
    ("execute", "elsewhere"),
    ("inspect", "elsewhere"),
]


@pytest.mark.parametrize(
    ("mode", "profile", "permission_mode", "expected"),
    [
        ("agent", "", None, "allow allow allow allow allow"),
        ("agent", "full", None, "allow allow allow allow allow"),
        ("agent", "", "prompt", "ask ask ask ask ask"),
        ("agent", "full", "prompt", "ask ask ask ask ask"),
        ("agent", "standard", None, "ask allow ask ask ask"),
        ("agent", "standard", "prompt", "ask ask ask ask ask"),
        ("agent", "read-only", None, "no no no no no"),
        ("agent", "read-only", "bypass", "no no no no no"),
        ("plan", "", None, "allow no no ask allow"),
        ("plan", "", "prompt", "ask no no ask ask"),
        ("plan", "standard", None, "allow no no ask ask"),
        ("plan", "read-only", None, "allow no no no no"),
        ("ask", "full", "bypass", "no no no no no"),
    ],
)
def test_verdicts(mode, profile, permission_mode, expected):
    spec = LaunchSpec(profile=profile, permission_mode=permission_mode)
    verdicts = [verdict(access, target, mode, spec) for access, target in CALLS]
    assert ["no" if isinstance(v, ForbiddenCall) else v for v in verdicts] == expected.split()
    assert verdict("read", "elsewhere", mode, spec) == "allow"


async def test_no_force_asks_with_the_diff_or_the_command_and_obeys(native_home):
    file = native_home.write("a", "old\n")
    async with native_home.open(permission_mode="prompt") as session:
        results = await session.use(
            call("read", filePath="a"),
            call("write", filePath="a", content="rejected\n"),
            call("edit", filePath="a", oldString="old", newString="new"),
            call("bash", command="touch rejected"),
            call("bash", command="true\ntouch allowed"),
            answers=[REJECT, ALLOW, REJECT, ALLOW],
        )
    assert [result.is_error for result in results] == [False, True, False, True, False]
    assert file.read_text() == "new\n"
    assert sorted(path.name for path in native_home.workspace.iterdir()) == ["a", "allowed"]
    cards = [opened.ask for opened in session.all(AskOpened)]
    assert (cards[1].diffs[0].old_text, cards[1].diffs[0].new_text) == ("old\n", "new\n")
    assert cards[-1].command == "true\ntouch allowed"
    assert session.rows[1].diffs == ()


async def test_the_card_shows_a_change_deep_in_a_large_file(native_home):
    native_home.write("large", "".join(f"line {number}\n" for number in range(50_000)))
    async with native_home.open(permission_mode="prompt") as session:
        edit = call("edit", filePath="large", oldString="line 40000\n", newString="changed\n")
        await session.use(edit, answers=[REJECT])
    (diff,) = session.all(AskOpened)[0].ask.diffs
    assert diff.new_text.splitlines()[2:5] == ["line 39999", "changed", "line 40001"]
    assert (len(diff.old_text.splitlines()), diff.added, diff.removed) == (7, 1, 1)
    assert (diff.first_lines, diff.truncated) == ((39998, 39998), False)


async def test_the_standard_profile_asks_about_what_leaves_the_workspace(native_home):
    (native_home.workspace / "out").symlink_to(native_home.home)
    paths = ("inside", "out/linked", "../beside", ".git/hooks/pre-commit")
    async with native_home.open(profile="standard") as session:
        writes = (call("write", filePath=path, content="x") for path in paths)
        await session.use(*writes, answers=[REJECT] * 3)
    assert [(native_home.workspace / path).exists() for path in paths] == [
        True,
        False,
        False,
        False,
    ]


@pytest.mark.parametrize("meanwhile", ["changed meanwhile", "Ask mode"])
async def test_an_allowed_edit_is_checked_again(native_home, meanwhile):
    file = native_home.write("a", "old")
    async with native_home.open(permission_mode="prompt") as session:
        await session.begin("go", call("write", filePath="a", content="new"), "done")
        card = await session.next(AskOpened)
        await session.set("mode", "ask") if meanwhile == "Ask mode" else file.write_text("mine")
        card.answer.send(ALLOW)
        await session.ended()
    assert meanwhile in session.results[0].text
    assert file.read_text() != "new"


async def test_a_cancel_withdraws_the_card(native_home):
    async with native_home.open(permission_mode="prompt") as session:
        await session.begin("go", call("bash", command="touch a"))
        card = await session.next(AskOpened)
        assert await session.cancel() == TurnEnded("cancelled")
    assert session.all(AskWithdrawn) == [AskWithdrawn(card.answer)]


async def test_a_cancelled_card_ends_the_turn_before_another_call_can_run(native_home):
    async with native_home.open(profile="standard") as session:
        calls = call("bash", command="touch a"), call("write", filePath="b", content="")
        await session.begin("go", reply(*calls))
        (await session.next(AskOpened)).answer.send(None)
        assert await session.ended() == TurnEnded("cancelled")
    assert [row.status for row in session.rows] == ["cancelled"]
    assert list(native_home.workspace.iterdir()) == []


async def test_the_model_is_told_of_each_switch_once(session):
    await session.turn("one", "1")
    await session.set("mode", "ask")
    assert "Ask mode" in (await session.tool("bash", command="true")).text
    await session.turn("two", "2")
    await session.set("mode", "agent")
    await session.turn("three", "3")
    reminders = [text for text in session.model.said if text.startswith("<craze>")]
    assert [text.split()[6] for text in reminders] == ["ask", "agent"]


async def test_plan_mode_from_an_empty_plan_to_an_accepted_one(native_home, session):
    assert "only in plan mode" in (await session.tool("exit_plan_mode")).text
    await session.set("mode", "plan")
    (plan,) = native_home.native_dir.glob("sessions/*/*.plan.md")
    empty, elsewhere, written, rejected = await session.use(
        call("exit_plan_mode"),
        call("write", filePath="code.py", content="x"),
        call("write", filePath=str(plan), content="# Split it\n\n1. Cut."),
        call("exit_plan_mode"),
        answers=[Answer(reject=True, reason="change step 2")],
    )
    assert any(str(plan) in text for text in session.model.said)
    assert ("empty" in empty.text, elsewhere.is_error, written.is_error) == (True, True, False)
    assert rejected.text == "The user rejected the plan, and said:\nchange step 2"
    await session.begin("again", reply(call("exit_plan_mode"), call("bash", command="touch early")))
    card = await session.next(AskOpened)
    assert (card.ask.name, card.ask.plan) == ("Split it", "# Split it\n\n1. Cut.")
    card.answer.send(Answer(accept=True))
    assert await session.ended() == TurnEnded("end_turn")
    assert (list(native_home.workspace.iterdir()), session.section("mode")) == ([], "plan")


async def test_the_reason_for_a_rejection_is_the_calls_result(native_home):
    async with native_home.open(permission_mode="prompt") as session:
        answer = Answer("reject-once", reason="wait, keep it")
        [result] = await session.use(call("bash", command="rm f"), answers=[answer])
        assert result.text == "The user did not allow this call, and said:\nwait, keep it"
        assert session.all(AskOpened)[0].carries_words(answer)


async def test_always_covers_its_own_kind_until_the_permissions_change(native_home):
    always, once = Answer("allow-always"), Answer("allow-once")
    files = ("a", "b", ".mcp.json")
    commands = ("touch c", "touch c", "touch d")
    async with native_home.open(permission_mode="prompt") as session:
        results = await session.use(
            *(call("write", filePath=name, content="{}") for name in files),
            *(call("bash", command=command) for command in commands),
            answers=[always, once, always, once],
        )
        await session.agent.apply_limits(LaunchSpec(provider="native", profile="standard"))
        await session.use(call("bash", command="touch c"), answers=[always])
        await session.set("mode", "plan")
        await session.use(call("bash", command="touch c"), answers=[once])
    assert not any(result.is_error for result in results)
    assert [opened.ask.options[1].name for opened in session.all(AskOpened)] == [
        "Always allow edits in the workspace",
        "Always allow edits of this file",
        *["Always allow this command"] * 3,
        "Reject",
    ]
