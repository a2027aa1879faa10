"""The rules of usage limits: how long an account is left alone, and who tries next. No I/O.

Each function that takes a record returns the one to store in its place, or None to leave it.
"""

from dataclasses import replace

from craze.store.usage_limits import AccountLimit

WAKE_SECONDS = 5
"""The time between two sessions that go on, since a burst can race the renewal of a token."""
SHORTEST_PAUSE, LONGEST_PAUSE = 60, 3600
LONGEST_RESET = 8 * 24 * 3600
"""A reset that is further off counts as unknown. A weekly limit fits."""
LONGEST_RETRYING = 12 * 3600
"""How long a turn goes on trying when nobody says when the limit resets."""
PROGRESS_SECONDS = 600
"""A try that lasts this long has done work, so the limit that ends it is a new one."""


def account_of(provider: str, model: str, *, by_model: bool) -> str:
    """Names what a limit applies to. An agent of many vendors has models like `vendor/model`."""
    return f"{provider}/{model if by_model else model.rpartition('/')[0]}"


def is_in_force(limit: AccountLimit | None, now: float) -> bool:
    return limit is not None and now < limit.until


def after_refusal(known: AccountLimit | None, resets_at: float | None, now: float) -> AccountLimit:
    """The record once a session has met the limit. Without a reset time, the pauses double."""
    if resets_at is not None and now < resets_at <= now + LONGEST_RESET:
        return AccountLimit(met_at=now, until=resets_at, next_wake=known.next_wake if known else 0)
    if known and is_in_force(known, now):
        return replace(known, met_at=now)
    since = now
    if known and known.unknown_since is not None and now < known.until + LONGEST_PAUSE:
        since = known.unknown_since
    pause = min(max(now - since, SHORTEST_PAUSE), LONGEST_PAUSE)
    return AccountLimit(met_at=now, until=now + pause, unknown_since=since)


def after_success(known: AccountLimit | None, sent_at: float, now: float) -> AccountLimit | None:
    """A prompt that was sent after the last refusal has been answered, so the limit is over."""
    if known and known.met_at < sent_at and (now < known.until or known.unknown_since is not None):
        return replace(known, until=min(known.until, now), unknown_since=None)
    return None


def wake_time(known: AccountLimit) -> float:
    return max(known.until, known.next_wake)


def after_wake(known: AccountLimit | None, now: float) -> AccountLimit | None:
    """The record once one waiting session has gone on, or None if none may go on yet."""
    known = known or AccountLimit(met_at=0, until=0)
    return replace(known, next_wake=now + WAKE_SECONDS) if wake_time(known) <= now else None
