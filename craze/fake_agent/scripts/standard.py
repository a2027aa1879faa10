"""Scripts for the parts of ACP that other agents use and Cursor does not."""

from craze.fake_agent import defaults, updates, wire
from craze.fake_agent.agent import FakeAgent, Script, new_session, not_found
from craze.fake_agent.scripts import tools
from craze.fake_agent.session import FakeTurn
from craze.fake_agent.verbs import echo
from craze.fake_agent.wire import IncomingRequest, Json, OutgoingRequest


def choices(*labels: str) -> list[Json]:
    return [{"const": label, "title": label} for label in labels]


QUESTION_FORM = {
    "question_0": {"type": "string", "title": "Colour", "oneOf": choices("Red", "Blue")},
    "question_0_custom": {"type": "string", "title": "Other"},
}
MIXED_FORM = {
    "size": {"type": "string", "title": "Size", "enum": ["small", "large"]},
    "checks": {"type": "array", "title": "Checks", "items": {"anyOf": choices("Lint", "Tests")}},
    "sure": {"type": "boolean", "title": "Are you sure?"},
    "count": {"type": "integer", "title": "How many?"},
    "name": {"type": "string", "title": "Name"},
}


def capable(**more: object) -> Json:
    return {"agentCapabilities": defaults.CAPABILITIES | more}


def usage(turn: FakeTurn) -> None:
    echo(turn)
    cost = {"amount": 0.25 * turn.number, "currency": "USD"}
    context = {"used": 20_000 * turn.number, "size": 200_000, "cost": cost}
    turn.update({"sessionUpdate": "usage_update", **context})
    turn.result["usage"] = {"inputTokens": 120, "outputTokens": 12, "totalTokens": 132}


def plan_updates(turn: FakeTurn) -> None:
    turn.update(updates.plan({"Read the code": "in_progress", "Fix the bug": "pending"}))
    turn.update(updates.plan({"Read the code": "completed", "Fix the bug": "in_progress"}))
    turn.say("todos done")


def elicit(turn: FakeTurn, message: str, fields: Json) -> None:
    form = {"mode": "form", "requestedSchema": {"type": "object", "properties": fields}}
    params = {"sessionId": turn.session.id, "message": message, **form}
    turn.report("elicit", OutgoingRequest("elicitation/create", params).answer())


def steer(agent: FakeAgent, request: IncomingRequest) -> None:
    text = " ".join(block["text"] for block in request.params["prompt"] if "text" in block)
    with wire.write_lock:
        if not agent.session(request).interject(text):
            raise wire.ErrorReply(wire.INVALID_REQUEST, "no turn is running")
        request.reply({"outcome": "injected"})


def terminal_output(turn: FakeTurn) -> None:
    for key, exit_code in (("terminal_output_delta", 0), ("terminal_output", 2)):
        tool_id = turn.unique_id(key)
        terminal = [{"type": "terminal", "terminalId": tool_id}]
        turn.update(updates.command(tool_id, "make", content=terminal))
        for data in ("first\n", "second\n"):
            meta = {key: {"terminal_id": tool_id, "data": data}}
            turn.update(updates.tool_update(tool_id, _meta=meta))
        ending = {"terminal_exit": {"terminal_id": tool_id, "exit_code": exit_code}}
        status = "failed" if exit_code else "completed"
        turn.update(updates.tool_update(tool_id, status=status, _meta=ending))
    turn.say("terminal done")


def say_opening(turn: FakeTurn) -> None:
    turn.say(f"opened by {turn.session.opened_by.method}")


def say_mcp_servers(turn: FakeTurn) -> None:
    turn.report("mcp", turn.session.opened_by.params["mcpServers"])


def say_the_unknown(turn: FakeTurn) -> None:
    turn.session.update({"sessionUpdate": "weather_update", "sky": "clear"})
    wire.notify("_fake/notice", {"sessionId": turn.session.id})
    answer = OutgoingRequest("_fake/request", {"sessionId": turn.session.id}).answer()
    turn.update(updates.message("") | {"fieldFromTheFuture": 1})
    turn.report("unknown", answer)


SCRIPTS = {
    "usage": Script("Echo, and report tokens, context and cost", usage),
    "todos-plan": Script("Send todos as two plan updates", plan_updates),
    "elicit": Script(
        "Ask one question as a form, then say `elicit: ANSWER` in JSON",
        lambda turn: elicit(turn, "Which colour?", QUESTION_FORM),
    ),
    "elicit-mixed": Script(
        "The same, with a field of each type",
        lambda turn: elicit(turn, "Tell me more.", MIXED_FORM),
    ),
    "steering": Script(
        "Play long-turn, and add what _session/steering sends to its reply",
        tools.long_turn,
        on={"_session/steering": steer},
        greeting={"_meta": {"steering": {"supported": True}}},
    ),
    "terminal-meta": Script("Run two commands whose output is only in _meta", terminal_output),
    "resume": Script(
        "Resume sessions but never load them; say `opened by METHOD`",
        say_opening,
        on={"session/resume": new_session, "session/load": not_found},
        greeting=capable(loadSession=False, sessionCapabilities={"resume": {}}),
    ),
    "noload": Script(
        "Neither load nor resume, and take no images",
        on={"session/load": not_found},
        greeting={"agentCapabilities": {}},
    ),
    "mcp": Script(
        "Say `mcp: SERVERS`, as it got them, in JSON",
        say_mcp_servers,
        greeting=capable(mcpCapabilities={"http": True, "sse": True}),
    ),
    "unknown": Script(
        "Send an unknown update, notification, field and request; say `unknown: ANSWER`",
        say_the_unknown,
    ),
}
