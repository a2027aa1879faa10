"""Journals as hosts write them, for sessions that never ran."""

from dataclasses import dataclass, replace

from craze.store.index import record_session
from craze.store.journal import Journal
from craze.store.journal_lines import DiagNote, JournalHeader
from craze.system.ids import uuid7
from protocol.codec import encode
from protocol.control.events import DoneEvent, Replay, ReplayEvent, TextEvent, Turn, TurnEvent
from protocol.times import format_time, parse_time

NOON = parse_time("2026-07-29T12:00:00Z")


@dataclass(frozen=True)
class Record:
    seq: int
    at: str
    type: str
    body: bytes
    size: int = 0


class WrittenRun:
    """Each event comes `step` seconds after the one before."""

    _count = 0

    def __init__(
        self, session_id=None, *, cwd="/srv/shop", provider="cursor", at=NOON, step=1, **header
    ):
        self.events = []
        self.session_id, self.cwd, self.provider = session_id or uuid7(), str(cwd), provider
        self.at, self._step, self._seq = at, step, 0
        WrittenRun._count += 1  # Runs that begin in one millisecond must still sort in order.
        self.incarnation = f"run-{WrittenRun._count:08}"
        header = JournalHeader(
            incarnation=self.incarnation, provider=provider, cwd=self.cwd, **header
        )
        self._journal = Journal(header, _fail)
        self.path = self._journal.path
        named = {"crazeSessionId": self.session_id}
        self._journal.write_note(DiagNote(kind="craze_session", fields=named))

    def add(self, *events):
        self._journal.write_events([self._record(event) for event in events])
        return self

    def note(self, *notes):
        for note in notes:
            self._journal.write_note(note)
        return self

    def turn(self, prompt, *reply):
        """`reply` holds chunks of text, and events."""
        said = [TextEvent(each) if isinstance(each, str) else each for each in reply]
        began, ended = Turn("t", "started", prompt), Turn("t", "ended")
        return self.add(TurnEvent(began), *said, DoneEvent("end_turn"), TurnEvent(ended))

    def saved(self, title="", **more):
        ids = {"session_id": f"own-{self.session_id}", "craze_id": self.session_id}
        record_session(provider=self.provider, cwd=self.cwd, title=title, **ids, **more)
        return self

    def close(self):
        self._journal.close()

    def __del__(self):
        self.close()

    def _record(self, event):
        self._seq, self.at = self._seq + 1, self.at + self._step
        event = replace(event, at=format_time(self.at))
        self.events.append(event)
        return Record(self._seq, event.at, event.TAG[1], encode(event))


def replay(*events):
    """A load's history, as its agent tells it."""
    told = [replace(each, replayed=True) for each in events]
    return ReplayEvent(Replay("start")), *told, ReplayEvent(Replay("end"))


def _fail(reason):
    raise AssertionError(reason)
