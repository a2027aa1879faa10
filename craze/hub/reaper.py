"""The actor that ends what killed hosts have left running, without waiting for the next start."""

import trio

from actors import Latest, Started
from craze.store.process_groups import reap_dead_hosts

LOOK_SECONDS = 10  # For a host that came and went between two of the roster's scans.


async def run_reaper(started: Started[None], live_hosts: Latest[int]) -> None:
    started(None)
    while True:
        count = live_hosts.value
        await trio.to_thread.run_sync(reap_dead_hosts, abandon_on_cancel=True)
        with trio.move_on_after(LOOK_SECONDS):
            await live_hosts.wait_past(count)
