"""The deferred action that gives a limited session a host again, if its own has died."""

import time
from dataclasses import replace

from craze.client.hub import reopen_session
from craze.client.hub_finder import local_hub_dialer
from craze.store.deferred import Deferred
from craze.store.holds import saved_hold
from protocol.times import format_time

_LOOK_AGAIN_SECONDS = 60


async def resume_after_limit(record: Deferred) -> Deferred | None:
    """The host goes on by itself, and then removes the record. Until then it could die again."""
    hold = saved_hold(record.session_id)
    if hold is None or hold.state != "limited":
        return None
    await reopen_session(local_hub_dialer(start=False), record.session_id)
    later = format_time(time.time() + _LOOK_AGAIN_SECONDS)
    return replace(record, when=replace(record.when, not_before=later))
