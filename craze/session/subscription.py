"""The bounded channel from a session's log to one reader."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from actors import Latest
from protocol.control.events import Event
from protocol.control.session_info import SessionInfo
from protocol.frozen import frozen
from protocol.times import Time


@dataclass(slots=True)
class Logged:
    """An event with its number, encoded once for the journal, the ring and every client."""

    seq: int
    event: Event
    body: bytes | None
    """None if the event is too large to send."""
    size: int

    @property
    def at(self) -> Time:
        return self.event.at

    @property
    def type(self) -> str:
        return self.event.TAG[1]


@frozen
class StartOutcome:
    info: SessionInfo
    error: str | None = None


Item: TypeAlias = Logged | StartOutcome


class LogSubscription:
    """The session never waits for a reader: one that falls behind is ended as `slow_consumer`."""

    def __init__(self, after: int, max_items: int, max_bytes: int) -> None:
        self.head = after
        """The last seq that was put in."""
        self.ending = ""
        self._max_items, self._max_bytes = max_items, max_bytes
        self._items: list[Item] = []
        self._bytes = 0
        self._has_news = Latest(False)

    def put(self, batch: Sequence[Item]) -> None:
        if self.ending:
            return None
        for item in batch:
            if isinstance(item, Logged):
                self._bytes += 0 if item.body is None else item.size
                if len(self._items) >= self._max_items or self._bytes > self._max_bytes:
                    return self.end("slow_consumer")
                self.head = item.seq
            self._items.append(item)
        self._has_news.publish(True)

    def end(self, reason: str) -> None:
        """What was already put in can still be taken."""
        self.ending = self.ending or reason
        self._has_news.publish(True)

    async def take(self) -> list[Item]:
        """All that is waiting. An empty list means that the subscription has ended."""
        await self._has_news.wait_for(bool)
        items, self._items, self._bytes = self._items, [], 0
        self._has_news.publish(bool(self.ending))
        return items

    async def wait_below(self, limit: int) -> None:
        """Wait until fewer than `limit` bytes are waiting, or no more can come."""
        await self._has_news.wait_for(lambda _: self._bytes < limit or self.ending)
