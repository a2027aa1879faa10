"""Reads a session's whole transcript across its runs, and follows it as it grows."""

from collections import deque
from itertools import pairwise
from pathlib import Path

import trio

from craze.client.find import running_sessions
from craze.fleet.host_calls import ask_host
from craze.fleet.run_transcript import EntryChange, RunTranscript
from craze.fleet.sessions import KnownSession
from craze.store.earlier_runs import first_with_conversation, session_runs
from craze.store.journal_events import EventReader
from craze.store.journal_reader import start_of_last
from craze.store.registry import HostEntry
from craze.store.runs import Run
from protocol.control.queries import GetSnapshot
from protocol.errors import ExpectedError
from protocol.transcript.model import SessionModel
from protocol.transcript.retention import KEEP_ALL
from protocol.transcript.snapshots import restore


class TranscriptFeed:
    """Gives a transcript in batches, from the journals.

    A host that keeps no journal is asked for snapshots instead.
    """

    def __init__(
        self,
        session: KnownSession,
        subagent: str = "",
        *,
        last_bytes: int | None = None,
        cuts_replies: bool = False,
    ) -> None:
        """With `last_bytes`, start about that far before the end of the journals.

        With `cuts_replies`, a long reply comes in pieces, each starting at the end of the last.
        """
        self.is_running = False
        self.is_partial = False
        """Whether `last_bytes` left something out. The first entry may then lack its start."""
        self._session, self._subagent = session, subagent
        self._last_bytes, self._cuts_replies = last_bytes, cuts_replies
        self._runs: list[Run] = []
        self._hosts: list[HostEntry] = []
        self._parts: dict[str, RunTranscript] = {}
        self._unread = deque[RunTranscript]()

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

    async def changes(self) -> list[EntryChange]:
        """Return the next batch. Raises `Failure`.

        It was the last batch if both `is_running` and `is_behind` are then false.
        """
        await trio.lowlevel.checkpoint()
        if not self._unread:
            self._find_runs()
        changes: list[EntryChange] = []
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

    def _find_runs(self) -> None:
        """Look for hosts and new runs.

        Hosts come first: if there is none, the journals are complete.
        """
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
            part = self._parts.setdefault(
                run.incarnation, RunTranscript(run.incarnation, self._subagent)
            )
            part.model = SessionModel(run.incarnation, retention=KEEP_ALL)
            part.reader = EventReader(run.path, offsets[run.path], with_replay=run == first)

    async def _ask(self, host: HostEntry) -> list[EntryChange]:
        if self._is_journaled(host):
            return []
        try:
            answer = await ask_host(host, GetSnapshot(self._subagent))
        except ExpectedError:
            if not self._parts:
                raise
            return []  # It is ending, which the next round will see.
        part = self._parts.setdefault(
            host.incarnation, RunTranscript(host.incarnation, self._subagent)
        )
        part.model = restore(answer.snapshot)
        if self._runs and not part.last_id:
            part.last_id = _end_of_history(part.model)
        return [] if self._runs and part.model.replaying else part.news()


def _tail_offsets(paths: list[Path], wanted: int) -> dict[Path, int]:
    """Return the offset to start at in each journal that has some of the last `wanted` bytes."""
    offsets = {}
    for path in reversed(paths):
        offsets[path], size = start_of_last(path, wanted)
        if (wanted := wanted - size) <= 0:
            break
    return offsets


def _end_of_history(model: SessionModel) -> str:
    """Return the id of the last entry that a load replayed. The journals hold those entries too."""
    pairs = pairwise(model.main.entries)
    return next((a.id for a, b in pairs if (b.kind, b.text) == ("note", "restored")), "")
