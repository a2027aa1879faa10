"""Merges the fleet's events into one stream. The hub pushes its roster; the stores are polled."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from itertools import takewhile
from typing import TypeAlias

import trio

from actors import Latest, open_tasks
from craze.client.machines.machine import LOCAL
from craze.client.roster.from_hubs import MachineRoster, open_rosters
from craze.client.roster.row_status import moment
from craze.errors import Failure
from craze.fleet.events.changes import (
    PrintableEvent,
    Statuses,
    collided,
    published,
    status_changes,
    statuses_of,
    turn_ended,
)
from craze.store.fleet_events import fleet_events_after
from craze.store.holds import saved_hold
from craze.store.messages import published_after
from craze.store.turn_results import ResultStore
from craze.workspace.collisions import CollisionFinder
from protocol import json_text
from protocol.frozen import frozen
from protocol.times import format_time
from protocol.transcript.results import summary_of

POLL_SECONDS = 0.25
COLLISION_SECONDS = 2
_Send: TypeAlias = Callable[[PrintableEvent], Awaitable[None]]


@frozen
class EventStream:
    sessions: int
    """How many sessions were running when the stream opened."""
    events: trio.MemoryReceiveChannel[PrintableEvent]


@asynccontextmanager
async def open_events(warn: Callable[[str], None]) -> AsyncIterator[EventStream]:
    """Open the stream of all that happens from now on.

    Raises `Failure` if no hub can be reached. Later trouble only goes to `warn`. The channel has no
    buffer: behind a slow reader, messages wait in their store and status changes merge.
    """
    send, receive = trio.open_memory_channel[PrintableEvent](0)
    async with open_rosters([LOCAL], "cli") as rosters, open_tasks() as tasks:
        (first,) = await rosters.wait_for(lambda each: each[0].loaded or bool(each[0].trouble))
        if not first.loaded:
            raise Failure(f"no hub: {first.trouble}")
        statuses = Latest[Statuses](statuses_of(first.rows, {}))
        tasks.start_soon(_follow_roster, rosters, statuses, send.send, warn)
        await tasks.start(_follow_collisions, statuses, send.send)
        for news_after in (_messages_after, _posted_after):
            await tasks.start(_follow_store, news_after, send.send, warn)
        yield EventStream(len(statuses.value), receive)


async def _follow_roster(
    rosters: Latest[tuple[MachineRoster, ...]],
    statuses: Latest[Statuses],
    send_event: _Send,
    warn: Callable[[str], None],
) -> None:
    trouble, results = "", _NewResults(warn)
    while True:
        (roster,) = seen = rosters.value
        if roster.trouble and not trouble:
            warn(f"lost the hub, and trying again: {roster.trouble}")
        before, trouble = statuses.value, roster.trouble
        if (after := statuses_of(roster.rows, before)) != before:
            statuses.publish(after)
        changes = status_changes(before, after, format_time(time.time()), saved_hold)
        ended = await trio.to_thread.run_sync(
            results.between, before, after, abandon_on_cancel=True
        )
        for printable in (*changes, *ended):
            await send_event(printable)
        await rosters.wait_past(seen)


class _NewResults:
    """Reads new results from the store.

    A roster shows only a session's newest result, and none once the session has ended.
    """

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn, self._since = warn, time.time()
        self._last_sent: dict[str, int] = {}

    def between(self, before: Statuses, after: Statuses) -> list[PrintableEvent]:
        """Return an event for each turn that ended between two rosters. It blocks."""
        news = []
        for session_id, status in {**before, **after}.items():
            old = before.get(session_id)
            if session_id not in after or status.last_result != (old and old.last_result):
                try:
                    news += self._of(session_id, status.title)
                except Failure as failure:
                    trio.from_thread.run_sync(self._warn, str(failure))
        return news

    def _of(self, session_id: str, title: str) -> list[PrintableEvent]:
        stored = ResultStore(session_id).results_after(self._last_sent.get(session_id, 0))
        new = list(takewhile(lambda each: (moment(each[1].ended_at) or 0) >= self._since, stored))
        if new:
            self._last_sent[session_id] = new[0][0]
        return [turn_ended(session_id, title, summary_of(result)) for _, result in reversed(new)]


async def _follow_collisions(
    statuses: Latest[Statuses], send_event: _Send, task_status: trio.TaskStatus[None]
) -> None:
    """Look for new collisions after each status change.

    It also looks at intervals, since a rewind changes files but no status.
    """
    finder = CollisionFinder()
    known = await finder.find(seen := statuses.value)
    task_status.started()
    while True:
        with trio.move_on_after(COLLISION_SECONDS):
            await statuses.wait_past(seen)
        found = await finder.find(seen := statuses.value)
        for collision in found:
            if collision not in known:
                await send_event(collided(collision, format_time(time.time())))
        known = found


async def _follow_store(
    news_after: Callable[[int | None], tuple[int, list[PrintableEvent]]],
    send_event: _Send,
    warn: Callable[[str], None],
    task_status: trio.TaskStatus[None],
) -> None:
    """Poll a store.

    `news_after` takes the last position read, and returns the next with its events.
    """
    mark, trouble = None, ""

    async def poll() -> None:
        nonlocal mark, trouble
        try:
            mark, news = await trio.to_thread.run_sync(news_after, mark, abandon_on_cancel=True)
        except Failure as failure:
            if str(failure) != trouble:
                trouble = str(failure)
                warn(trouble)
            return
        for printable in news:
            await send_event(printable)

    await poll()
    task_status.started()
    while True:
        await trio.sleep(POLL_SECONDS)
        await poll()


def _messages_after(mark: int | None) -> tuple[int, list[PrintableEvent]]:
    mark, messages = published_after(mark)
    return mark, [published(message) for message in messages]


def _posted_after(mark: int | None) -> tuple[int, list[PrintableEvent]]:
    mark, posted = fleet_events_after(mark)
    return mark, [PrintableEvent(json_text.loads(event), line) for event, line in posted]
