"""A short way to write a session's stream, and to play it to a follower."""

from dataclasses import replace

from craze.client.follow.follower import Ending, PromptFollower, SessionActivity, snapshot_of
from craze.client.follow.handles import Handle, parse_handle
from craze.client.follow.results import FollowedSession, result_from_events
from protocol.control import events as ev
from protocol.control.asks import AskEnd, Permission
from protocol.control.notifications import EventArrived, Synchronized
from protocol.control.tools import Tool
from protocol.times import format_time
from protocol.transcript.model import SessionModel

SUBJECT = FollowedSession("0199c0de-397e175bfe79", "", "native", "sol", "/w", "inc")
LIVE = Synchronized("s-1", 0)
ASKED = ev.PermissionEvent(Permission("perm-1", "bash", command="rm -r build"))
ANSWERED = ev.AskEndEvent(AskEnd("perm-1", "permission", "answered"))
say, think = ev.TextEvent, ev.ThoughtEvent


def begin(number):
    return ev.TurnEvent(ev.Turn(f"turn-{number}", "started", "a prompt"))


def end(number, stop_reason="end_turn", err=""):
    return ev.TurnEvent(ev.Turn(f"turn-{number}", "ended", stop_reason=stop_reason, err=err))


def row(number, change):
    return ev.QueueEvent(ev.Row(f"q-{number}"), change)


def tool(tool_id, status="completed", agent="", **more):
    return ev.ToolEvent(Tool(tool_id, status=status, **more), agent=agent)


def foreign(running):
    return ev.ForeignTurnEvent(ev.ForeignTurn("wake/1", running=running))


def dated(seq, event):
    """An event's time is its seq, in seconds."""
    return replace(event, at=format_time(seq))


def snapshot(*events, incarnation="inc"):
    """What a snapshot shows after these events."""
    model = SessionModel(incarnation)
    for seq, event in enumerate(events, 1):
        model.fold(seq, dated(seq, event))
    return snapshot_of(model)


def play(target, *stream, activity=None):
    """`target` is a handle's last part, or `""`. A callable in the stream is given the follower."""
    handle = parse_handle(f"inc.0.{target}") if target else Handle("inc", 0)
    follower, seq = PromptFollower(handle, activity or SessionActivity()), 0
    for item in stream:
        if isinstance(item, ev.Event):
            seq += 1
            item = EventArrived("s-1", seq, dated(seq, item))
        follower.handle_update(item(follower) if callable(item) else item)
    return follower


def result(follower):
    unfinished = Ending("needs_input" if follower.needs_input else "running")
    return result_from_events(SUBJECT, follower, follower.ending or unfinished)
