"""The idle watcher: it tells the host when nothing has happened for long enough to stop."""

import math
from contextlib import suppress

import trio

from actors import ActorGone, Latest, Ref, Started
from craze.host.messages import HostMessage, HostState, StopIfIdle
from craze.host.row_watch import NextChange
from craze.session.actor import SessionHandle
from craze.session.messages import IdleState, ReadIdleState
from protocol.frozen import frozen

FIRST_ATTACH_SECONDS = 60
UNPROMPTED_SECONDS = 300
"""The longest idle limit for a session that has never been prompted."""
SAMPLE_SECONDS = 1


@frozen
class IdleSample:
    session: IdleState
    attached: int
    arrivals: int

    @property
    def busy(self) -> bool:
        return self.session.busy or self.attached > 0


def idle_since(since: float, before: IdleSample | None, sample: IdleSample, now: float) -> float:
    """When the idle time began. It restarts if there is work, or was between the two samples."""
    if before is None or before.busy or sample.busy:
        return now
    if before.arrivals != sample.arrivals or before.session.last_turn != sample.session.last_turn:
        return now
    return since


def deadline(sample: IdleSample, *, since: float, born: float, limit: float) -> float:
    """When the host should stop, if nothing changes."""
    if sample.busy:
        return math.inf
    if not sample.arrivals:  # Whoever spawned the host may still be about to attach.
        since = max(since, born + FIRST_ATTACH_SECONDS)
    if sample.session.start_failed:
        return since
    return since + (limit if sample.session.prompted else min(limit, UNPROMPTED_SECONDS))


async def watch_idleness(
    started: Started[None],
    host: Ref[HostMessage],
    host_state: Latest[HostState],
    session: SessionHandle,
    limit: float,
) -> None:
    """Take a sample after each change and at the deadline, so that an idle host does no work."""
    started(None)
    born = since = trio.current_time()
    sample = None
    with suppress(ActorGone):  # The host is stopping.
        while True:
            change = NextChange(session, host_state)
            idle_state, state = await session.ref.ask(ReadIdleState), host_state.value
            before, sample = sample, IdleSample(idle_state, state.attached, state.arrivals)
            since = idle_since(since, before, sample, trio.current_time())
            due = deadline(sample, since=since, born=born, limit=limit)
            if due <= trio.current_time():
                await host.tell(StopIfIdle(idle_state))
            await trio.sleep(SAMPLE_SECONDS)
            with trio.move_on_at(due):
                await change.wait()
