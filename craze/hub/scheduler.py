"""The scheduler: the actor that carries out deferred work once it is due.

It owns nothing that its death would lose. Each time that it looks, it reads the records and the
sessions afresh, and the pure rules of `tasks/deferred/rules.py` say which records begin. Each of
those is marked as begun on disk, and then gets a child of its own, so a slow landing delays
nothing else. The child replaces or removes the record when it is done.

Between two looks it costs one `stat` a second. It looks again when the records' folder changes, an
action ends, a record's time comes, or the roster changes while a record waits for other sessions.
Times are compared with the wall clock at each tick, since Trio's stops while the machine sleeps.
"""

import logging
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace

import trio

from actors import Child, Latest, Started, open_supervisor
from craze.client.dependencies import DependencyGraph
from craze.client.roster.rows import RosterView
from craze.client.waiting import hosted_sessions, read_graph
from craze.hub.hosts import session_environment
from craze.store.config import load_config
from craze.store.deferred import Deferred, DeferredListing, DeferredStore, FollowJob, StartSession
from craze.store.metadata_rules import ancestors
from craze.tasks.deferred.rules import Situation, after_failure, due_records, next_due_time
from protocol.errors import ExpectedError
from protocol.frozen import frozen
from protocol.times import format_time

TICK_SECONDS = 1
GATHER_SECONDS = 0.1
"""The least time between two looks. Busy agents change the roster many times a second."""
RELOOK_SECONDS = 30
"""For what changes unseen: the config, or a session that is run by no listed host."""

log = logging.getLogger(__name__)


@frozen
class HeldInMemory:
    """What a create gave that must not be stored. A later hub does without it."""

    env: Mapping[str, str] = field(repr=False)
    start: StartSession = field(repr=False)
    """As it was before keys were redacted."""


class DeferredWork:
    """The scheduler's outside world: the disk, the wall clock and the sessions."""

    def __init__(self) -> None:
        self._store = DeferredStore()
        self.in_memory: dict[str, HeldInMemory] = {}
        """By the record's id. A create adds an entry, and the record's last action removes it."""
        self.is_stopped = False
        """The hub has stopped its scheduler, so only the next hub will begin a record."""

    def now(self) -> float:
        return time.time()

    def stamp(self) -> float | None:
        return self._store.stamp()

    def any_pending(self) -> bool:
        return any(record.is_pending for record in self._store.listing().records)

    async def listing(self) -> DeferredListing:
        return await trio.to_thread.run_sync(self._store.listing, abandon_on_cancel=True)

    async def situation(self, records: Sequence[Deferred]) -> Situation:
        """Raises `Failure`."""
        if not _any_waits_for_sessions(records):
            return Situation(now=self.now())
        return await trio.to_thread.run_sync(self._read_situation, records, abandon_on_cancel=True)

    async def swap(self, old: Deferred, new: Deferred | None) -> bool:
        is_swapped = await trio.to_thread.run_sync(self._store.swap, old, new)
        if new is None:
            self.in_memory.pop(old.id, None)
        return is_swapped

    async def carry_out(self, record: Deferred) -> Deferred | None:
        from craze.tasks.deferred.actions import Unstored, carry_out

        action = record.action  # A job is followed in the environment that submitted it.
        held = self.in_memory.get(action.starter if isinstance(action, FollowJob) else record.id)

        async def environment() -> Mapping[str, str]:
            return held.env if held else await session_environment(None)

        return await carry_out(record, Unstored(environment, held.start if held else None))

    async def report_failure(self, record: Deferred) -> None:
        from craze.tasks.deferred.actions import notify_of_failure

        await notify_of_failure(record)

    def _read_situation(self, records: Sequence[Deferred]) -> Situation:
        hosted, limit = hosted_sessions(), load_config().max_working
        situation = situation_of(records, read_graph(records, hosted), hosted, self.now())
        if limit == math.inf:
            return situation
        from craze.store.session_metadata import read_all_metadata  # It brings in SQLite.

        metadata, sessions = read_all_metadata(), {*hosted, *(each.session_id for each in records)}
        lineages = {each: ancestors(metadata, each) for each in sessions}
        return replace(situation, max_working=limit, ancestors=lineages)


def situation_of(
    records: Sequence[Deferred], graph: DependencyGraph, hosted: Iterable[str], now: float
) -> Situation:
    """The situation, as yet without a limit on how many sessions work."""
    states = {each: graph.progress_of(each).state for one in records for each in one.when.after}
    own = {r.session_id: graph.turns_of(r.session_id) for r in records if r.when.after_turn}
    return Situation(
        now=now,
        completed={each for each, state in states.items() if state == "completed"},
        failed={each for each, state in states.items() if state == "failed"},
        turn_is_over={each for each, turns in own.items() if turns.has_passed or turns.stopped},
        working={each for each in hosted if each and graph.turns_of(each).takes_slot},
    )


async def run_scheduler(
    started: Started[None], work: DeferredWork, roster: Latest[RosterView]
) -> None:
    running: dict[str, Child[None]] = {}
    group_begun_at: dict[str, float] = {}
    reported: set[str] = set()
    started(None)
    async with open_supervisor() as actions:
        while True:
            view, stamp = roster.value, work.stamp()
            # Only an action that ended before the read is sure to have its outcome in the listing.
            running = {key: child for key, child in running.items() if not child.has_ended}
            listing = await work.listing()
            records, problems = listing.records, {*listing.problems}
            try:
                situation = await work.situation(records)
            except ExpectedError as error:  # What waits only for a time can still go on.
                situation = Situation(now=work.now(), max_working=0)
                problems.add(str(error))
            for problem in problems - reported:
                log.warning("%s", problem)
            reported = problems
            situation = replace(situation, running={*running}, group_begun_at=group_begun_at)
            for record in due_records(records, situation):
                if group := record.when.spacing_group:
                    group_begun_at[group] = situation.now
                running[record.id] = await actions.start(
                    f"deferred {record.id}", _run_action, work, record, on_crash="isolate"
                )
            watched = roster if _any_waits_for_sessions(records) else Latest(view)
            until = next_due_time(records, situation)
            if any(record.is_pending for record in records):
                until = min(until, situation.now + RELOOK_SECONDS)
            await trio.sleep(GATHER_SECONDS)
            while stamp is not None and stamp == work.stamp() and (now := work.now()) < until:
                with trio.move_on_after(min(TICK_SECONDS, until - now)):
                    await watched.wait_past(view)
                    break
                if any(child.has_ended for child in running.values()):
                    break


def _any_waits_for_sessions(records: Iterable[Deferred]) -> bool:
    waits = (each.when for each in records if each.is_pending)
    return any(when.after or when.after_turn or when.needs_slot for when in waits)


async def _run_action(started: Started[None], work: DeferredWork, record: Deferred) -> None:
    started(None)
    begun = replace(record, begun_at=format_time(work.now()))
    try:
        if not await work.swap(record, begun):
            return  # It was withdrawn or changed, and the next look decides anew.
    except ExpectedError as error:  # A full disk is not worth a try and a line every second.
        log.warning("%s", error)
        await trio.sleep(RELOOK_SECONDS)
        return
    try:
        kept = await work.carry_out(begun)
    except Exception as error:
        is_bug = not isinstance(error, ExpectedError)
        log.warning("deferred %s failed: %s", record.id, error, exc_info=is_bug)
        kept = after_failure(begun, error, work.now())
    if await work.swap(begun, kept and replace(kept, begun_at="")) and kept and kept.has_failed:
        await work.report_failure(kept)
