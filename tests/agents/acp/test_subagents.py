"""Sub-agents in ACP's draft form, and the close of a session."""

from protocol.control.events import SubagentEvent, TextEvent, UserEvent
from tests.agents.acp.canned import canned, chunk
from tests.agents.acp.schema import validate
from tests.agents.driver import started


def state(name, **more):
    return {"sessionUpdate": "subagent_update", "sessionId": "c", "state": {"state": name, **more}}


def message(sender, recipient, text, call="call-1"):
    ends = {"senderSessionId": sender, "recipientSessionId": recipient}
    content = [{"type": "text", "text": text}]
    return {"sessionUpdate": "session_message", "messageId": call, **ends, "content": content}


def in_child(update):
    return {"method": "session/update", "params": {"sessionId": "c", "update": update}}


async def test_a_subagent_works_ends_and_is_started_again_and_the_session_is_closed(world):
    turn = [
        state("running") | {"title": "Look"},
        message("s", "c", "find it"),
        in_child(message("s", "c", "find it")),
        state("requires_action"),
        in_child(chunk("found")),
        state("idle", stopReason="end_turn"),
        message("c", "s", "found"),
        state("running"),
        message("s", "c", "again", "call-2"),
        state("idle", stopReason="error", error={"message": "no model"}),
    ]
    greeting = {"agentCapabilities": {"sessionCapabilities": {"close": {}}}}
    async with started(world, canned(greeting=greeting, turn=turn)) as run:
        await run.turn()
    ends = [e.subagent for e in run.of(SubagentEvent) if e.subagent_change == "finished"]
    assert [(row.description, row.status, row.output, row.error) for row in ends[1:]] == [
        ("Look", "completed", "found", ""),
        ("Look", "failed", "", "no model"),
    ]
    said = [(event.agent, event.text) for event in run.of(UserEvent | TextEvent)]
    assert said == [("c", "find it"), ("c", "found")]
    assert [(tool.status, tool.task.prompt) for tool in run.tools] == [
        ("completed", "find it"),
        ("failed", "again"),
    ]
    assert run.sent("session/close") == [{"sessionId": "s"}]
    assert "CloseSessionRequest" in validate(run.sent())
