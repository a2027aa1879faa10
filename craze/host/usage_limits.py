"""The host's part in usage limits: outlasting its own death.

A limited session keeps its host, which has its environment and its clients, and which goes on by
itself. The deferred record matters only if that host dies: the hub then starts another.
"""

import logging
import time

import trio

from actors import Started
from craze.session.actor import SessionHandle
from craze.store.deferred import Condition, Deferred, DeferredStore, ReloadSession, limit_id
from protocol.control.session_info import Hold, SessionInfo
from protocol.errors import ExpectedError
from protocol.times import format_time

log = logging.getLogger(__name__)


async def keep_resume_stored(
    started: Started[None], info: SessionInfo, session: SessionHandle
) -> None:
    """Keep a deferred record for as long as the session is limited."""
    started(None)
    record_id = limit_id(info.session_id)
    # Until the agent is ready, the record may be for a turn that an earlier host left.
    await session.ready_agent.wait_past(("", ""))
    if not (DeferredStore().folder / f"{record_id}.json").exists():
        await session.limited.wait_past(None)
    while True:
        hold = session.limited.value
        try:
            await _store_resume(record_id, info, hold)
        except (ExpectedError, ImportError) as error:
            log.warning("if this host dies, only craze recover goes on with its turn: %s", error)
        await session.limited.wait_past(hold)


async def _store_resume(record_id: str, info: SessionInfo, hold: Hold | None) -> None:
    from craze.tasks.deferred.submit import defer

    if hold is None:
        await trio.to_thread.run_sync(DeferredStore().remove, record_id)
        return
    await defer(
        Deferred(
            id=record_id,
            session_id=info.session_id,
            created_at=format_time(time.time()),
            when=Condition(not_before=hold.until, spacing_group=info.provider.name),
            action=ReloadSession(),
        )
    )
