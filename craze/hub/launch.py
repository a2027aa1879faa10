"""Running the hub in this process: signals, then the endpoint, then the hub actor."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress

from actors import open_supervisor
from craze import __version__
from craze.hub.actor import IDLE_SECONDS, HubConfig, run_hub
from craze.hub.endpoint import open_endpoint
from craze.hub.scheduler import DeferredWork
from craze.server.stop_signals import stop_on_signals
from craze.system import ids
from craze.system.login_session import describe_login_session
from craze.system.units import parse_duration

log = logging.getLogger(__name__)


async def serve(on_ready: Callable[[], None]) -> None:
    """Be the hub until it is idle or signalled. Raises `HubRunning` or another `Failure`."""
    hub_id = ids.host_id()
    async with stop_on_signals() as stop:
        with open_endpoint(hub_id) as endpoint:
            config = HubConfig(
                hub_id=hub_id,
                endpoint=endpoint,
                deferred=DeferredWork(),
                idle_seconds=_idle_seconds(),
                stop=stop,
            )
            async with open_supervisor() as supervisor:
                hub = await supervisor.start("hub", run_hub, config)
                log.info("hub %s of craze %s, pid %d", hub_id, __version__, os.getpid())
                if login_session := describe_login_session():
                    log.info("%s", login_session)
                on_ready()
                await hub.join()


def _idle_seconds() -> float:
    with suppress(ValueError):
        if (seconds := parse_duration(os.environ.get("CRAZE_HUB_IDLE", ""))) > 0:
            return seconds
    return IDLE_SECONDS
