"""The rules of deferred work: which records begin now, and what a failure costs. No I/O.

Slots work like this. Each session at work takes one, and so does each that is being started. But a
session takes none while a descendant of it works or waits, since it may be waiting for just that.
The descendants of working sessions go first, so they get the slot that was freed for them.
"""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import field, replace

from craze.errors import Failure
from craze.store.deferred import MOST_FAILURES, Deferred
from protocol.frozen import frozen
from protocol.times import format_time, parse_time

SPACING_SECONDS = 5
RETRY_SECONDS = 30


class FinalFailure(Failure):
    """An action failed in a way that another try would only repeat."""


@frozen(kw_only=True)
class Situation:
    """What the rules know of the world, at one moment."""

    now: float
    """By the wall clock, which goes on while the machine sleeps."""
    completed: Set[str] = frozenset()
    """Sessions that completed, passed their checks, and landed if they have `--land`."""
    failed: Set[str] = frozenset()
    """Sessions that have failed or are blocked."""
    turn_is_over: Set[str] = frozenset()
    """Sessions whose turn has passed, or that a person has stopped."""
    max_working: float = math.inf
    working: Set[str] = frozenset()
    ancestors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Of each session that works, or waits for a slot."""
    running: Set[str] = frozenset()
    """The records whose actions this scheduler is carrying out."""
    group_begun_at: Mapping[str, float] = field(default_factory=dict)
    """When a record of each spacing group last began."""


def due_records(records: Sequence[Deferred], situation: Situation) -> list[Deferred]:
    """The records to begin now, oldest first, so that none waits for ever for a slot."""
    busy = _busy_sessions(records, situation)
    free_slots = situation.max_working - len(busy - _parents_in_wait(records, busy, situation))

    def rank(record: Deferred) -> tuple[bool, float, str]:
        is_awaited = not busy.isdisjoint(situation.ancestors.get(record.session_id, ()))
        return not is_awaited, parse_time(record.created_at), record.id

    due, begun_at = [], dict(situation.group_begun_at)
    for record in sorted(records, key=rank):
        group = record.when.spacing_group
        is_too_soon = 0 <= situation.now - begun_at.get(group, -math.inf) < SPACING_SECONDS
        takes_slot = record.when.needs_slot and record.session_id not in busy
        if _is_ready(record, situation) and not is_too_soon and (free_slots > 0 or not takes_slot):
            due.append(record)
            free_slots -= takes_slot
            if group:
                begun_at[group] = situation.now
    return due


def next_due_time(records: Iterable[Deferred], situation: Situation) -> float:
    """The next time at which a record may become due although nothing else has changed."""
    times = [begun_at + SPACING_SECONDS for begun_at in situation.group_begun_at.values()]
    times += [parse_time(each.when.not_before) for each in records if each.when.not_before]
    return min((time for time in times if time > situation.now), default=math.inf)


def after_failure(record: Deferred, error: Exception, now: float) -> Deferred:
    """The record to try again later. After a few failures it stays, only to show why."""
    failures = MOST_FAILURES if isinstance(error, FinalFailure) else record.failures + 1
    when = replace(record.when, not_before=format_time(now + RETRY_SECONDS * failures))
    return replace(record, when=when, failures=failures, error=str(error))


def _is_ready(record: Deferred, situation: Situation) -> bool:
    when = record.when
    return (
        record.is_pending
        and record.id not in situation.running
        and (not when.not_before or parse_time(when.not_before) <= situation.now)
        and all(session in situation.completed for session in when.after)
        and (not when.after_turn or record.session_id in situation.turn_is_over)
    )


def _busy_sessions(records: Iterable[Deferred], situation: Situation) -> set[str]:
    """A start that a killed scheduler had begun keeps its slot."""
    starting = (
        each.session_id
        for each in records
        if each.when.needs_slot
        and (each.id in situation.running or (each.begun_at and _is_ready(each, situation)))
    )
    return {*situation.working, *starting}


def _parents_in_wait(records: Iterable[Deferred], busy: Set[str], situation: Situation) -> set[str]:
    waiting = (
        each.session_id
        for each in records
        if each.when.needs_slot and each.is_pending and situation.failed.isdisjoint(each.when.after)
    )
    return {parent for each in (*busy, *waiting) for parent in situation.ancestors.get(each, ())}
