"""The host actor: it starts the tree, and owns the one stop sequence."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import field, replace
from functools import partial

import trio

from actors import (
    ActorGone,
    Child,
    Fence,
    Restart,
    Started,
    StopRequest,
    StopStep,
    Supervisor,
    open_supervisor,
    stop_in_order,
)
from craze.host.attached_clients import AttachedClients
from craze.host.command_dispatcher import run_dispatcher
from craze.host.connection import run_connection
from craze.host.context import HostContext
from craze.host.diff_and_check import DiffAndCheck
from craze.host.endpoint import HostEndpoint
from craze.host.idle_watcher import watch_idleness
from craze.host.inbox_waker import run_inbox_waker
from craze.host.journal_sync import JournalSync
from craze.host.notifier import run_notifier
from craze.server.listener import SpareDescriptor, hold_connections, listen
from craze.session.actor import SessionHandle, run_session
from craze.session.config import SessionConfig
from craze.session.messages import AppendEvent, Close
from craze.store.journal_lines import DiagNote
from craze.store.paths import runners_dir
from craze.workspace.repository import find_repository
from protocol.control.errors import Refusal
from protocol.control.events import Notice, NoticeEvent
from protocol.frozen import frozen

log = logging.getLogger(__name__)


@frozen(kw_only=True)
class HostConfig:
    session: SessionConfig
    keeper: JournalSync
    doorway: HostEndpoint | None = None
    """With none, clients come only through `Host.accept`."""
    idle_limit: float | None = None
    """With none, the host lives as long as whoever opened it."""
    notifies: bool = False
    stop: StopRequest = field(default_factory=StopRequest)


class Host:
    """Made by `open_host`."""

    session: SessionHandle

    def __init__(self, plan: HostConfig) -> None:
        self.stop = plan.stop
        self._plan = plan
        self._commands, self._attaches = Fence(), Fence()

    async def accept(self, stream: trio.abc.Stream) -> None:
        """Serve a client. A crash in doing so costs that client its connection, and no more."""
        if self._services.session_closed.is_set():
            return await trio.aclose_forcefully(stream)
        await self._connections.value.start(
            "connection", run_connection, self._services, stream, on_crash="isolate"
        )

    def request_stop(self, cause: str) -> None:
        """Refuse new work from this instant. The stop itself is `open_host`'s to run."""
        self._attaches.raise_()
        self._commands.raise_()
        if self._plan.doorway:
            self._plan.doorway.announce(stopping=True)
        self.stop.make(cause)

    async def _start(self, tree: Supervisor) -> None:
        plan, launch = self._plan, self._plan.session.launch
        await tree.start("journal", plan.keeper.run)
        session = await tree.start(
            "session", run_session, replace(plan.session, wakes=self._commands), None
        )
        self.session = session.value
        registrar = await tree.start("registrar", run_dispatcher, self.session.ref, self._commands)
        self._services = HostContext(
            info=plan.session.info,
            session=self.session,
            registrar=registrar.value,
            audience=AttachedClients(self.session.changes),
            attaches=self._attaches,
            files=DiffAndCheck(
                plan.session.checks, plan.session.recording, launch.sandbox is not None
            ),
            request_stop=self.request_stop,
            session_closed=trio.Event(),
            redactor=plan.session.redactor,
        )
        self._connections: Child[Supervisor] = await tree.start("connections", hold_connections)
        await tree.start("journal news", self._pass_on_journal_failure)
        served = self._services, self._commands, bool(launch.resume)
        await tree.start("postman", run_inbox_waker, *served, on_crash="isolate")
        if plan.notifies:
            await tree.start(
                "herald", run_notifier, self._services, plan.session.clock, on_crash="isolate"
            )
        if runners_dir().exists():  # Until a forge is connected, this is all that it costs.
            await self._start_ci_watch(tree)
        if plan.idle_limit is not None:
            watched = self._services, (self._attaches, self._commands), self.stop, plan.idle_limit
            await tree.start("idle watcher", watch_idleness, *watched, on_crash=Restart())
        if plan.doorway:
            await tree.start(
                "listener",
                listen,
                plan.doorway,
                self.accept,
                self._lose_doorway,
                SpareDescriptor(),
                on_crash=Restart(),
            )

    async def _start_ci_watch(self, tree: Supervisor) -> None:
        from craze.forge.profiles import profile_for

        info = self._plan.session.info
        if (checkout := find_repository(info.workspace)) and (profile := profile_for(checkout)):
            from craze.forge.ci_watch import watch_ci

            watched = info.session_id, checkout, profile, self._commands
            await tree.start("CI watch", watch_ci, *watched, on_crash="isolate")

    def _stop_steps(self) -> list[StopStep]:
        """The supervisor then ends what is left, last started first: the agent, and the journal."""
        return [
            StopStep("fences", partial(self.request_stop, "closed")),
            StopStep("note", self._note_stop),
            StopStep("session", self._close_session),
            StopStep("owed replies", self._services.session_closed.set),
            StopStep("connections", self._connections.value.join),
        ]

    def _note_stop(self) -> None:
        log.info("stopping: %s", self.stop.cause)
        self._plan.keeper.journal.write_note(
            DiagNote(kind="host_stop", fields={"cause": self.stop.cause})
        )

    async def _close_session(self) -> None:
        with suppress(ActorGone):
            try:
                await self.session.ref.ask(Close, self.stop.cause == "session.stop")
            except Refusal as refusal:
                log.warning("%s", refusal)

    def _lose_doorway(self, why: str) -> None:
        if self._plan.idle_limit is None:
            log.warning("control socket off: %s", why)
        else:
            self.request_stop(why)

    async def _pass_on_journal_failure(self, started: Started[None]) -> None:
        started(None)
        why = await self._plan.keeper.failure.wait()
        await self.session.ref.tell(AppendEvent(NoticeEvent(Notice(why, "journal_off"))))


@asynccontextmanager
async def open_host(plan: HostConfig) -> AsyncIterator[Host]:
    """Serve for the length of the block, which should end once `host.stop` is made.

    However the block ends, a crash in the tree included, the stop sequence runs once.
    """
    host = Host(plan)
    async with open_supervisor() as tree:
        await host._start(tree)
        try:
            yield host
        finally:
            await stop_in_order(host._stop_steps())
