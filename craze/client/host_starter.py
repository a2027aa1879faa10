"""Where a started session runs. This is the detached way; the command line has the other."""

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
    """This launch started the host."""
    in_process: bool = False
    """The session ends with the block that opened it."""
    kept: bool = False

    def keep(self) -> None:
        """The session came up. Without this, leaving the block ends a host that it spawned."""
        self.kept = True


class HostStarter(Protocol):
    def start_early(self, request: HostRequest, env: Mapping[str, str]) -> None:
        """Let the host that is about to be asked for start while this process is still busy."""

    def host(
        self, request: HostRequest, env: Mapping[str, str]
    ) -> AbstractAsyncContextManager[StartedHost]:
        """Start a host. Raises `SessionHeld`, or another `Failure`."""


class DetachedStarter:
    """Made by `open_detached_starter`."""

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
    """An early host that was never asked for is ended with the block."""
    starter = DetachedStarter()
    try:
        yield starter
    finally:
        if starter._early:
            await starter._early.end()
