"""The session's event log, and the subscriptions through which clients read it.

`append` numbers an event, encodes it once and folds it into the model. `commit` writes the batch
to the journal, and only then puts it into each subscription. A reader that comes back with a cursor
is served from a ring of recent events, or else from the journal, or else with a snapshot.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, TypeAlias

from actors import Latest
from craze.store.journal import Journal, JournalGap, NoJournal, ReplayTooLarge
from craze.store.journal_lines import PromptNote
from craze.system.redaction import NO_KEYS, Redactor
from protocol.codec import encode
from protocol.control import limits
from protocol.control.events import (
    AskEndEvent,
    Event,
    MetaEvent,
    Notice,
    NoticeEvent,
    QueueEvent,
    TurnEvent,
)
from protocol.control.queries import Budget, Cursor
from protocol.control.session_info import SessionInfo
from protocol.control.snapshot import Snapshot
from protocol.frozen import frozen, replace
from protocol.text import MIB
from protocol.times import Time, format_time
from protocol.transcript.history import History
from protocol.transcript.model import SessionModel
from protocol.transcript.snapshots import take_snapshot

RING_EVENTS = 4096
RING_BYTES = 8 * MIB
_QUOTE_CLIENTS = {TurnEvent, QueueEvent, AskEndEvent, MetaEvent, NoticeEvent}
"""The events that can quote a client, and so need redacting. The agent's have been already."""


@dataclass(slots=True)
class Logged:
    """An event with its number, encoded once for the journal, the ring and every client."""

    seq: int
    event: Event
    at: Time
    type: str
    body: bytes | None
    """None if the event is too large to send."""
    size: int


@frozen
class StartOutcome:
    """The agent is ready, or could not start."""

    info: SessionInfo
    error: str | None = None


Item: TypeAlias = Logged | StartOutcome
SubscriptionEnd: TypeAlias = Literal["slow_consumer", "session_closed", "detached"]


class LogSubscription:
    """The bounded channel to one reader. One that falls behind is ended, and never waited for."""

    def __init__(self, after: int, max_items: int, max_bytes: int) -> None:
        self.head = after
        """The last seq that was put in."""
        self.ending: SubscriptionEnd | None = None
        self._max_items, self._max_bytes = max_items, max_bytes
        self._items: list[Item] = []
        self._bytes = 0
        self._has_news = Latest(False)

    def put(self, batch: Sequence[Item]) -> None:
        if self.ending:
            return
        for item in batch:
            if isinstance(item, Logged):
                self._bytes += 0 if item.body is None else item.size
                if len(self._items) >= self._max_items or self._bytes > self._max_bytes:
                    self.end("slow_consumer")
                    return
                self.head = item.seq
            self._items.append(item)
        self._has_news.publish(True)

    def end(self, reason: SubscriptionEnd) -> None:
        """Accept no more items. The reader can still take those that are waiting."""
        self.ending = self.ending or reason
        self._has_news.publish(True)

    async def take(self) -> list[Item]:
        """Wait for items, and return them all. An empty list means the end."""
        await self._has_news.wait_for(bool)
        items, self._items, self._bytes = self._items, [], 0
        self._has_news.publish(bool(self.ending))
        return items

    async def wait_below(self, limit: int) -> None:
        """Wait until fewer than `limit` bytes are waiting, or no more can come."""
        await self._has_news.wait_for(lambda _: self._bytes < limit or self.ending)


@frozen
class ReplayStart:
    """Where a new reader begins: a snapshot or a backlog, and then the subscription."""

    subscription: LogSubscription
    after: Cursor
    backlog: list[tuple[int, bytes]]
    snapshot: Snapshot | None = None
    refused: str = ""
    """Why the reader's cursor was not honoured."""


class _Unreplayable(Exception):
    """The argument is the reason to give the reader."""


class EventLog:
    def __init__(
        self,
        incarnation: str,
        journal: Journal,
        clock: Callable[[], float],
        redactor: Redactor = NO_KEYS,
    ) -> None:
        self.model = SessionModel(incarnation)
        self._journal = journal
        self._clock = clock
        self.redactor = redactor
        self.journals_replay = True
        """False where an earlier run's journal has the conversation that an agent may replay."""
        self._history_seq = 0
        self._now = ""
        self._batch: list[Item] = []
        self._notes: list[PromptNote] = []
        self._ring: deque[tuple[int, bytes]] = deque()
        self._ring_bytes = 0
        self._subscriptions: list[LogSubscription] = []
        self._is_closed = False

    @property
    def now(self) -> Time:
        """The time of the batch that is being put together."""
        if not self._now:
            self._now = format_time(self._clock())
        return self._now

    def append(self, *events: Event) -> None:
        """Add to the batch. The model shows the events at once, and nobody else until `commit`."""
        for event in () if self._is_closed else events:
            stamped = event if event.at else replace(event, at=self.now)
            if type(stamped) in _QUOTE_CLIENTS:
                stamped = self.redactor.within(stamped)
            body = encode(stamped)
            seq, size = self.model.seq + 1, len(body)
            self.model.fold(seq, stamped)
            sendable = body if size <= limits.EVENT_BYTES else None
            self._batch.append(Logged(seq, stamped, stamped.at, stamped.TAG[1], sendable, size))

    def add_notice(self, text: str, kind: str) -> None:
        self.append(NoticeEvent(Notice(text, kind)))

    def fold_history(self, history: History) -> None:
        """Add earlier runs to the model. Only snapshots have them, so older cursors are void."""
        self.model.fold_history(history, self.redactor.within)
        self._history_seq = self.model.seq

    def add_note(self, note: PromptNote) -> None:
        """Have `commit` journal `note` after the batch's events."""
        self._notes.append(note)

    def mark_start(self, outcome: StartOutcome) -> None:
        """Tell the present readers that the start finished at this point in the stream."""
        self._batch.append(outcome)

    def commit(self) -> list[Logged]:
        """Journal the batch, publish it, and return its events."""
        batch, self._batch, self._now = self._batch, [], ""
        records = [item for item in batch if isinstance(item, Logged)]
        if batch:
            self._journal.write_events(
                records if self.journals_replay else _without_replayed(records)
            )
            self._remember(records)
            self._subscriptions = [each for each in self._subscriptions if not each.ending]
            for subscription in self._subscriptions:
                subscription.put(batch)
        for note in self._notes:
            self._journal.write_note(note)
        self._notes.clear()
        return records

    def close(self) -> None:
        """End every subscription. Later events are dropped, since no reader could get them."""
        self._is_closed = True
        for subscription in self._subscriptions:
            subscription.end("session_closed")

    def open(self, cursor: Cursor | None, budget: Budget) -> ReplayStart:
        """Subscribe from `cursor` if that can be replayed, and otherwise from a snapshot."""
        max_bytes = min(budget.max_bytes or limits.DEFAULT_BYTES, limits.MAX_BYTES)
        max_items = min(budget.max_items or limits.DEFAULT_ITEMS, limits.MAX_ITEMS)
        subscription = LogSubscription(self.model.seq, max_items, max_bytes)
        try:
            if cursor is None:
                raise _Unreplayable("")
            start = ReplayStart(subscription, cursor, self._replay(cursor, max_bytes))
        except _Unreplayable as why:
            head = Cursor(self.model.incarnation, self.model.seq)
            start = ReplayStart(
                subscription, head, [], self.snapshot(budget.snapshot_bytes), str(why)
            )
        self.subscribe(subscription)
        return start

    def subscribe(self, subscription: LogSubscription) -> None:
        self._subscriptions = [
            *(each for each in self._subscriptions if not each.ending),
            subscription,
        ]

    def snapshot(self, budget: int | None, agent_id: str = "") -> Snapshot:
        allowed = min(budget or limits.DEFAULT_SNAPSHOT, limits.MAX_SNAPSHOT)
        return take_snapshot(self.model, allowed, agent_id)

    def _remember(self, records: list[Logged]) -> None:
        for record in records:
            if record.body is None:  # The ring has no gaps, so it starts again after one.
                self._ring.clear()
                self._ring_bytes = 0
            else:
                self._ring.append((record.seq, record.body))
                self._ring_bytes += record.size
        while len(self._ring) > RING_EVENTS or self._ring_bytes > RING_BYTES:
            self._ring_bytes -= len(self._ring.popleft()[1])

    def _replay(self, cursor: Cursor, max_bytes: int) -> list[tuple[int, bytes]]:
        if cursor.incarnation != self.model.incarnation:
            raise _Unreplayable("foreign_incarnation")
        if (missed := self.model.seq - cursor.seq) < 0:
            raise _Unreplayable("future_seq")
        if cursor.seq < self._history_seq:
            raise _Unreplayable("journal_gap")
        recent = list(islice(self._ring, max(0, len(self._ring) - missed), None))
        if (room := max_bytes - sum(len(body) for _, body in recent)) < 0:
            raise _Unreplayable("backlog_too_large")
        if missed == len(recent):
            return recent
        try:
            return (
                self._journal.read_events(cursor.seq, self.model.seq - len(recent), room) + recent
            )
        except ReplayTooLarge:
            raise _Unreplayable("backlog_too_large") from None
        except JournalGap:
            raise _Unreplayable("journal_gap") from None
        except NoJournal:
            raise _Unreplayable("no_journal") from None


def _without_replayed(records: list[Logged]) -> list[Logged]:
    """`records` without replayed history. Replayed settings stay, since they hold for this run."""
    return [each for each in records if not each.event.replayed or each.type == "meta"]
