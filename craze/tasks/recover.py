"""Recovering sessions whose hosts died in the middle of a turn, as after a reboot.

This only gives each session a host and asks it to go on. What that means is the session's own
business, in `session/recovery.py`, so recovering a session twice does nothing the second time.
"""

import math
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Literal, TypeAlias

import trio

from craze.client.hub_finder import reach_hub
from craze.client.reopen import ensure_host
from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.errors import Failure
from craze.fleet.host_calls import roster_row
from craze.fleet.sessions import Fleet, KnownSession
from craze.session.authority import authorize
from craze.store.callers import own_session_id
from craze.store.config import load_config
from craze.store.deferred import (
    MOST_FAILURES,
    Condition,
    Deferred,
    DeferredStore,
    RecoverSession,
    recovery_id,
)
from craze.store.holds import ensure_row, saved_hold, saved_holds
from craze.store.index import saved_row
from craze.store.index_rules import IndexRow
from craze.system.ids import short_id
from craze.tasks.deferred.rules import SPACING_SECONDS
from craze.tasks.deferred.submit import defer
from protocol.control.commands import Recover
from protocol.control.errors import Refusal
from protocol.control.hello import SENDER
from protocol.control.session_info import Hold
from protocol.errors import ExpectedError
from protocol.times import format_time

RecoveryOutcome: TypeAlias = Literal["recovered", "queued", "loaded", "not interrupted"]
"""A `queued` session goes on in a free slot, and a `loaded` one when its usage limit resets."""
_LOAD_SECONDS = 180


def save_missing_rows(on_failure: Callable[[Failure], None]) -> None:
    """Give a row to each session that was cut off before it had one, so that it can be found."""
    for session_id in saved_holds():
        try:
            ensure_row(session_id)
        except Failure as failure:
            on_failure(Failure(f"session {short_id(session_id)}: {failure}"))


async def sessions_to_recover(fleet: Fleet) -> list[KnownSession]:
    """Those that are interrupted, or are limited and have no host. The oldest comes first."""
    found = []
    for session in filter(None, map(fleet.get, saved_holds())):
        hold = None if session.is_deleted else await _hold_of(session)
        if hold and (hold.state == "interrupted" or session.host is None):
            found.append(session)
    return found


async def recover_each(
    sessions: Sequence[KnownSession],
    on_done: Callable[[KnownSession, RecoveryOutcome], Awaitable[None]],
    on_failure: Callable[[Failure], None],
    *,
    tries_limited: bool,
) -> None:
    """Recover one after another. Those of one provider begin a few seconds apart.

    A provider that fails a few times in a row is left alone, since its login is the likely cause.
    """
    begun_at: dict[str, float] = {}
    failures: dict[str, int] = {}
    for session in sessions:
        provider = session.provider
        try:
            if failures.get(provider, 0) >= MOST_FAILURES:
                raise Failure(f"not tried, as the last {MOST_FAILURES} of {provider} failed")
            await trio.sleep_until(begun_at.get(provider, -math.inf) + SPACING_SECONDS)
            begun_at[provider] = trio.current_time()
            outcome = await recover_session(session, tries_limited=tries_limited)
        except ExpectedError as error:
            has_agent_failed = isinstance(error, Refusal) and error.reason == "start_failed"
            failures[provider] = failures.get(provider, 0) + has_agent_failed
            on_failure(Failure(f"session {session.short}: {getattr(error, 'cause', '') or error}"))
        else:
            failures[provider] = 0
            await on_done(session, outcome)


async def recover_session(session: KnownSession, *, tries_limited: bool) -> RecoveryOutcome:
    """Have one session go on. With `tries_limited`, a limited one tries at once.

    Raises `ExpectedError`.
    """
    if session.is_deleted:
        raise Failure("it is deleted; craze restore brings it back")
    if (hold := await _hold_of(session)) is None:
        return "not interrupted"
    if not session.rows:
        raise Failure("its host died before it had saved the session, so nothing can be loaded")
    if hold.state == "limited":
        await _load(session.rows[0], os.environ, goes_on=tries_limited)
        return "recovered" if tries_limited else "loaded"
    if load_config().max_working < math.inf:
        await _queue_for_slot(session.rows[0])
        return "queued"
    has_gone_on = await _load(session.rows[0], os.environ, goes_on=True)
    return "recovered" if has_gone_on else "not interrupted"


async def recover_in_slot(session_id: str, env: Mapping[str, str]) -> None:
    """The deferred action for a session that was queued. Raises `ExpectedError`."""
    hold, row = saved_hold(session_id), await trio.to_thread.run_sync(saved_row, session_id)
    if hold and hold.state == "interrupted" and row:
        await _load(row, env, goes_on=True)


async def _queue_for_slot(row: IndexRow) -> None:
    """Leave the turn to the scheduler. The load is done now, for our environment and its errors."""
    authorize(Recover(), own_session_id(), row.id)  # The host will hear only from the hub.
    await _load(row, os.environ, goes_on=False)
    await defer(
        Deferred(
            id=recovery_id(row.id),
            session_id=row.id,
            created_at=format_time(0),  # Work that has begun goes before work that has not.
            when=Condition(needs_slot=True, spacing_group=row.provider),
            action=RecoverSession(),
        )
    )


async def _load(row: IndexRow, env: Mapping[str, str], *, goes_on: bool) -> bool:
    """Give the session a host and a ready agent. Returns whether a turn went on at our word."""
    spec = row.background_launch
    with trio.move_on_after(_LOAD_SECONDS):
        host = await ensure_host(row, env=env, spec=spec, reparent=True)
        async with open_session(socket_dialer(host.socket), SENDER) as remote:
            await remote.attach()  # It returns once the agent is ready.
            try:
                if goes_on:
                    await remote.call(Recover())
            except Refusal as refusal:
                if refusal.reason != "not_accepting":
                    raise
                return False
            return goes_on
    raise Failure(f"its agent had not loaded it after {_LOAD_SECONDS} s")


async def resume_deferred_work() -> int:
    """Start a hub if any deferred work waits for one, and return how much does."""
    listing = await trio.to_thread.run_sync(DeferredStore().listing)
    if count := sum(record.is_pending for record in listing.records):
        await reach_hub(start=True)
    return count


async def _hold_of(session: KnownSession) -> Hold | None:
    """A host that is not up yet, has failed to start or is leaving shows no hold. The disk does."""
    listed = await roster_row(session)
    row = listed.session if listed else None
    if row and not row.start_failed and row.activity != "closing":
        return row.hold
    return saved_hold(session.id)
