"""The results of the session's turns: folded from its events, and stored before clients run."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import trio

from actors import Latest, Started
from craze.errors import Failure
from craze.session.config import SessionConfig
from craze.session.event_log import EventLog, Logged
from craze.store.turn_results import (
    DamagedResults,
    FirstTurnSession,
    ResultsState,
    ResultStore,
    StoredPrompts,
    UnfinishedTurn,
    sync_files,
)
from protocol.control import limits
from protocol.control.events import ForeignTurnEvent, TurnEvent
from protocol.control.results import ResultQuery, ResultSummary, TurnResult
from protocol.transcript.results import ResultFold, as_host_died, summary_of

_TURN_BOUNDARIES = (TurnEvent, ForeignTurnEvent)
SYNC_SECONDS = 1
REMEMBERED = limits.QUEUE_ROWS + 1
"""How many results stay in memory if they cannot be stored whole: one for each who may wait."""


class ResultStorage:
    """The session's `ResultStore`. Its first failure is a notice, and the session goes on."""

    def __init__(self, store: ResultStore | None, log: EventLog) -> None:
        self._log, self._failure_notice = log, ""
        self._writes = Latest(0)
        self.store, self.state, self.prompts = store, ResultsState(), StoredPrompts()
        self.last: TurnResult | None = None
        try:
            if store:
                store.set_damage_aside()
                self.state, self.prompts = store.state(), store.prompts()
                self.last = _newest(store, self.state)
        except Failure as failure:  # What cannot be read must not be written over.
            self.store = None
            self._notify_once(failure)

    def write(self, save: Callable[[ResultStore], None]) -> bool:
        """Run `save` on the store. Returns whether that worked and the store keeps text."""
        if self.store is None:
            return False
        try:
            save(self.store)
        except Failure as failure:
            self._notify_once(failure)
            return False
        self._writes.publish(self._writes.value + 1)
        return self.store.keeps_text

    async def keep_synced(self, started: Started[None]) -> None:
        """Sync what the session's loop has written, so that the loop never waits for the disk."""
        started(None)
        synced = 0
        while self.store:
            await self._writes.wait_past(synced)
            await trio.sleep(SYNC_SECONDS)
            synced = self._writes.value
            await trio.to_thread.run_sync(
                sync_files, self.store.take_unsynced(), abandon_on_cancel=True
            )

    def _notify_once(self, failure: Failure) -> None:
        if not self._failure_notice:
            self._failure_notice = f"results and unsent prompts are not being stored: {failure}"
            self._log.add_notice(self._failure_notice, "results_off")


class Results:
    def __init__(self, config: SessionConfig, storage: ResultStorage) -> None:
        info, self._state, self._last = config.info, storage.state, storage.last
        self._storage, self._branch, self._redactor = storage, config.branch, config.redactor
        self._stored_turn = self._state.open_turn, self._state.never_prompted
        self._remembered = deque[TurnResult](maxlen=REMEMBERED)
        if self._state.running:
            self._add(as_host_died(self._state.running))
        self._save_state(stopped=False, running=None)
        origin = TurnResult(
            status="running",
            incarnation=info.incarnation,
            provider=info.provider.name,
            directory=info.workspace,
        )
        self._fold = ResultFold(origin, self._last)

    @property
    def summary(self) -> ResultSummary | None:
        """The summary of the turn that ended last, in this run or an earlier one."""
        return self._state.last

    def fold(
        self,
        batch: Sequence[Logged],
        open_turn: UnfinishedTurn | None,
        provider: str,
        session: Callable[[], FirstTurnSession | None],
        *,
        is_prompted: bool,
    ) -> None:
        """Fold the batch. The other arguments are as they stand after it."""
        never_prompted = not is_prompted and bool(open_turn or self._state.never_prompted)
        if is_changed := (open_turn, never_prompted) != self._stored_turn:
            self._stored_turn, redacted = (
                (open_turn, never_prompted),
                self._redactor.within(open_turn),
            )
            self._state = replace(self._state, open_turn=redacted, never_prompted=never_prompted)
        if provider != self._fold.origin.provider:
            self._fold.origin = replace(self._fold.origin, provider=provider)
        for record in batch:
            if isinstance(record.event, _TURN_BOUNDARIES):
                self._on_turn_boundary(record)
                is_changed = True
            else:
                self._fold.add(record.seq, record.event)
        first = session() if self._state.running and not self._state.count else None
        if first != self._state.first_turn_session:
            self._state, is_changed = replace(self._state, first_turn_session=first), True
        if is_changed:  # In one write, so that no reader sees a gap between two turns.
            self._save_state(stopped=self._state.stopped, running=self._state.running)

    def add_chunks(self, batch: Sequence[Logged]) -> None:
        for record in batch:
            self._fold.add(record.seq, record.event)

    def find(self, query: ResultQuery, now: str) -> TurnResult | None:
        """The result that `query` names, from memory or else the store. Raises `Failure`."""
        known = (self._fold.running(now), self._fold.last, *reversed(self._remembered))
        if found := next((each for each in known if each and query.matches(each)), None):
            return self._redactor.within(found)
        return self._storage.store.result(query) if self._storage.store else None

    def close(self, *, by_person: bool) -> None:
        self._store_late_text()
        if self._state.count:
            self._save_state(stopped=by_person, running=None)

    def _on_turn_boundary(self, record: Logged) -> None:
        self._store_late_text()
        self._fold.origin = replace(self._fold.origin, branch=self._branch())
        if ended := self._fold.add(record.seq, record.event):
            self._add(ended)
        running = self._fold.running(record.event.at)
        own = None if running and running.foreign else running
        self._state = replace(self._state, stopped=False, running=own)

    def _add(self, result: TurnResult) -> None:
        self._store(self._state.count + 1, result)
        summary = summary_of(result)
        self._state = replace(self._state, count=self._state.count + 1, last=summary)

    def _store_late_text(self) -> None:
        """Store the last result again if text came after its end. Doing so per chunk is costly."""
        if (last := self._fold.last) and last != self._last:
            self._store(self._state.count, last)

    def _store(self, count: int, result: TurnResult) -> None:
        # It is redacted again, because a key can be split over several chunks.
        self._last, redacted = result, self._redactor.within(result)
        if not self._storage.write(partial(ResultStore.save_result, count=count, result=redacted)):
            self._remembered.append(redacted)

    def _save_state(self, *, stopped: bool, running: TurnResult | None) -> None:
        self._state = replace(self._state, stopped=stopped, running=running)
        if self._state != self._storage.state:
            self._storage.state = self._state
            self._storage.write(lambda store: store.save_state(self._state))


def _newest(store: ResultStore, state: ResultsState) -> TurnResult | None:
    """The newest stored result. If its file is lost or damaged, its summary stands in."""
    summary = TurnResult(**vars(state.last)) if state.last else None
    try:
        return store.result() or summary
    except DamagedResults:
        return summary
