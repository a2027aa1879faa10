"""The entries that one run adds to a transcript, each given once, and again if it changes.

Only the newest entries are held, so that a call can still be given once, as it ended.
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
    """The entry as it was last given, if it was."""


def is_settled(entry: Entry) -> bool:
    return not (entry.streaming or (entry.tool and entry.tool.status in RUNNING_STATUSES))


def journaled_entries(workspace: str, session_id: str) -> Iterator[Entry]:
    """All of the main transcript. It blocks, and raises `Failure`."""
    runs = session_runs(workspace, session_id)
    first = first_with_conversation(runs)
    for run in runs:
        part = RunTranscript(run.incarnation, "", EventReader(run.path, with_replay=run == first))
        while part.read_batch():
            yield from (change.entry for change in part.overflow())
        yield from (change.entry for change in part.news())


class RunTranscript:
    """What one run adds: from its journal, or without a `reader` from its host's snapshots."""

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
        """Whether the journal may have more."""
        if self.reader:
            goal = self.reader.offset + _BATCH_BYTES
            for seq, event in self.reader:
                if event.agent in ("", self._subagent):
                    self.model.fold(seq, event)
                if self.reader.offset >= goal:
                    return True
        return False

    def overflow(self) -> list[EntryChange]:
        """Let go of the entries that are too old to hold, and give what is new of them."""
        if self._subagent:
            self.model.main.trim(_HELD)
        changes = []
        for entry in filter(None, (slot.entry for slot in self.transcript.trim(_HELD))):
            changes += self._changed(entry)
            self._unsettled.pop(entry.id, None)
        return changes

    def cut_long_reply(self) -> list[EntryChange]:
        """Give a long open reply, and keep only its last line of text and what follows that."""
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
        """Entries are only ever added at the end, so this looks back no further than it must."""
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
