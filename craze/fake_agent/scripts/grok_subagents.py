"""Scripts in which Grok runs sub-agents, whose updates share the parent's pipe."""

from functools import partial

from craze.fake_agent import grok, updates, wire
from craze.fake_agent.grok import GrokScript
from craze.fake_agent.session import FakeTurn
from craze.fake_agent.wire import Json


class ScriptedSubagent:
    """A sub-agent, which its parent announces on creation."""

    def __init__(self, turn: FakeTurn, name: str, parent: str | None = None) -> None:
        self.id, self._name = turn.unique_id(name), name
        self._parent = parent or turn.session.id
        job = {"description": f"Explore as {name}", "subagent_type": "explore"}
        raw = {**job, "prompt": "List the files.", "background": False}
        meta = {"x.ai/tool": {"name": "spawn_subagent"}}
        call = updates.tool(f"spawn-{self.id}", "spawn_subagent", "other", rawInput=raw, _meta=meta)
        send(self._parent, *in_two_parts(call))
        self._announce(
            "subagent_spawned", parent_session_id=self._parent, model="fake-small", **job
        )

    def work(self) -> None:
        """Every child calls its tool `tool-1`, so ids clash unless they are keyed by session."""
        send(self.id, updates.user("List the files."), updates.thought("Looking around."))
        send(self.id, *in_two_parts(updates.command("tool-1", f"ls {self._name}")))
        send(self.id, updates.done("tool-1", f"{self._name}.py\n"))
        counts = {"turn_count": 1, "tool_call_count": 1, "tokens_used": 132}
        self._announce("subagent_progress", duration_ms=600, tools_used=["bash"], **counts)

    def finish(self, status: str = "completed") -> None:
        said = f"{self._name} found 1 file"
        if status == "completed":
            send(self.id, updates.message(said))
            grok.turn_completed(self.id, f"prompt-{self.id}", "end_turn")
        result = {"output": said} if status == "completed" else {"error": f"{self._name} {status}"}
        counts = {"duration_ms": 1200, "turns": 1, "tool_calls": 1, "tokens_used": 132}
        self._announce("subagent_finished", status=status, will_wake=False, **result, **counts)
        ending = "completed" if status == "completed" else "failed"
        send(self._parent, updates.tool_update(f"spawn-{self.id}", status=ending))

    def _announce(self, kind: str, **fields: object) -> None:
        ids = {"subagent_id": self.id, "attempt_id": f"{self.id}-a", "child_session_id": self.id}
        grok.notify_session(self._parent, kind, **ids, **fields)


def in_two_parts(call: Json) -> tuple[Json, Json]:
    """Grok announces a call without its kind and status, which follow in an update."""
    later = {name: call.pop(name) for name in ("kind", "status")}
    return call, updates.tool_update(call["toolCallId"], **later)


def send(session_id: str, *sent: Json) -> None:
    for update in sent:
        wire.notify("session/update", {"sessionId": session_id, "update": update})


def working(turn: FakeTurn, *names: str) -> list[ScriptedSubagent]:
    children = [ScriptedSubagent(turn, name) for name in names]
    for child in children:
        child.work()
    return children


def delegate(
    turn: FakeTurn, names: tuple[str, ...] = ("child",), status: str = "completed"
) -> None:
    children = working(turn, *names)
    turn.step(0)
    for child in children:
        child.finish(status)
    turn.say("subagent done")


def hold_two(turn: FakeTurn) -> None:
    working(turn, "child", "sibling")
    turn.wait_for_cancel()


def nested(turn: FakeTurn) -> None:
    [child] = working(turn, "child")
    grandchild = ScriptedSubagent(turn, "grandchild", parent=child.id)
    child.finish()
    grandchild.work()
    grandchild.finish()
    turn.say("subagent done")


def outlive_turn(turn: FakeTurn, *, finishing: bool = True) -> None:
    [child] = working(turn, "child")
    turn.say("subagent started")
    if finishing:
        turn.afterwards(0.4, child.finish)


def until_cancelled(turn: FakeTurn, *, early: bool = False) -> None:
    [child] = working(turn, "child")
    turn.cancelled.wait()
    if early:
        child.finish("cancelled")
    else:
        turn.afterwards(0.05, partial(child.finish, "cancelled"))


SCRIPTS = {
    "grok-subagent": GrokScript("Run one child, then say `subagent done`", delegate),
    "grok-subagent-fail": GrokScript("The child fails", partial(delegate, status="failed")),
    "grok-subagent-two": GrokScript(
        "Two children use the same tool id", partial(delegate, names=("child", "sibling"))
    ),
    "grok-subagent-two-hold": GrokScript("Two children never finish; wait for a cancel", hold_two),
    "grok-subagent-nested": GrokScript("The child's own child outlives it", nested),
    "grok-subagent-late": GrokScript(
        "The child finishes a step (400 ms) after the turn", outlive_turn
    ),
    "grok-subagent-late-hold": GrokScript(
        "The turn ends, and the child never does", partial(outlive_turn, finishing=False)
    ),
    "grok-subagent-cancel": GrokScript("A cancel ends the turn, then the child", until_cancelled),
    "grok-subagent-cancel-early": GrokScript(
        "A cancel ends the child, then the turn", partial(until_cancelled, early=True)
    ),
}
