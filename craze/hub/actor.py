"""The hub actor: it starts the tree, and owns the stop sequence.

hub
├─ roster       restartable; a watcher for each host
├─ reaper       restartable
├─ creates      a child for each create or reopen
├─ connections  one each; it may become a splice
├─ idle watcher
└─ listener     restartable
"""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import field

import trio

from actors import (
    Latest,
    Restart,
    Started,
    StopRequest,
    StopStep,
    Supervisor,
    move_on_when,
    open_supervisor,
    stop_in_order,
)
from craze.client.roster.actor import start_roster
from craze.hub.connection import run_connection
from craze.hub.context import HubContext
from craze.hub.creates import Drain, run_creates
from craze.hub.endpoint import HubEndpoint
from craze.hub.hosts import Hosts
from craze.hub.reaper import run_reaper
from craze.server.listener import hold_connections, listen
from protocol.frozen import frozen

MAX_CONNECTIONS = 256
IDLE_SECONDS = 60.0
_CREATES_GRACE = 10

log = logging.getLogger(__name__)


@frozen(kw_only=True)
class HubConfig:
    hub_id: str
    hosts: Hosts = field(default_factory=Hosts)
    doorway: HubEndpoint | None = None
    """With none, clients come only through `RunningHub.accept`."""
    idle_seconds: float = IDLE_SECONDS
    stop: StopRequest = field(default_factory=StopRequest)


class RunningHub:
    """Made by `run_hub`."""

    def __init__(self, plan: HubConfig) -> None:
        self._plan = plan

    async def accept(self, stream: trio.abc.Stream) -> None:
        """Serve a client. A crash in doing so costs that client its connection, and no more."""
        if len(self._connections) >= MAX_CONNECTIONS:
            return await stream.aclose()
        await self._connections.start(
            "connection", run_connection, self._services, stream, on_crash="isolate"
        )

    async def _start(self, tree: Supervisor) -> None:
        plan = self._plan
        board = await start_roster(tree, plan.hosts, "hub")
        if plan.doorway:
            await tree.start("reaper", run_reaper, board, on_crash=Restart())
        self._creates = await tree.start("creates", run_creates, plan.hosts)
        self._services = HubContext(
            hub_id=plan.hub_id,
            hosts=plan.hosts,
            board=board,
            creates=self._creates.value,
            clients=Latest(0),
            stop=plan.stop,
        )
        self._connections: Supervisor = (await tree.start("connections", hold_connections)).value
        await tree.start("idle watcher", _watch_idleness, self._services, plan.idle_seconds)
        self._listener = plan.doorway and await tree.start(
            "listener", listen, plan.doorway, self.accept, plan.stop.make, on_crash=Restart()
        )

    def _stop_steps(self) -> list[StopStep]:
        return [
            StopStep("fence", lambda: self._plan.stop.make("closed")),
            StopStep("doorway", self._close_doorway),
            StopStep("creates in flight", lambda: self._creates.value.ask(Drain), _CREATES_GRACE),
            StopStep("creates", self._creates.stop, 30),
            StopStep("connections", self._connections.join),
        ]

    async def _close_doorway(self) -> None:
        log.info("stopping: %s", self._plan.stop.cause)
        if self._listener and self._plan.doorway:
            await self._listener.stop()
            self._plan.doorway.close()


async def _watch_idleness(started: Started[None], hub: HubContext, seconds: float) -> None:
    async def until_needed() -> None:
        async with move_on_when(lambda: hub.clients.wait_past(0)):
            await hub.board.view.wait_for(lambda view: view.live_hosts)

    started(None)
    while not hub.stop.made:
        await hub.clients.wait_for(lambda count: count == 0)
        await hub.board.view.wait_for(lambda view: view.live_hosts == 0)
        async with move_on_when(until_needed):
            await trio.sleep(seconds)
            hub.stop.make("idle")


@asynccontextmanager
async def run_hub(plan: HubConfig) -> AsyncIterator[RunningHub]:
    """Serve for the length of the block, which should end once `plan.stop` is made."""
    hub = RunningHub(plan)
    async with open_supervisor() as tree:
        await hub._start(tree)
        try:
            yield hub
        finally:
            await stop_in_order(hub._stop_steps())
