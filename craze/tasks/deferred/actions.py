"""Carrying out one deferred record.

A scheduler can be killed at any point of an action, and the next one takes that action again. So
each action first finds out how far it got, and never sends a prompt or starts a task twice.
"""

import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import assert_never

from craze.client.hub import reopen_session
from craze.client.hub_finder import local_hub_dialer
from craze.client.notifications import send_notification
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.deferred import (
    Deferred,
    FollowJob,
    LandSession,
    OpenRoutinePull,
    RecoverSession,
    ReloadSession,
    RunRoutine,
    StartSession,
    UnknownAction,
    WatchCi,
)
from craze.store.holds import saved_hold
from craze.system.desktop_notifications import UserNotification
from craze.system.ids import short_id
from craze.tasks.deferred.landing import land_session
from craze.tasks.deferred.start import StartSteps, start_session
from craze.tasks.pools.follow import JobFollower
from craze.tasks.pools.start import start_in_pool
from craze.tasks.recover import recover_in_slot
from craze.tasks.routines.occurrence import open_pull, run_if_due
from protocol.frozen import frozen
from protocol.times import format_time

_LOOK_AGAIN_SECONDS = 60


@frozen
class Unstored:
    """What the hub has for a record that is never stored, since it may hold keys."""

    environment: Callable[[], Awaitable[Mapping[str, str]]]
    """Gives the caller's if the hub still has it, and otherwise the login shell's."""
    start: StartSession | None = None
    """Its prompt and its check, from before keys were redacted."""


async def carry_out(record: Deferred, unstored: Unstored) -> Deferred | None:
    """Do the record's action, and return the record to keep in its place, if any.

    Raises `ExpectedError` if it should be tried again.
    """
    match record.action:
        case ReloadSession():
            return await _reload_limited(record)
        case RecoverSession():
            await recover_in_slot(record.session_id, await unstored.environment())
            return None
        case RunRoutine(name):
            return await run_if_due(name, await unstored.environment())
        case OpenRoutinePull(name):
            await open_pull(name, record.session_id, await unstored.environment())
            return None
        case StartSession() as stored:
            whole = unstored.start or stored
            start = replace(stored, prompt=whole.prompt, check=whole.check)
            if start.spec.pool:
                return await start_in_pool(record, start, await unstored.environment())
            steps = StartSteps(record, start, await unstored.environment())
            return await start_session(record, start, steps)
        case LandSession():
            return await land_session(record, await unstored.environment())
        case WatchCi():
            from craze.tasks.deferred.copy_ci import watch_copy_ci  # It imports the HTTP client.

            await watch_copy_ci(record, await unstored.environment())
            return None
        case FollowJob() as job:
            await JobFollower(job, await unstored.environment()).run()
            return None
        case UnknownAction():
            return record
        case _:
            assert_never(record.action)


async def _reload_limited(record: Deferred) -> Deferred | None:
    """Give a limited session a host again, if its own has died.

    That host goes on by itself, and then removes the record. Until then it could die too.
    """
    hold = saved_hold(record.session_id)
    if hold is None or hold.state != "limited":
        return None
    await reopen_session(local_hub_dialer(start=False), record.session_id)
    later = format_time(time.time() + _LOOK_AGAIN_SECONDS)
    return replace(record, when=replace(record.when, not_before=later))


async def notify_of_failure(record: Deferred) -> None:
    """Tell the user that a record is not tried again. No host is there to do that."""
    who = f"session {short_id(record.session_id)}" if record.session_id else record.id
    what = "did not land" if isinstance(record.action, LandSession) else "cannot go on"
    with suppress(Failure):  # The hub's log and `craze doctor` have it too.
        notification = UserNotification(
            f"{who} {what}", record.error, discreet=(f"{who} {what}", "see craze doctor")
        )
        await send_notification(notification, load_config().notifications)
