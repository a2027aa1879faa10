"""Recovering sessions whose hosts died in the middle of a turn, as after a reboot.

This only gives each session a host and asks it to go on. What that means is the session's own
business, in `session/recovery.py`, so recovering a session twice does nothing the second time.
"""

import math
import os
from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, TypeAlias

import trio

from craze.client.hub_finder import reach_hub
from craze.client.reopen import ensure_host
from craze.client.session import open_session
from craze.client.transport import socket_dialer
from craze.errors import Failure
from craze.fleet.host_calls import roster_row
from craze.fleet.sessions import Fleet, KnownSession
from craze.store.deferred import MOST_FAILURES, DeferredStore
from craze.store.holds import saved_hold, saved_holds
from craze.tasks.deferred.rules import SPACING_SECONDS
from protocol.control.commands import Recover
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.control.session_info import Hold
from protocol.errors import ExpectedError

RecoveryOutcome: TypeAlias = Literal["recovered", "loaded", "not interrupted"]
"""`loaded` is for a limited session, which has a host again and goes on when the limit resets."""
_LOAD_SECONDS = 180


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
    """With `tries_limited`, a limited session tries at once. Raises `ExpectedError`."""
    if session.is_deleted:
        raise Failure("it is deleted; craze restore brings it back")
    if (hold := await _hold_of(session)) is None:
        return "not interrupted"
    if not session.rows:
        raise Failure("it ended before its agent had started, so there is nothing to load")
    spec = LaunchSpec(unattended=session.rows[0].unattended is not None)
    with trio.move_on_after(_LOAD_SECONDS):
        host = await ensure_host(session.rows[0], env=os.environ, spec=spec, reparent=True)
        async with open_session(socket_dialer(host.socket), "cli") as remote:
            await remote.attach()  # It returns once the agent is ready.
            if hold.state == "limited" and not tries_limited:
                return "loaded"
            try:
                await remote.call(Recover())
            except Refusal as refusal:
                if refusal.reason != "not_accepting":
                    raise
                return "recovered" if hold.state == "limited" else "not interrupted"
            return "recovered"
    raise Failure(f"its agent had not loaded it after {_LOAD_SECONDS} s")


async def resume_deferred_work() -> int:
    """Start a hub if any deferred work waits for one, and return how much does."""
    listing = await trio.to_thread.run_sync(DeferredStore().listing)
    if count := sum(record.is_pending for record in listing.records):
        await reach_hub(start=True)
    return count


async def _hold_of(session: KnownSession) -> Hold | None:
    if session.host is None:
        return saved_hold(session.id)
    row = await roster_row(session)
    return row.session.hold if row and row.session else None
