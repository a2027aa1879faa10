"""The hub's outside world: the registry, the hosts' sockets, and the processes that it spawns."""

import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from craze.client.spawn import SpawnedHost, spawn_host
from craze.client.transport import Dialer, socket_dialer
from craze.errors import Failure
from craze.hub.environment import session_environment
from craze.store.paths import cache_path
from craze.store.registry import HostEntry, live_host, live_hosts
from protocol.control.environment import Environment
from protocol.control.errors import Refusal
from protocol.control.spawn import HostRequest

_COARSEST_MTIME = 1.0


class Hosts:
    def __init__(self) -> None:
        self._directory = cache_path("hosts")
        self._settled_at: float | None = None

    def live(self, *, strict: bool = False) -> list[HostEntry]:
        """Raises `Failure`."""
        return live_hosts(strict=strict)

    def find(self, host_id: str) -> HostEntry | None:
        """Raises `Failure`."""
        return live_host(host_id)

    def may_have_changed(self) -> bool:
        """Whether an entry was written or removed since the last call. It costs one `stat`."""
        try:
            modified = self._directory.stat().st_mtime
        except OSError:
            modified = 0.0
        changed = modified != self._settled_at
        # A second change within one step of the file system's clock would not show.
        self._settled_at = modified if abs(time.time() - modified) > _COARSEST_MTIME else None
        return changed

    def dialer(self, entry: HostEntry) -> Dialer:
        return socket_dialer(entry.socket)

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
