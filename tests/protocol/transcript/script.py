"""Short ways to write events, fold them and read the result."""

from protocol.codec import decode, encode
from protocol.control import events as ev
from protocol.control.snapshot import Snapshot
from protocol.control.tools import Subagent, Todo, Tool
from protocol.transcript.model import SessionModel
from protocol.transcript.retention import STANDARD
from protocol.transcript.snapshots import restore, take_snapshot

ROOMY = 10**9
text, thought = ev.TextEvent, ev.ThoughtEvent


def tool(tool_id, agent="", at="", **members):
    return ev.ToolEvent(Tool(tool_id, **members), agent=agent, at=at)


def started(prompt="", turn_id="t", **members):
    return ev.TurnEvent(ev.Turn(turn_id, "started", prompt, **members))


def ended(turn_id="t", **members):
    return ev.TurnEvent(ev.Turn(turn_id, "ended", **members))


def foreign(running, reason=""):
    return ev.ForeignTurnEvent(ev.ForeignTurn("f", reason=reason, running=running))


def todos(*statuses):
    return ev.TodosEvent(tuple(Todo(status=status) for status in statuses))


def queue(change, row_id, position=0, row_text=""):
    return ev.QueueEvent(ev.Row(row_id, row_text), change, position)


def subagent(change, agent_id, **members):
    return ev.SubagentEvent(Subagent(agent_id, **members), change)


def compaction(phase, *members, agent=""):
    return ev.CompactionEvent(ev.Compaction(phase, *members), agent=agent)


def replay(phase):
    return ev.ReplayEvent(ev.Replay(phase))


def fold_on(model, *events):
    for event in events:
        model.fold(model.seq + 1, event)
    return model


def folded(*events, **options):
    return fold_on(SessionModel(**options), *events)


def shown(transcript):
    """A line for each entry. `+` marks the open run."""
    return [
        f"{entry.kind}{'+' * entry.streaming} {entry.tool.id if entry.tool else entry.text}".strip()
        for entry in transcript.entries
    ]


def carried_over(model, budget=ROOMY, agent_id="", retention=STANDARD):
    """What a client has after a snapshot of `model` has crossed the wire."""
    line = encode(take_snapshot(model, budget, agent_id))
    assert len(line) <= budget
    return restore(decode(Snapshot, line), retention=retention)
