"""A few words on what a command is waiting for, for a person who is watching."""

from craze.client.follow.context import FollowContext
from protocol.control.tools import RUNNING_STATUSES
from protocol.transcript.model import SessionModel, running_check

_LOOK_BACK = 50


def activity_of(errand: FollowContext) -> str:
    watch = errand.watch
    if watch is None or not watch.is_following or not watch.session.mirror.ready:
        return "Starting"
    follower, model = watch.follower, watch.session.mirror.model
    if errand.patience.is_interrupted:
        return "Cancelling"
    if not follower.caught_up:
        return "Connecting"
    doing = _doing(model)
    return f"Queued behind: {doing}" if follower.stage == "queued" else doing


def _doing(model: SessionModel) -> str:
    if model.main.compacting:
        return "Compacting"
    if command := running_check(model):
        return f"Checking: {command}"
    for entry in reversed(model.main.entries[-_LOOK_BACK:]):
        if entry.kind == "user" and not entry.interject:
            break
        if entry.tool and entry.tool.status in RUNNING_STATUSES:
            return entry.tool.title or entry.tool.name or entry.tool.tool_name
    return "Responding" if model.main.open_kind == "assistant" else "Thinking"
