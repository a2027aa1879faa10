"""The idle watcher: it asks for the stop once a host has had nothing to do for long enough."""

import math
from collections.abc import Sequence

import trio

from actors import Fence, Started, StopRequest
from craze.host.context import HostContext
from craze.session.messages import IdleState, ReadIdleState
from protocol.frozen import frozen

FIRST_ATTACH_SECONDS = 60
UNPROMPTED_SECONDS = 300
LOOK_SECONDS = 1


@frozen
class IdleSample:
    load: IdleState
    attached: int
    arrivals: int

    @property
    def busy(self) -> bool:
        return self.load.busy or self.attached > 0


def idle_since(since: float, before: IdleSample | None, look: IdleSample, now: float) -> float:
    """The clock restarts if there is work, or if there was some after the look before."""
    if before is None or before.busy or look.busy:
        return now
    unchanged = (before.arrivals, before.load.last_turn) == (look.arrivals, look.load.last_turn)
    return since if unchanged else now


def deadline(look: IdleSample, *, since: float, born: float, limit: float) -> float:
    """When the host should stop, if nothing changes."""
    if look.busy:
        return math.inf
    if not look.arrivals:  # Whoever spawned the host may still be on the way.
        since = max(since, born + FIRST_ATTACH_SECONDS)
    if look.load.start_failed:
        return since
    return since + (limit if look.load.prompted else min(limit, UNPROMPTED_SECONDS))


async def watch_idleness(
    started: Started[None],
    host: HostContext,
    fences: Sequence[Fence],
    stop: StopRequest,
    limit: float,
) -> None:
    """It looks only after a change or at the deadline, so an idle host spends nothing on it."""
    started(None)
    born = since = trio.current_time()
    look = None
    while not stop.made:
        seen = host.session.changes.value
        before, look = look, await _look(host)
        since = idle_since(since, before, look, trio.current_time())
        due = deadline(look, since=since, born=born, limit=limit)
        if due <= trio.current_time():
            await _stop_if_still_idle(host, fences, stop, look)
        await trio.sleep(LOOK_SECONDS)
        with trio.move_on_at(due):
            await host.session.changes.wait_past(seen)


async def _look(host: HostContext) -> IdleSample:
    load = await host.session.ref.ask(ReadIdleState)
    return IdleSample(load, host.audience.size.value, host.audience.arrivals)


async def _stop_if_still_idle(
    host: HostContext, fences: Sequence[Fence], stop: StopRequest, idle: IdleSample
) -> None:
    """Fence first and count second, so that work arriving now is either counted or refused."""
    for fence in fences:
        fence.raise_()
    try:
        if (
            not any(fence.tickets for fence in fences)
            and not host.doorbell.value
            and await host.session.ref.ask(ReadIdleState) == idle.load
        ):
            host.request_stop("idle")
    finally:
        for fence in () if stop.made else fences:
            fence.lower()
