"""Scripts that ask for permission, and say what the answer was."""

from functools import partial

from craze.fake_agent import permissions, updates, wire
from craze.fake_agent.script import Script
from craze.fake_agent.turn import FakeTurn


def permission(turn: FakeTurn, *, request_id: int | None = None, announced: bool = True) -> None:
    call = updates.command(turn.name("tool"), "echo hello", status="pending")
    if announced:
        turn.update(call)
    chosen = permissions.decision(turn, permissions.request(turn, call, request_id))
    if announced or chosen.startswith("allow"):
        permissions.conclude(turn, call, chosen, "hello\n")
    turn.say(f"permission: {chosen}")


def two_at_once(turn: FakeTurn) -> None:
    calls = [updates.command(turn.name(n), f"echo {n}", status="pending") for n in ("one", "two")]
    turn.update(*calls)
    asks = [permissions.request(turn, call) for call in calls]
    chosen = [permissions.decision(turn, ask) for ask in asks]
    for call, choice in zip(calls, chosen, strict=True):
        permissions.conclude(turn, call, choice, "ok\n")
    turn.say(f"permission: {' '.join(chosen)}")


def withdrawn(turn: FakeTurn) -> None:
    ask = permissions.request(turn, updates.command(turn.name("tool"), "echo hello"))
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
