"""A session's transcript across its runs, as it stands and as it grows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import trio

from craze.client.find import running_sessions
from craze.errors import Failure
from craze.fleet.hosts import ask_host
from craze.fleet.sessions import Session
from craze.store.event_reader import EventReader
from craze.store.registry import HostEntry
from craze.store.runs import Run, journal_paths, read_runs
from protocol.control.errors import Refusal
from protocol.control.queries import GetSnapshot
from protocol.control.snapshot import Entry
from protocol.control.tools import RUNNING_STATUSES
from protocol.frozen import frozen
from protocol.transcript.model import SessionModel
from protocol.transcript.retention import KEEP_ALL
from protocol.transcript.snapshots import restore

_EVENTS_AT_ONCE = 20_000


@frozen
class Change:
    incarnation: str
    entry: Entry
    before: Entry | None
    """The entry as it was last given, if it was."""


def is_settled(entry: Entry) -> bool:
    return not (entry.streaming or (entry.tool and entry.tool.status in RUNNING_STATUSES))


@dataclass
class _Part:
    """What one run adds."""

    model: SessionModel
    reader: EventReader | None = None
    last_id: str = ""
    unsettled: dict[str, Entry] = field(default_factory=dict)


class TranscriptFeed:
    """It reads journals, so it disturbs no session. One that keeps none is asked instead."""

    def __init__(self, session: Session, subagent: str = "") -> None:
        self.is_running = False
        self._session, self._subagent = session, subagent
        self._parts: dict[str, _Part] = {}
        self._known_paths: set[Path] = set()

    @property
    def is_empty(self) -> bool:
        """Whether no run has been found."""
        return not self._parts

    @property
    def damaged_lines(self) -> int:
        return sum(part.reader.damaged for part in self._parts.values() if part.reader)

    async def changes(self) -> list[Change]:
        """Since the last call. Once `is_running` is false, they were the last. Raises `Failure`."""
        hosts = [each for each in running_sessions() if each.craze_session_id == self._session.id]
        self.is_running = bool(hosts)
        for part in self._parts.values():
            await _catch_up(part)
        for run in self._new_runs():
            await _catch_up(self._begin(run))
        for host in hosts:
            if not (current := self._parts.get(host.incarnation)) or not current.reader:
                await self._ask(host)
        return [each for run, part in self._parts.items() for each in self._news(run, part)]

    def _new_runs(self) -> list[Run]:
        paths = [p for p in journal_paths(self._session.workspace) if p not in self._known_paths]
        runs = read_runs(paths)
        self._known_paths.update(run.path for run in runs)
        return [run for run in runs if run.session_id == self._session.id]

    def _begin(self, run: Run) -> _Part:
        part = self._parts.setdefault(run.incarnation, _Part(SessionModel()))
        earlier = (each.model.main.entries for each in self._parts.values() if each is not part)
        was_told = any(e.kind not in ("note", "error") for entries in earlier for e in entries)
        part.model = SessionModel(run.incarnation, retention=KEEP_ALL)
        part.reader = EventReader(run.path, with_replay=not was_told)
        return part

    async def _ask(self, host: HostEntry) -> None:
        try:
            answer = await ask_host(host, GetSnapshot(self._subagent))
        except (Failure, Refusal):
            if not self._parts:
                raise
            return  # It is ending, which the next round will see.
        model = restore(answer.snapshot)
        self._parts.setdefault(host.incarnation, _Part(model)).model = model

    def _news(self, incarnation: str, part: _Part) -> Iterator[Change]:
        """Entries are only ever added at the end, so this looks back no further than it must."""
        model = part.model
        entries = (model.child(self._subagent) if self._subagent else model.main).entries
        oldest = _order(next(iter(part.unsettled), part.last_id))
        start = len(entries)
        while start and _order(entries[start - 1].id) >= oldest:
            start -= 1
        for entry in entries[start:]:
            before = part.unsettled.get(entry.id)
            if is_new := _order(entry.id) > _order(part.last_id):
                part.last_id = entry.id
            if is_new or before not in (None, entry):
                yield Change(incarnation, entry, before)
                part.unsettled[entry.id] = entry
                if is_settled(entry):
                    del part.unsettled[entry.id]


async def _catch_up(part: _Part) -> None:
    events = iter(part.reader or ())
    while batch := list(islice(events, _EVENTS_AT_ONCE)):
        for seq, event in batch:
            part.model.fold(seq, event)
        await trio.lowlevel.checkpoint()


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(int(number) for number in entry_id.split(".") if number)
