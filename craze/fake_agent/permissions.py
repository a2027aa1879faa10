"""Ask the client for permission to run a command."""

from craze.fake_agent import updates
from craze.fake_agent.turn import FakeTurn
from craze.fake_agent.wire import Ask, Json

OPTIONS = [
    {"optionId": "allow-once", "name": "Allow once", "kind": "allow_once"},
    {"optionId": "allow-always", "name": "Always allow", "kind": "allow_always"},
    {"optionId": "reject-once", "name": "Reject", "kind": "reject_once"},
]


def request(turn: FakeTurn, call: Json, request_id: int | None = None) -> Ask:
    described = {key: value for key, value in call.items() if key != "sessionUpdate"}
    params = {"sessionId": turn.session.id, "toolCall": described, "options": OPTIONS}
    return Ask("session/request_permission", params, request_id)


def decision(turn: FakeTurn, ask: Ask) -> str:
    """Wait for the id of the option chosen, or for `cancelled`, which cancels the turn."""
    outcome = ask.answer()["outcome"]
    if outcome["outcome"] == "cancelled":
        turn.cancelled.set()
        return "cancelled"
    return str(outcome["optionId"])


def conclude(turn: FakeTurn, call: Json, chosen: str, output: str) -> None:
    if chosen.startswith("allow"):
        turn.update(updates.done(call["toolCallId"], output))
    elif chosen != "cancelled":
        turn.update(updates.done(call["toolCallId"], "Permission was refused.", "failed"))
