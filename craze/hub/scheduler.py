"""The scheduler: the actor that carries out deferred work once it is due.

It owns nothing that its death would lose. Each time that it looks, it reads the records and the
sessions afresh, and the pure rules of `tasks/deferred/rules.py` say which records begin. Each of
those is marked as begun on disk, and then gets a child of its own, so a slow landing delays
nothing else. The child replaces or removes the record when it is done.

It looks whenever the roster changes, or a second has passed. The timer notices
new records, and times that went by while the machine slept.
"""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace

import trio

from actors import Child, Latest, Started, open_supervisor
from craze.client.roster.rows import RosterView
from craze.errors import Failure
from craze.store.deferred import Deferred, DeferredListing, DeferredStore
from craze.store.turn_results import ResultStore
from craze.tasks.deferred.rules import Situation, after_failure, due_records, is_pending
from protocol.errors import ExpectedError
from protocol.times import format_time

_LOOK_SECONDS = 1

log = logging.getLogger(__name__)


class DeferredWork:
    """The scheduler's outside world: the disk, the wall clock and the sessions. It has no state."""

    def now(self) -> float:
        return time.time()

    def any_pending(self) -> bool:
        return any(map(is_pending, DeferredStore().listing().records))

    async def listing(self) -> DeferredListing:
        return await trio.to_thread.run_sync(DeferredStore().listing, abandon_on_cancel=True)

    async def situation(self, records: Sequence[Deferred], roster: RosterView) -> Situation:
        awaited = {session for record in records for session in record.when.after}
        completed = await trio.to_thread.run_sync(_completed, awaited, abandon_on_cancel=True)
        return Situation(now=self.now(), completed=completed)

    async def swap(self, old: Deferred, new: Deferred | None) -> bool:
        return await trio.to_thread.run_sync(DeferredStore().swap, old, new)

    async def carry_out(self, record: Deferred) -> Deferred | None:
        from craze.tasks.deferred.actions import carry_out

        return await carry_out(record)


async def run_scheduler(
    started: Started[None], work: DeferredWork, roster: Latest[RosterView]
) -> None:
    running: dict[str, Child[None]] = {}
    group_begun_at: dict[str, float] = {}
    reported: tuple[str, ...] = ()
    started(None)
    async with open_supervisor() as actions:
        while True:
            view = roster.value
            # Only an action that ended before the read is sure to have its outcome in the listing.
            running = {key: child for key, child in running.items() if not child.has_ended}
            listing = await work.listing()
            for problem in set(listing.problems) - set(reported):
                log.warning("%s", problem)
            reported = listing.problems
            situation = replace(
                await work.situation(listing.records, view),
                running=frozenset(running),
                group_begun_at=dict(group_begun_at),
            )
            for record in due_records(listing.records, situation):
                if group := record.when.spacing_group:
                    group_begun_at[group] = situation.now
                running[record.id] = await actions.start(
                    f"deferred {record.id}", _run_action, work, record, on_crash="isolate"
                )
            with trio.move_on_after(_LOOK_SECONDS):
                await roster.wait_past(view)


async def _run_action(started: Started[None], work: DeferredWork, record: Deferred) -> None:
    started(None)
    begun = replace(record, begun_at=format_time(work.now()))
    if not await work.swap(record, begun):
        return  # It was withdrawn or changed, and the next look decides anew.
    try:
        kept = await work.carry_out(begun)
    except Exception as error:
        log.warning("deferred %s failed", record.id, exc_info=not isinstance(error, ExpectedError))
        kept = after_failure(begun, str(error), work.now())
    await work.swap(begun, kept)


def _completed(session_ids: set[str]) -> frozenset[str]:
    def has_completed(session_id: str) -> bool:
        try:
            state = ResultStore(session_id).state()
        except Failure:
            return False
        last = None if state.running else state.last
        return bool(last and last.status == "completed" and (not last.check or last.check.passed))

    return frozenset(filter(has_completed, session_ids))
