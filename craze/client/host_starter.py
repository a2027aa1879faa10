"""How a launcher starts a host: the interface, and the starter of detached hosts.

The command line has a second starter, which runs the host inside its own process.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from craze.client.spawn import HostFailed, SpawnedHost, spawn_host
from craze.client.transport import Dialer, socket_dialer
from protocol.control.spawn import HostRequest


@dataclass
class StartedHost:
    """A session that can be dialled. Its agent may still be starting."""

    dialer: Dialer
    host_id: str
    spawned: bool = False
    """Whether this launch started the host, and did not find it running."""
    in_process: bool = False
    """Whether the host runs in this process, and so ends with the block that opened it."""
    kept: bool = False

    def keep(self) -> None:
        """Let the host outlive the block. Otherwise the block ends a host that it spawned."""
        self.kept = True


class HostStarter(Protocol):
    def start_early(self, request: HostRequest, env: Mapping[str, str]) -> None:
        """Start the host that `host` will soon be asked for, while this process is still busy."""

    def host(
        self, request: HostRequest, env: Mapping[str, str]
    ) -> AbstractAsyncContextManager[StartedHost]:
        """Start a host. Raises `SessionHeld`, or another `Failure`."""


class DetachedStarter:
    """Starts each host as a process of its own. Made by `open_detached_starter`."""

    def __init__(self) -> None:
        self._early: SpawnedHost | None = None

    def start_early(self, request: HostRequest, env: Mapping[str, str]) -> None:
        self._early = spawn_host(request, env=env)

    @asynccontextmanager
    async def host(
        self, request: HostRequest, env: Mapping[str, str]
    ) -> AsyncIterator[StartedHost]:
        host = self._pop_early(request) or spawn_host(request, env=env)
        try:
            line = await host.ready()
        except HostFailed as error:
            raise HostFailed(
                f"{error}; CRAZE_DETACH=0 runs sessions inside craze instead"
            ) from None
        started = StartedHost(socket_dialer(line.socket), line.host_id, spawned=True)
        try:
            yield started
        finally:
            if not started.kept:
                await host.end()

    def _pop_early(self, request: HostRequest) -> SpawnedHost | None:
        early = self._early
        if early is None or replace(early.request, host_id=request.host_id) != request:
            return None
        self._early = None
        return early


@asynccontextmanager
async def open_detached_starter() -> AsyncIterator[DetachedStarter]:
    """A starter for the block. A host that was started early and never used is then ended."""
    starter = DetachedStarter()
    try:
        yield starter
    finally:
        if starter._early:
            await starter._early.end()
