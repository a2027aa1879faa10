"""A session's whole transcript across its runs, as it stands and as it grows.

Only the newest entries are held, so that a call can still be given once, as it ended.
"""

from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import trio

from craze.client.find import running_sessions
from craze.errors import Failure
from craze.fleet.hosts import ask_host
from craze.fleet.sessions import Session
from craze.store.earlier_runs import first_with_conversation, session_runs
from craze.store.event_reader import EventReader
from craze.store.journal_blocks import start_of_last
from craze.store.registry import HostEntry
from craze.store.runs import Run
from protocol.control.errors import Refusal
from protocol.control.queries import GetSnapshot
from protocol.control.snapshot import Entry
from protocol.control.tools import RUNNING_STATUSES
from protocol.frozen import frozen
from protocol.text import MIB
from protocol.transcript.model import SessionModel
from protocol.transcript.retention import KEEP_ALL, Bounds
from protocol.transcript.snapshots import restore
from protocol.transcript.transcript import Transcript

_BATCH_BYTES = MIB
_HELD = Bounds(entries=2000, weight=MIB)


@frozen
class Change:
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
        part = _Part(run.incarnation, "", EventReader(run.path, with_replay=run == first))
        while part.read_batch():
            yield from (change.entry for change in part.overflow())
        yield from (change.entry for change in part.news())


class _Part:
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

    def overflow(self) -> list[Change]:
        """Let go of the entries that are too old to hold, and give what is new of them."""
        if self._subagent:
            self.model.main.trim(_HELD)
        changes = []
        for entry in filter(None, (slot.entry for slot in self.transcript.trim(_HELD))):
            changes += self._changed(entry)
            self._unsettled.pop(entry.id, None)
        return changes

    def cut_long_reply(self) -> list[Change]:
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

    def news(self) -> list[Change]:
        """Entries are only ever added at the end, so this looks back no further than it must."""
        entries = self.transcript.entries
        oldest = _order(next(iter(self._unsettled), self.last_id))
        start = len(entries)
        while start and _order(entries[start - 1].id) >= oldest:
            start -= 1
        return [change for entry in entries[start:] for change in self._changed(entry)]

    def _changed(self, entry: Entry) -> list[Change]:
        before = self._unsettled.get(entry.id)
        if _order(entry.id) > _order(self.last_id):
            self.last_id = entry.id
        elif before in (None, entry):
            return []
        self._unsettled[entry.id] = entry
        if is_settled(entry):
            del self._unsettled[entry.id]
        return [Change(self.model.incarnation, entry, before)]


class TranscriptFeed:
    """It reads journals, so it disturbs no session. One that keeps none is asked instead."""

    def __init__(
        self,
        session: Session,
        subagent: str = "",
        *,
        last_bytes: int | None = None,
        cuts_replies: bool = False,
    ) -> None:
        """With `last_bytes`, it begins about that far before the end of the journals.

        With `cuts_replies`, a long reply comes in pieces, each a change from the end of the last.
        """
        self.is_running = False
        self.is_partial = False
        """Whether `last_bytes` left something out. The first entry may then lack its start."""
        self._session, self._subagent = session, subagent
        self._last_bytes, self._cuts_replies = last_bytes, cuts_replies
        self._runs: list[Run] = []
        self._hosts: list[HostEntry] = []
        self._parts: dict[str, _Part] = {}
        self._unread = deque[_Part]()

    @property
    def is_empty(self) -> bool:
        """Whether no run has been found."""
        return not self._parts

    @property
    def is_behind(self) -> bool:
        """Whether the journals have more already, which the next `changes` will give."""
        return bool(self._unread)

    @property
    def damaged_lines(self) -> int:
        return sum(part.reader.damaged for part in self._parts.values() if part.reader)

    async def changes(self) -> list[Change]:
        """The next batch. If it is neither running nor behind, the last. Raises `Failure`."""
        await trio.lowlevel.checkpoint()
        if not self._unread:
            self._look()
        changes: list[Change] = []
        while self._unread and not changes:
            part = self._unread[0]
            if part.read_batch():
                return part.overflow() + (part.cut_long_reply() if self._cuts_replies else [])
            changes = part.overflow() + part.news()
            self._unread.popleft()
            if self._unread:  # A later run has begun, so this one has ended.
                part.model = SessionModel(part.model.incarnation)
        for host in () if self._unread else self._hosts:
            changes += await self._ask(host)
        return changes

    def _look(self) -> None:
        """The hosts first: if there is none, the journals are complete."""
        session = self._session
        self._hosts = [each for each in running_sessions() if each.craze_session_id == session.id]
        self.is_running = bool(self._hosts)
        if not (self._hosts and all(map(self._is_journaled, self._hosts))):
            self._add_runs(session_runs(session.workspace, session.id))
        self._unread.extend(part for part in self._parts.values() if part.reader)

    def _is_journaled(self, host: HostEntry) -> bool:
        return any(run.incarnation == host.incarnation for run in self._runs)

    def _add_runs(self, runs: list[Run]) -> None:
        new = [run for run in runs if run not in self._runs]
        offsets = dict.fromkeys((run.path for run in new), 0)
        if not self._runs and self._last_bytes is not None:
            offsets = _tail_offsets(list(offsets), self._last_bytes)
            self.is_partial = len(offsets) < len(new) or any(offsets.values())
        self._runs = runs
        first = new and (first_with_conversation(runs) or runs[-1])
        for run in (run for run in new if run.path in offsets):
            part = self._parts.setdefault(run.incarnation, _Part(run.incarnation, self._subagent))
            part.model = SessionModel(run.incarnation, retention=KEEP_ALL)
            part.reader = EventReader(run.path, offsets[run.path], with_replay=run == first)

    async def _ask(self, host: HostEntry) -> list[Change]:
        if self._is_journaled(host):
            return []
        try:
            answer = await ask_host(host, GetSnapshot(self._subagent))
        except (Failure, Refusal):
            if not self._parts:
                raise
            return []  # It is ending, which the next round will see.
        part = self._parts.setdefault(host.incarnation, _Part(host.incarnation, self._subagent))
        part.model = restore(answer.snapshot)
        if self._runs and not part.last_id:
            part.last_id = _end_of_history(part.model)
        return [] if self._runs and part.model.replaying else part.news()


def _tail_offsets(paths: list[Path], wanted: int) -> dict[Path, int]:
    """Where to begin in each journal that has some of the last `wanted` bytes."""
    offsets = {}
    for path in reversed(paths):
        offsets[path], size = start_of_last(path, wanted)
        if (wanted := wanted - size) <= 0:
            break
    return offsets


def _end_of_history(model: SessionModel) -> str:
    """The id of the last entry that a load brought, which the journals have too."""
    pairs = pairwise(model.main.entries)
    return next((a.id for a, b in pairs if (b.kind, b.text) == ("note", "restored")), "")


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(int(number) for number in entry_id.split(".") if number)
