"""Permissions and forms: what is shown, and what the agent is told."""

import pytest

from craze.agents.acp.elicitation import form_reply, question_for
from craze.agents.interface import AskWithdrawn, TurnEnded
from protocol.acp.requests import Elicitation, FormReply
from protocol.codec import from_json
from protocol.control.asks import Answer, Plan
from tests.agents.acp.canned import canned, permission
from tests.agents.driver import fake, started

ALLOW, REJECT = Answer(option_id="allow-once"), Answer(option_id="reject-once")


@pytest.mark.parametrize("script", ["permission", "permission-first"])
async def test_a_permission_names_its_command_and_has_a_row(world, script):
    async with started(world, fake(script)) as run:
        await run.begin()
        opened = await run.asked()
        assert (opened.ask.command, run.tools[0].title) == ("echo hello", "echo hello")
        opened.answer.send(ALLOW)
        await run.ended()
    assert run.said == "permission: allow-once"


async def test_a_permission_to_edit_carries_the_diff(world):
    diff = {"type": "diff", "path": "/a", "oldText": "x\n", "newText": "y\nz\n"}
    async with started(world, canned(turn=[permission("edit", content=[diff])])) as run:
        await run.begin()
        [shown] = (await run.asked()).ask.diffs
    assert (shown.path, shown.added, shown.removed) == ("/a", 2, 1)


async def test_a_stale_answer_to_a_reused_id_approves_nothing(world):
    async with started(world, fake("permission-id-zero")) as run:
        await run.begin()
        (first := await run.asked()).answer.send(None)
        await run.ended()
        await run.begin()
        second = await run.asked()
        first.answer.send(ALLOW)
        second.answer.send(REJECT)
        await run.ended()
    assert run.said.endswith("permission: reject-once")
    assert "allow" not in run.said


async def test_two_asks_at_once_are_answered_apart(world):
    async with started(world, fake("permission-two")) as run:
        await run.begin()
        first, second = await run.asked(), await run.asked()
        second.answer.send(ALLOW)
        first.answer.send(REJECT)
        await run.ended()
    assert run.said.index("reject-once") < run.said.index("allow-once")


async def test_a_cancel_reaches_the_agent_once_and_before_the_cancelled_answer(world):
    async with started(world, fake("permission")) as run:
        await run.begin()
        (await run.asked()).answer.send(None)
        await run.agent.cancel()
        assert await run.ended() == TurnEnded("cancelled")
        await run.has_read("result")
    told = [message.get("method") or message["result"] for message in run.sent()[-2:]]
    assert told == ["session/cancel", {"outcome": {"outcome": "cancelled"}}]
    assert len(run.sent("session/cancel")) == 1


async def test_a_withdrawn_request_does_not_cancel_the_turn(world):
    async with started(world, fake("permission-withdrawn"), env={"CRAZE_FAKE_STEP": "1ms"}) as run:
        await run.begin()
        opened = await run.asked()
        assert await run.until(lambda: run.of(AskWithdrawn)) == [AskWithdrawn(opened.answer)]
        opened.answer.send(None)
        assert await run.ended() == TurnEnded("end_turn")


@pytest.mark.parametrize(
    ("answer", "option"), [(Answer(accept=True), "yes"), (Answer(reject=True), "no")]
)
async def test_leaving_plan_mode_is_a_plan_and_never_a_permission(world, answer, option):
    request = permission("switch_mode", rawInput={"plan": "# Fix it\n\nSoon."})
    async with started(world, canned(turn=[request])) as run:
        await run.begin()
        opened = await run.asked()
        opened.answer.send(answer)
        await run.ended()
    assert opened.ask == Plan(name="Fix it", plan="# Fix it\n\nSoon.")
    assert run.reported("answer")["outcome"]["optionId"] == option


async def test_a_form_is_a_question_card(world):
    picks = {"size": ("large",), "checks": ("Lint", "Tests"), "sure": ("true",)}
    async with started(world, fake("elicit-mixed")) as run:
        await run.begin()
        opened = await run.asked()
        opened.answer.send(Answer(answers=picks, texts={"count": "3", "name": "Teal"}))
        await run.ended()
    items = [(item.id, item.allow_multiple) for item in opened.ask.questions]
    assert items == [
        ("size", False),
        ("checks", True),
        ("sure", False),
        ("count", False),
        ("name", False),
    ]
    content = {
        "size": "large",
        "checks": ["Lint", "Tests"],
        "sure": True,
        "count": 3,
        "name": "Teal",
    }
    assert run.reported("elicit") == {"action": "accept", "content": content}


def form(properties, required=(), mode="form"):
    schema = {"properties": properties, "required": list(required)}
    return from_json(Elicitation, {"message": "Well?", "mode": mode, "requestedSchema": schema})


@pytest.mark.parametrize(
    "request_",
    [
        form({"key": {"type": "string", "_meta": {"codex": {"isSecret": True}}}}),
        form({"tree": {"type": "object"}, "ok": {"type": "boolean"}}, ["tree"]),
        form({}, mode="url"),
    ],
)
def test_a_form_that_needs_a_secret_or_a_browser_has_no_card(request_):
    assert question_for(request_) is None


CODEX = {
    "c": {
        "title": "Which?",
        "description": "Colour",
        "enum": ["Red", "None of the above"],
        "_meta": {"codex": {}},
    },
    "c_note": {"type": "string", "_meta": {"codex": {"questionId": "c"}}},
}


@pytest.mark.parametrize(
    ("fields", "prompt", "content"),
    [
        (CODEX, "Which?", {"c": "None of the above", "c_note": "teal"}),
        ({"c": {"enum": ["Red"]}, "c_custom": {"type": "string"}}, "Well?", {"c_custom": "teal"}),
        ({"c": {"type": "string"}}, "Well?", {"c": "teal"}),
        ({"c": {"type": "number"}}, "Well? (a number)", None),
        ({"c": {"type": "boolean"}}, "Well?", None),
        ({}, "Well?", None),
    ],
)
def test_typed_words_fill_a_field_or_decline_the_form(fields, prompt, content):
    request = form(fields)
    [item] = question_for(request).questions
    reply = form_reply(request.requested_schema, Answer(texts={item.id: "teal"}))
    assert (item.prompt, reply) == (prompt, FormReply("accept" if content else "decline", content))


@pytest.mark.parametrize(
    ("answer", "action"),
    [(None, "cancel"), (Answer(skip=True), "decline"), (Answer(answers={"b": ("x",)}), "decline")],
)
def test_a_form_is_not_accepted_without_its_required_answers(answer, action):
    schema = form({"a": {"enum": ["x"]}, "b": {"enum": ["x"]}}, ["a"]).requested_schema
    assert form_reply(schema, answer) == FormReply(action)


@pytest.mark.parametrize(
    ("in_row", "in_request"),
    [("# Short", ""), ("", "# Long\n" + "step\n" * 2000)],
    ids=["row", "long"],
)
async def test_a_plan_that_is_only_a_tools_content_is_shown_whole(world, in_row, in_request):
    def content(text):
        return [{"type": "content", "content": {"type": "text", "text": text}}]

    row = {"sessionUpdate": "tool_call", "toolCallId": "t", "content": content(in_row)}
    request = permission("switch_mode", content=content(in_request))
    async with started(world, canned(turn=[row, request])) as run:
        await run.begin()
        assert (await run.asked()).ask.plan == in_row + in_request
