"""The hub's outside world: the registry, the hosts' sockets, and the processes that it spawns."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from craze.client.roster.actor import HostRegistry
from craze.client.spawn import SpawnedHost, spawn_host
from craze.errors import Failure
from craze.hub.environment import session_environment
from craze.store.registry import HostEntry
from protocol.control.environment import Environment
from protocol.control.errors import Refusal
from protocol.control.spawn import HostRequest


class Hosts(HostRegistry):
    async def environment(self, sent: Environment | None) -> dict[str, str]:
        """What a host gets whose caller has `sent` this. It may run the user's login shell."""
        return await session_environment(sent)

    def spawn(self, request: HostRequest, env: Mapping[str, str]) -> SpawnedHost:
        """Raises `Failure`."""
        for part in (Path(sys.executable), Path(__file__)):
            if not part.exists():
                raise Failure(
                    f"this hub's craze ({part}) was replaced by an upgrade: stop this hub with "
                    f"kill {os.getpid()} (no session ends) and run this again"
                )
        return spawn_host(request, env=env)


def known_hosts(hosts: Hosts, *, strict: bool = False) -> list[HostEntry]:
    """For a request, which is refused rather than answered as if nothing ran."""
    try:
        return hosts.live(strict=strict)
    except Failure as failure:
        raise Refusal("host_unreachable", str(failure)) from None
