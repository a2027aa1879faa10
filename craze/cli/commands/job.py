"""`craze job`: the main process of a pool's job, which keeps it open for the engine's exec.

The hub that submitted the job removes it once the work is home. This process ends by itself only if
that hub has stayed away for a day, so that a sleeping laptop loses nothing.
"""

import os
import shutil

import trio

from craze.cli.signals import cancel_on_signal
from craze.client.detached_process import DetachedProcess
from craze.client.pools.nomad import PRIVATE_HOME
from craze.store.hub_record import live_hub_record
from craze.store.process_groups import reap_dead_hosts
from craze.store.registry import live_hosts
from craze.system.environment import home_directory

_ABANDONED_SECONDS = 24 * 3600
_LOOK_SECONDS = 60
_STOP_SECONDS = 10


async def job() -> None:
    home = home_directory()
    is_private = str(home) == PRIVATE_HOME.format(job=os.environ.get("NOMAD_JOB_ID"))
    if is_private:
        home.mkdir(0o700, exist_ok=True)
    async with cancel_on_signal():
        await _wait_until_abandoned()
    if is_private:  # No container ends the job's processes, or removes its files.
        hub = live_hub_record()
        for pid in (*(host.pid for host in live_hosts()), *([hub.pid] if hub else ())):
            await DetachedProcess(pid, None).end(_STOP_SECONDS)
        reap_dead_hosts()
        shutil.rmtree(home, ignore_errors=True)


async def _wait_until_abandoned() -> None:
    with trio.move_on_after(_ABANDONED_SECONDS) as scope:
        while True:
            await trio.sleep(_LOOK_SECONDS)
            if live_hosts():
                scope.deadline = trio.current_time() + _ABANDONED_SECONDS
