"""The host actor: it starts the session and the other children, owns the host's state, and stops.

The host owns the count of attached clients, the pending wake, the registry entry and the fences.
Children change them by posting a message from `messages.py`, and follow the published `HostState`.

Waiting goes one way, so no cycle can form: a connection or a watcher may wait for the host or the
dispatcher, those two for the session, and the session for none of them.

How the fences work. A host must not exit under work that it has accepted, and must not run work
that it has refused. So every command, attach and wake passes a `Fence` first, where it either
takes a ticket or is refused with `closing`. A command holds its ticket until the session has
recorded it, and an attach until the client leaves. To stop for idleness, the host

1. raises the fences, after which the number of tickets can only fall;
2. counts the tickets, which finds the work that the session has not recorded yet;
3. asks the session, which finds the work that it has.

In any other order, work could slip between two of the steps. If there is work, the host lowers the
fences again. Every other stop raises them for good, in `request_stop`.
"""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeAlias, assert_never

import trio

from actors import (
    ActorGone,
    Latest,
    Mailbox,
    Ref,
    Restart,
    Started,
    StopRequest,
    Supervisor,
    move_on_when,
    open_supervisor,
    open_tasks,
    stop_in_order,
)
from craze.host import messages
from craze.host.command_dispatcher import closing, run_dispatcher
from craze.host.connection import run_connection
from craze.host.diff_and_check import DiffAndCheck
from craze.host.family import LimitWatcher
from craze.host.idle_watcher import watch_idleness
from craze.host.inbox_waker import InboxWaker
from craze.host.journal_sync import JournalSync
from craze.host.messages import HostMessage, HostState
from craze.host.notifier import run_notifier
from craze.host.requests import ConnectionRefs
from craze.host.stop import HostResources
from craze.host.usage_limits import keep_resume_stored
from craze.server.listener import SpareDescriptor, hold_connections, listen
from craze.session.actor import SessionHandle, run_session
from craze.session.config import SessionConfig
from craze.session.messages import AppendEvent, IdleState, ReadIdleState
from craze.store.paths import pulls_dir, runners_dir
from craze.workspace.repository import find_repository
from protocol.control.errors import Refusal
from protocol.control.events import Notice, NoticeEvent
from protocol.frozen import frozen

MAILBOX = 16

log = logging.getLogger(__name__)


@frozen(kw_only=True)
class HostConfig:
    session: SessionConfig
    journal_sync: JournalSync
    idle_limit: float | None = None
    """Seconds of idleness after which the host stops. With None, it lives as long as its opener."""
    notifies: bool = False
    """Whether to send desktop notifications while no client is attached."""


Prepare: TypeAlias = Callable[[HostResources], Awaitable[HostConfig]]
"""Takes what the host needs, such as the claim, and notes each thing for the stop to release."""


@frozen
class HostHandle:
    """How the code that opened a host reaches it."""

    refs: ConnectionRefs
    connections: Supervisor
    socket: str
    """The path of the control socket at the start, or empty if there is none."""

    async def accept(self, stream: trio.abc.Stream) -> None:
        """Serve a client. A crash in doing so costs that client its connection, and no more."""
        if self.refs.session_closed.is_set():
            await trio.aclose_forcefully(stream)
        else:
            await self.connections.start(
                "connection", run_connection, self.refs, stream, on_crash="isolate"
            )


@asynccontextmanager
async def open_host(prepare: Prepare, stop: StopRequest) -> AsyncIterator[HostHandle]:
    """Run a host until `stop` is made or the block ends. Leaving waits until it has stopped."""
    async with open_supervisor() as root:
        host = await root.start("host", run_host, prepare, stop)
        yield host.value


async def run_host(started: Started[HostHandle], prepare: Prepare, stop: StopRequest) -> None:
    async with open_supervisor() as tree:
        resources = HostResources(tree, stop)
        try:
            config = await prepare(resources)
            session = await _start_session(config, resources)
            with Mailbox[HostMessage](MAILBOX) as mailbox:
                async with open_tasks() as tasks:
                    host = _Host(config, resources, session, mailbox.ref, tasks)
                    started(await host.start_children())
                    async with move_on_when(stop.wait):
                        async for message in mailbox:
                            await host.handle(message)
        finally:
            await stop_in_order(resources.stop_steps())


async def _start_session(config: HostConfig, resources: HostResources) -> SessionHandle:
    resources.session_config = config.session
    resources.journal_sync = await resources.tree.start("journal sync", config.journal_sync.run)
    resources.session = await resources.tree.start("session", run_session, config.session, None)
    return resources.session.value


class _Host:
    def __init__(
        self,
        config: HostConfig,
        resources: HostResources,
        session: SessionHandle,
        itself: Ref[HostMessage],
        tasks: trio.Nursery,
    ) -> None:
        self._config, self._resources, self._session = config, resources, session
        self._itself, self._tasks = itself, tasks
        self._state = Latest(HostState())
        self._ci_nudges: Latest[int] | None = None

    async def handle(self, message: HostMessage) -> None:
        state, endpoint = self._state.value, self._resources.endpoint
        match message:
            case messages.ClientAttached(left, is_watching):
                attached, arrivals = state.attached + 1, state.arrivals + 1
                state = replace(state, attached=attached, arrivals=arrivals)
                self._state.publish(replace(state, watching=state.watching + is_watching))
                self._tasks.start_soon(self._post_when_client_leaves, left, is_watching)
            case messages.ClientLeft(was_watching):
                watching = state.watching - was_watching
                self._state.publish(replace(state, attached=state.attached - 1, watching=watching))
            case messages.RequestWake(reply):
                if self._resources.stop.made:
                    reply.refuse(closing())
                else:
                    self._state.publish(replace(state, wake_pending=True))
                    reply.send(None)
                    await self._start_or_nudge_ci_watch()
            case messages.ClearWake(reply):
                self._state.publish(replace(state, wake_pending=False))
                reply.send(None)
            case messages.StopIfIdle(seen):
                if not (state.attached or state.wake_pending):
                    await self._stop_if_idle(seen)
            case messages.StopIfNoTurn():
                await self._stop_if_no_turn(message)
            case messages.SessionStarted(provider, provider_session_id):
                if endpoint:
                    endpoint.publish_ready(provider, provider_session_id)
            case messages.SocketRebound():
                if endpoint:
                    endpoint.publish_socket()
            case messages.JournalFailed(reason):
                await self._notify(Notice(reason, "journal_off"))
            case _:
                assert_never(message)

    async def _stop_if_idle(self, seen: IdleState) -> None:
        """The three steps at the top of this file. No other message is handled meanwhile."""
        fences = self._resources.fences
        fences.raise_()
        with suppress(ActorGone):  # The session has crashed, and its error stops the host.
            if not fences.tickets and await self._session.ref.ask(ReadIdleState) == seen:
                self._resources.request_stop("idle")
            elif not self._resources.stop.made:
                fences.lower()

    async def _stop_if_no_turn(self, request: messages.StopIfNoTurn) -> None:
        """The same three steps, for commands alone: those who only watch do not count."""
        commands = self._resources.fences.commands
        commands.raise_()
        with suppress(ActorGone):
            is_coming = commands.tickets or self._state.value.wake_pending
            if not (is_coming or (await self._session.ref.ask(ReadIdleState)).has_turn):
                request.reply.send(None)
                self._resources.request_stop(request.cause)
                return
        request.reply.refuse(Refusal("in_turn", "it has been given more work"))
        if not self._resources.stop.made:
            commands.lower()

    async def start_children(self) -> HostHandle:
        """Start everything that uses the session. The listener is last, when all is ready."""
        self._tasks.start_soon(self._post_when_agent_is_ready)
        self._tasks.start_soon(self._post_when_journal_fails)
        host = await self._start_serving()
        await self._start_watchers()
        if endpoint := self._resources.endpoint:
            on_rebound = partial(self._post, messages.SocketRebound())
            listener = await self._resources.tree.start(
                "listener",
                listen,
                endpoint,
                host.accept,
                self._on_endpoint_lost,
                SpareDescriptor(),
                on_rebound,
                on_crash=Restart(),
            )
            self._resources.workers.append(listener)
        return host

    async def _start_serving(self) -> HostHandle:
        resources, config = self._resources, self._config.session
        dispatcher = await resources.tree.start(
            "command dispatcher", run_dispatcher, self._session.ref, resources.fences.commands
        )
        resources.workers.append(dispatcher)
        resources.connections = await resources.tree.start("connections", hold_connections)
        resources.workers.append(resources.connections)
        refs = ConnectionRefs(
            info=config.info,
            host=self._itself,
            host_state=self._state,
            session=self._session,
            dispatcher=dispatcher.value,
            attach_fence=resources.fences.attaches,
            diff_and_check=DiffAndCheck(config.checks, config.checkpointer, config.redactor),
            request_stop=resources.request_stop,
            session_closed=resources.session_closed,
        )
        socket = str(resources.endpoint.listener.path) if resources.endpoint else ""
        return HostHandle(refs, resources.connections.value, socket)

    async def _start_watchers(self) -> None:
        config, session, state = self._config, self._session, self._state
        tree, workers = self._resources.tree, self._resources.workers
        commands = self._resources.fences.commands
        waker = InboxWaker(config.session.launch, self._itself, state, session, commands)
        workers.append(await tree.start("inbox waker", waker.run, on_crash="isolate"))
        if rights := config.session.rights:
            limits = self._resources.limit_watcher = LimitWatcher(rights)
            workers.append(
                await tree.start("limit watcher", limits.run, self._notify, on_crash="isolate")
            )
        if config.notifies:
            notifier = await tree.start(
                "notifier", run_notifier, state, session, config.session.clock, on_crash="isolate"
            )
            workers.append(notifier)
        await self._start_or_nudge_ci_watch()
        if config.idle_limit is not None:
            info = config.session.info
            workers.append(
                await tree.start(
                    "limit record", keep_resume_stored, info, session, on_crash="isolate"
                )
            )
            idle_watcher = await tree.start(
                "idle watcher",
                watch_idleness,
                self._itself,
                state,
                session,
                config.idle_limit,
                on_crash=Restart(),
            )
            workers.append(idle_watcher)

    async def _start_or_nudge_ci_watch(self) -> None:
        """Until there is a forge to ask, the CI watch costs only the test for these two paths."""
        info, resources = self._config.session.info, self._resources
        if self._ci_nudges:
            self._ci_nudges.publish(self._ci_nudges.value + 1)
            return
        has_pull = (pulls_dir() / f"{info.session_id}.json").exists()
        if not (has_pull or runners_dir().exists()):
            return
        from craze.forge.profiles import profile_for

        if (checkout := find_repository(info.workspace)) and (has_pull or profile_for(checkout)):
            from craze.forge.ci_watch import watch_ci  # It imports httpx2.

            self._ci_nudges = Latest(0)
            ci_watch = await resources.tree.start(
                "CI watch",
                watch_ci,
                info.session_id,
                checkout,
                resources.fences.attaches,
                self._ci_nudges,
                on_crash="isolate",
            )
            resources.workers.append(ci_watch)

    async def _notify(self, notice: Notice) -> None:
        await self._session.ref.tell(AppendEvent(NoticeEvent(notice)))

    def _on_endpoint_lost(self, reason: str) -> None:
        if self._config.idle_limit is None:  # The terminal that runs this host still reaches it.
            log.warning("control socket off: %s", reason)
        else:
            self._resources.request_stop(reason)

    async def _post_when_client_leaves(self, left: trio.Event, is_watching: bool) -> None:
        await left.wait()
        await self._post(messages.ClientLeft(is_watching))

    async def _post_when_agent_is_ready(self) -> None:
        agent = "", ""
        while True:
            agent = await self._session.ready_agent.wait_past(agent)
            await self._post(messages.SessionStarted(*agent))

    async def _post_when_journal_fails(self) -> None:
        await self._post(messages.JournalFailed(await self._config.journal_sync.failure.wait()))

    async def _post(self, message: HostMessage) -> None:
        with suppress(ActorGone):  # The host is stopping, and handles no more messages.
            await self._itself.tell(message)
