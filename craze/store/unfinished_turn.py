"""What a turn had said and done when its host died. Only its journal has that."""

from contextlib import suppress
from pathlib import Path

from craze.store.event_reader import EventReader
from craze.store.journal_reader import UnreadableJournal, find_journal
from protocol.control.events import Event, TurnEvent
from protocol.control.results import TurnResult
from protocol.transcript.turn_output import TurnOutput


def with_journaled_work(running: TurnResult, workspace: str) -> TurnResult:
    """`running` was stored as the turn began. It blocks, and reads back only to that point."""
    path = find_journal(workspace, running.incarnation)
    if path is None or not (events := _events_of_last_turn(path, running.turn)):
        return running
    work = TurnOutput()
    work.notes += running.notes
    for event in events:
        work.take(event)
    return work.added_to(running, events[-1].at)


def _events_of_last_turn(path: Path, turn_id: str) -> list[Event]:
    """Empty if that is another turn, or only a check, whose result repeats the turn before it."""
    events: list[Event] = []
    with suppress(UnreadableJournal):
        for event in EventReader(path, with_replay=False).backward():
            events.append(event)
            if isinstance(event, TurnEvent) and event.turn.phase == "started":
                is_wanted = event.turn.id == turn_id and event.turn.origin != "check"
                return events[::-1] if is_wanted else []
    return []
