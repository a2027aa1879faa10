"""Gives the TUI a session that runs on another machine."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from craze.client.host_starter import StartedHost
from craze.client.launcher import Launcher
from craze.client.machines.machine import Machine
from craze.store.registry import HostEntry


@dataclass(kw_only=True)
class RemoteLauncher(Launcher):
    """For `craze attach --machine`, which only ever joins."""

    machine: Machine

    @asynccontextmanager
    async def join(self, entry: HostEntry) -> AsyncIterator[StartedHost]:
        yield StartedHost(self.machine.session_dialer(entry.host_id), entry.host_id)
