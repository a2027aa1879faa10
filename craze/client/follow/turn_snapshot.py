"""What a snapshot tells a follower, kept apart from the model that goes on changing."""

from collections.abc import Sequence

from craze.client.follow.session_activity import SessionActivity
from protocol.control.events import ForeignTurn
from protocol.control.snapshot import EndedAsk, Entry
from protocol.control.tools import RUNNING_STATUSES
from protocol.frozen import frozen
from protocol.times import Time, parse_time
from protocol.transcript.model import SessionModel
from protocol.transcript.notes import foreign_turn_note
from protocol.transcript.turn_output import TurnOutput


@frozen
class TurnSnapshot:
    incarnation: str
    seq: int
    """Just after the latest turn began, if the snapshot reaches back so far."""
    scene: SessionActivity
    work: TurnOutput
    """The latest turn's, running or not."""
    automatic_asks: tuple[str, ...]
    """The asks that craze answered in that turn. A snapshot holds only their ids."""


def glimpse_of(model: SessionModel) -> TurnSnapshot:
    entries, foreign = model.main.entries[:], model.turn.foreign
    opening = _opening(entries, foreign)
    scene = SessionActivity(
        model.turn.id,
        foreign.id if foreign and foreign.running else None,
        {row.id for row in model.queue},
        running_tools=_running_tools(entries),
    )
    for each in model.asks.values():
        scene.open_ask(each.body.ask)
    if opening is None:
        seq, work = model.seq, TurnOutput(model.turn.at)
    else:
        seq = int(entries[opening].id.partition(".")[0])
        work = TurnOutput(entries[opening].at, _running_tools(entries[:opening]))
    for entry in entries[opening:]:
        work.take_entry(entry)
    automatic = [ask.id for ask in model.ended if _was_answered_since(ask, work.started_at)]
    return TurnSnapshot(model.incarnation, seq, scene, work, tuple(automatic))


def _opening(entries: Sequence[Entry], foreign: ForeignTurn | None) -> int | None:
    """Where the latest turn begins: at a prompt, or at the note that the agent went on alone."""
    marks = {foreign_turn_note(foreign.reason)} if foreign else set()
    for index in reversed(range(len(entries))):
        entry = entries[index]
        is_prompt = entry.kind == "user" and not entry.interject
        if is_prompt or (entry.kind == "note" and entry.text in marks):
            return index
    return None


def _running_tools(entries: Sequence[Entry]) -> set[str]:
    tools = (entry.tool for entry in entries if entry.tool)
    return {tool.id for tool in tools if tool.id and tool.status in RUNNING_STATUSES}


def _was_answered_since(ask: EndedAsk, start: Time) -> bool:
    if ask.outcome != "automatic" or ask.kind == "permission" or not (ask.at and start):
        return False
    return parse_time(ask.at) >= parse_time(start)
