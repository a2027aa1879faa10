"""The actor that ends what killed hosts have left running, without waiting for the next start."""

import trio

from actors import Started
from craze.client.roster.actor import RosterHandle
from craze.store.process_groups import reap_dead_hosts

LOOK_SECONDS = 10  # For a host that came and went between two of the roster's scans.


async def run_reaper(started: Started[None], roster: RosterHandle) -> None:
    started(None)
    while True:
        await _reap_and_wait(roster, roster.view.value.live_hosts)


async def _reap_and_wait(roster: RosterHandle, live_hosts: int) -> None:
    await trio.to_thread.run_sync(reap_dead_hosts, abandon_on_cancel=True)
    with trio.move_on_after(LOOK_SECONDS):
        await roster.view.wait_for(lambda view: view.live_hosts != live_hosts)
