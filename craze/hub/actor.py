"""The hub actor: it starts the other actors, admits clients, idles out, and owns the stop.

    hub
    ├─ roster       restartable; a watcher for each host
    ├─ reaper       restartable
    ├─ creates      a child for each create or reopen
    ├─ connections  one for each client; it may become a splice
    ├─ listener     restartable
    └─ scheduler    restartable; a child for each piece of deferred work that is due

Waiting goes one way: listener → hub, and connection → creates or roster. The hub's loop waits
only for a new connection to start, so no cycle can form. It learns that a client has left, or
that the hosts have changed, from small tasks that wait for that and then send it a message.

The stop is a `StopRequest` and not a message, so that a full mailbox cannot delay it. A signal,
a lost socket and the idle timer only make that request. `_stop_steps` is all that then happens.
"""

import logging
import math
from contextlib import suppress
from dataclasses import field
from functools import partial
from typing import TypeAlias, assert_never

import trio

from actors import (
    ActorGone,
    Child,
    Latest,
    Mailbox,
    Ref,
    Reply,
    Restart,
    Started,
    StopRequest,
    StopStep,
    Supervisor,
    move_on_when,
    open_supervisor,
    open_tasks,
    stop_in_order,
)
from craze.client.roster.actor import RosterHandle, start_roster
from craze.client.roster.rows import RosterView
from craze.hub.connection import run_connection
from craze.hub.create_actor import CreatesMessage, Drain, run_creates
from craze.hub.endpoint import HubEndpoint
from craze.hub.hosts import Hosts
from craze.hub.requests import HubContext
from craze.hub.scheduler import DeferredWork, run_scheduler
from craze.server.listener import hold_connections, listen
from craze.store.process_groups import reap_dead_hosts
from protocol.frozen import frozen

MAX_CONNECTIONS = 256
IDLE_SECONDS = 60.0
_REAP_SECONDS = 10  # For a host that came and went between two of the roster's scans.
_MAILBOX_SIZE = 16

log = logging.getLogger(__name__)


@frozen(kw_only=True)
class HubConfig:
    hub_id: str
    hosts: Hosts = field(default_factory=Hosts)
    endpoint: HubEndpoint | None = None
    """Without one, the hub has no socket, and clients come only through `admit_client`."""
    deferred: DeferredWork | None = None
    """Without it, the hub has no scheduler."""
    idle_seconds: float = IDLE_SECONDS
    stop: StopRequest = field(default_factory=StopRequest)


@frozen
class ClientArrived:
    """The reply says whether a connection actor has taken the stream over."""

    reply: Reply[bool]
    stream: trio.abc.Stream


@frozen
class ConnectionEnded:
    """A connection actor has ended, in whatever way."""


@frozen
class HostsCounted:
    live_hosts: int


HubMessage: TypeAlias = ClientArrived | ConnectionEnded | HostsCounted


async def run_hub(started: Started[Ref[HubMessage]], config: HubConfig) -> None:
    """Serve until `config.stop` is made, the hub is idle, or this is cancelled. Then stop."""
    async with open_supervisor() as supervisor:
        mailbox = Mailbox[HubMessage](_MAILBOX_SIZE)  # When it is full, senders wait.
        children = await _start_children(supervisor, config, mailbox.ref)
        try:
            with mailbox:  # It closes before the stop, so a late client is refused at once.
                started(mailbox.ref)
                async with move_on_when(config.stop.wait):
                    await _serve_until_idle(config, children, mailbox)
                    while config.deferred and config.deferred.any_pending():
                        await _serve_until_idle(config, children, mailbox)
                    config.stop.make("idle")
        finally:
            await stop_in_order(_stop_steps(config, children))


async def admit_client(hub: Ref[HubMessage], stream: trio.abc.Stream) -> None:
    """Hand a client's stream to the hub, or close it if the hub is full or stopping."""
    is_admitted = False
    try:
        with suppress(ActorGone):
            is_admitted = await hub.ask(ClientArrived, stream)
    finally:
        if not is_admitted:
            await trio.aclose_forcefully(stream)


@frozen
class _Children:
    roster: RosterHandle
    reaper: Child[None] | None
    creates: Child[Ref[CreatesMessage]]
    connections: Child[Supervisor]
    listener: Child[None] | None
    scheduler: Child[None] | None


async def _start_children(
    supervisor: Supervisor, config: HubConfig, hub: Ref[HubMessage]
) -> _Children:
    """Start each child after those that it uses. The scheduler's actions are clients of the hub."""
    reaper = listener = scheduler = None
    roster = await start_roster(supervisor, config.hosts, "hub")
    if config.endpoint:
        reaper = await supervisor.start("reaper", _run_reaper, roster.view, on_crash=Restart())
    creates = await supervisor.start("creates", run_creates, config.hosts, config.deferred)
    connections = await supervisor.start("connections", hold_connections)
    if config.endpoint:
        admit = partial(admit_client, hub)
        listener = await supervisor.start(
            "listener", listen, config.endpoint, admit, config.stop.make, on_crash=Restart()
        )
    if config.deferred:
        scheduler = await supervisor.start(
            "scheduler", run_scheduler, config.deferred, roster.view, on_crash=Restart()
        )
    return _Children(roster, reaper, creates, connections, listener, scheduler)


async def _serve_until_idle(
    config: HubConfig, children: _Children, mailbox: Mailbox[HubMessage]
) -> None:
    """Read messages until there has been no client and no host for `config.idle_seconds`.

    The two counts are local variables, so nothing else can change them. The idle timer is the
    deadline of the scope around the loop, and each message sets it afresh.
    """
    clients = live_hosts = 0
    context = HubContext(
        hub_id=config.hub_id,
        hosts=config.hosts,
        roster=children.roster,
        creates=children.creates.value,
        stop=config.stop,
    )
    async with open_tasks() as tasks:
        tasks.start_soon(_report_host_counts, children.roster.view, mailbox.ref)
        with trio.move_on_after(config.idle_seconds) as idle_timer:
            async for message in mailbox:
                idle_timer.deadline = math.inf
                match message:
                    case ClientArrived(reply) if clients >= MAX_CONNECTIONS:
                        reply.send(False)
                    case ClientArrived(reply, stream):
                        # A connection's crash costs that one client its connection, and no more.
                        connection = await children.connections.value.start(
                            "connection", run_connection, context, stream, on_crash="isolate"
                        )
                        tasks.start_soon(_report_end, connection, mailbox.ref)
                        clients += 1
                        reply.send(True)
                    case ConnectionEnded():
                        clients -= 1
                    case HostsCounted(count):
                        live_hosts = count
                    case _:
                        assert_never(message)
                if clients == 0 and live_hosts == 0:
                    idle_timer.relative_deadline = config.idle_seconds


async def _report_end(connection: Child[None], hub: Ref[HubMessage]) -> None:
    """Wait for a connection from outside, since one that has crashed could not report itself."""
    await connection.join()
    await hub.tell(ConnectionEnded())


async def _report_host_counts(view: Latest[RosterView], hub: Ref[HubMessage]) -> None:
    count = 0
    while True:
        count = await _next_host_count(view, count)
        await hub.tell(HostsCounted(count))


def _stop_steps(config: HubConfig, children: _Children) -> list[StopStep]:
    """The whole stop, in order. A step that fails or outlasts its grace does not block the next.

    The socket goes early, so that the next client starts a new hub and does not wait for this
    one. Creates end before connections, so that each caller still gets its answer.
    """

    def refuse_new_requests() -> None:
        config.stop.make("closed")  # After a crash or a cancel, nobody has made it yet.
        log.info("stopping: %s", config.stop.cause)

    async def stop_scheduler() -> None:
        if config.deferred:
            config.deferred.is_stopped = True
        await _stop_if_started(children.scheduler)

    def remove_endpoint() -> None:
        if config.endpoint:
            config.endpoint.close()

    return [
        StopStep("refuse new requests", refuse_new_requests),
        StopStep("stop the scheduler", stop_scheduler, grace=30),
        StopStep("stop listening", partial(_stop_if_started, children.listener)),
        StopStep("remove the record and the socket", remove_endpoint),
        StopStep("let creates finish", partial(children.creates.value.ask, Drain), grace=10),
        StopStep("cancel the other creates", children.creates.stop, grace=30),
        StopStep("let connections finish", children.connections.value.join),
        StopStep("close the other connections", children.connections.stop),
        StopStep("stop the reaper", partial(_stop_if_started, children.reaper)),
        StopStep("stop the roster", children.roster.actor.stop),
    ]


async def _stop_if_started(child: Child[None] | None) -> None:
    if child:
        await child.stop()


async def _run_reaper(started: Started[None], view: Latest[RosterView]) -> None:
    """End the processes that killed hosts have left running, whenever the hosts change."""
    started(None)
    while True:
        count = view.value.live_hosts
        await trio.to_thread.run_sync(reap_dead_hosts, abandon_on_cancel=True)
        with trio.move_on_after(_REAP_SECONDS):
            await _next_host_count(view, count)


async def _next_host_count(view: Latest[RosterView], known: int) -> int:
    return (await view.wait_for(lambda now: now.live_hosts != known)).live_hosts
