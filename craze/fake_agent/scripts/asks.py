"""Scripts that ask for permission, and say what the answer was."""

from functools import partial

from craze.fake_agent import updates, wire
from craze.fake_agent.agent import Script
from craze.fake_agent.session import FakeTurn
from craze.fake_agent.wire import Json, OutgoingRequest

OPTIONS = [
    {"optionId": "allow-once", "name": "Allow once", "kind": "allow_once"},
    {"optionId": "allow-always", "name": "Always allow", "kind": "allow_always"},
    {"optionId": "reject-once", "name": "Reject", "kind": "reject_once"},
]


def request_permission(
    turn: FakeTurn, call: Json, request_id: int | None = None
) -> OutgoingRequest:
    described = {key: value for key, value in call.items() if key != "sessionUpdate"}
    params = {"sessionId": turn.session.id, "toolCall": described, "options": OPTIONS}
    return OutgoingRequest("session/request_permission", params, request_id)


def wait_for_decision(turn: FakeTurn, ask: OutgoingRequest) -> str:
    """Wait for the id of the option chosen, or for `cancelled`, which cancels the turn."""
    outcome = ask.answer()["outcome"]
    if outcome["outcome"] == "cancelled":
        turn.cancelled.set()
        return "cancelled"
    return str(outcome["optionId"])


def finish_tool(turn: FakeTurn, call: Json, chosen: str, output: str) -> None:
    if chosen.startswith("allow"):
        turn.update(updates.done(call["toolCallId"], output))
    elif chosen != "cancelled":
        turn.update(updates.done(call["toolCallId"], "Permission was refused.", "failed"))


def permission(turn: FakeTurn, *, request_id: int | None = None, announced: bool = True) -> None:
    call = updates.command(turn.unique_id("tool"), "echo hello", status="pending")
    if announced:
        turn.update(call)
    chosen = wait_for_decision(turn, request_permission(turn, call, request_id))
    if announced or chosen.startswith("allow"):
        finish_tool(turn, call, chosen, "hello\n")
    turn.say(f"permission: {chosen}")


def two_at_once(turn: FakeTurn) -> None:
    calls = [
        updates.command(turn.unique_id(n), f"echo {n}", status="pending") for n in ("one", "two")
    ]
    turn.update(*calls)
    asks = [request_permission(turn, call) for call in calls]
    chosen = [wait_for_decision(turn, ask) for ask in asks]
    for call, choice in zip(calls, chosen, strict=True):
        finish_tool(turn, call, choice, "ok\n")
    turn.say(f"permission: {' '.join(chosen)}")


def withdrawn(turn: FakeTurn) -> None:
    ask = request_permission(turn, updates.command(turn.unique_id("tool"), "echo hello"))
    turn.step(0.2)
    wire.notify("$/cancel_request", {"requestId": ask.id})
    ask.answer()
    turn.say("permission: withdrawn")


SCRIPTS = {
    "permission": Script("Ask to run `echo hello`, then say `permission: OPTION`", permission),
    "permission-first": Script(
        "The same, with no tool call before the request", partial(permission, announced=False)
    ),
    "permission-id-zero": Script(
        "The same, with request id 0 in every turn", partial(permission, request_id=0)
    ),
    "permission-two": Script("Ask twice at once, then say both answers", two_at_once),
    "permission-withdrawn": Script("Ask, and withdraw the request a step (200 ms) on", withdrawn),
}
