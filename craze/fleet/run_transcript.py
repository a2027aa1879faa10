"""Reads the transcript of one run of a session, as a series of new and changed entries.

Memory stays bounded, since only the newest entries are held. Holding those lets a finished tool
call be given once, in its final state.
"""

from collections.abc import Iterator

from craze.store.earlier_runs import first_with_conversation, session_runs
from craze.store.journal_events import EventReader
from protocol.control.snapshot import Entry
from protocol.control.tools import RUNNING_STATUSES
from protocol.frozen import frozen
from protocol.text import MIB
from protocol.transcript.model import SessionModel
from protocol.transcript.retention import KEEP_ALL, Bounds
from protocol.transcript.transcript import Transcript

_BATCH_BYTES = MIB
_HELD = Bounds(entries=2000, weight=MIB)


@frozen
class EntryChange:
    incarnation: str
    entry: Entry
    before: Entry | None
    """The entry as it was last given, or None if it is new."""


def is_settled(entry: Entry) -> bool:
    """Say whether an entry is final: neither streaming text nor a running tool call."""
    return not (entry.streaming or (entry.tool and entry.tool.status in RUNNING_STATUSES))


def journaled_entries(workspace: str, session_id: str) -> Iterator[Entry]:
    """Read a session's main transcript over all its runs. It blocks, and raises `Failure`."""
    runs = session_runs(workspace, session_id)
    first = first_with_conversation(runs)
    for run in runs:
        part = RunTranscript(run.incarnation, "", EventReader(run.path, with_replay=run == first))
        while part.read_batch():
            yield from (change.entry for change in part.overflow())
        yield from (change.entry for change in part.news())


class RunTranscript:
    """One run's entries. Without a `reader` of its journal, the caller sets `model` itself."""

    def __init__(self, incarnation: str, subagent: str, reader: EventReader | None = None) -> None:
        self.model = SessionModel(incarnation, retention=KEEP_ALL)
        self.reader = reader
        self.last_id = ""
        self._subagent = subagent
        self._unsettled: dict[str, Entry] = {}
        self._long_reply = _HELD.weight

    @property
    def transcript(self) -> Transcript:
        return self.model.child(self._subagent) if self._subagent else self.model.main

    def read_batch(self) -> bool:
        """Fold the next part of the journal into the model. Return whether there may be more."""
        if self.reader:
            goal = self.reader.offset + _BATCH_BYTES
            for seq, event in self.reader:
                if event.agent in ("", self._subagent):
                    self.model.fold(seq, event)
                if self.reader.offset >= goal:
                    return True
        return False

    def overflow(self) -> list[EntryChange]:
        """Drop the entries that are too old to hold, and return what is new in them."""
        if self._subagent:
            self.model.main.trim(_HELD)
        changes = []
        for entry in filter(None, (slot.entry for slot in self.transcript.trim(_HELD))):
            changes += self._changed(entry)
            self._unsettled.pop(entry.id, None)
        return changes

    def cut_long_reply(self) -> list[EntryChange]:
        """If a streaming reply has grown long, return it, and keep only its last lines."""
        if self.transcript.open_bytes <= self._long_reply:
            return []
        entry = self.transcript.entries[-1]
        changes = self._changed(entry)
        whole_lines = entry.text[: entry.text.rfind("\n") + 1].rstrip()
        kept = entry.text[whole_lines.rfind("\n") + 1 :]
        self._unsettled[entry.id] = self.transcript.shorten_open_run(kept)
        self._long_reply = max(_HELD.weight, 2 * self.transcript.open_bytes)
        return changes

    def news(self) -> list[EntryChange]:
        """Return the entries that are new or have changed.

        Entries are only added at the end, so this looks back no further than the oldest unsettled
        one.
        """
        entries = self.transcript.entries
        oldest = _order(next(iter(self._unsettled), self.last_id))
        start = len(entries)
        while start and _order(entries[start - 1].id) >= oldest:
            start -= 1
        return [change for entry in entries[start:] for change in self._changed(entry)]

    def _changed(self, entry: Entry) -> list[EntryChange]:
        before = self._unsettled.get(entry.id)
        if _order(entry.id) > _order(self.last_id):
            self.last_id = entry.id
        elif before in (None, entry):
            return []
        self._unsettled[entry.id] = entry
        if is_settled(entry):
            del self._unsettled[entry.id]
        return [EntryChange(self.model.incarnation, entry, before)]


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(int(number) for number in entry_id.split(".") if number)
