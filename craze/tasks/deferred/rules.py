"""The rules of deferred work: which records begin now, and what a failure costs. No I/O."""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import field, replace

from craze.store.deferred import Deferred, UnknownAction
from protocol.frozen import frozen
from protocol.times import format_time, parse_time

SPACING_SECONDS = 5
MOST_FAILURES = 3
RETRY_SECONDS = 30


@frozen(kw_only=True)
class Situation:
    """What the rules know of the world, at one moment."""

    now: float
    """By the wall clock, which goes on while the machine sleeps."""
    completed: Set[str] = frozenset()
    """Of the sessions that records wait for, those that completed and passed their checks."""
    free_slots: float = math.inf
    running: Set[str] = frozenset()
    """The records whose actions this scheduler is carrying out."""
    group_begun_at: Mapping[str, float] = field(default_factory=dict)
    """When a record of each spacing group last began."""


def due_records(records: Iterable[Deferred], situation: Situation) -> list[Deferred]:
    """The records to begin now, oldest first, so that none waits for ever for a slot."""
    due, free_slots, begun_at = [], situation.free_slots, dict(situation.group_begun_at)
    for record in sorted(records, key=lambda each: (parse_time(each.created_at), each.id)):
        group = record.when.spacing_group
        is_too_soon = 0 <= situation.now - begun_at.get(group, -math.inf) < SPACING_SECONDS
        lacks_slot = record.when.needs_slot and free_slots < 1
        if _is_ready(record, situation) and not is_too_soon and not lacks_slot:
            due.append(record)
            free_slots -= record.when.needs_slot
            if group:
                begun_at[group] = situation.now
    return due


def is_pending(record: Deferred) -> bool:
    """Whether this release may still carry the record out."""
    return record.failures < MOST_FAILURES and not isinstance(record.action, UnknownAction)


def after_failure(record: Deferred, error: str, now: float) -> Deferred:
    """The record to try again later. After a few failures it stays, only to show why."""
    failures = record.failures + 1
    when = replace(record.when, not_before=format_time(now + RETRY_SECONDS * failures))
    return replace(record, when=when, failures=failures, error=error)


def _is_ready(record: Deferred, situation: Situation) -> bool:
    when = record.when
    return (
        is_pending(record)
        and record.id not in situation.running
        and (not when.not_before or parse_time(when.not_before) <= situation.now)
        and all(session in situation.completed for session in when.after)
    )
