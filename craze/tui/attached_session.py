"""The connection to one session: starting or joining its host, following it, and stopping it."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias

import trio

from actors import Started, move_on_when, open_tasks
from craze.client.host_starter import StartedHost
from craze.client.machines.machine import LOCAL, find_machine
from craze.client.mirror import SessionLost, Update
from craze.client.session import RemoteSession, SessionOver, open_session
from craze.client.tui_launcher import Opened
from craze.errors import Failure
from craze.fleet.any_machine import mark_read_on
from craze.store.config import load_config
from craze.store.index import saved_row
from craze.store.paths import namespace
from craze.store.registry import HostEntry
from craze.tui.actions.runner import ActionRunner
from craze.tui.desktop.files import git_branch
from craze.tui.session.controller import SessionController
from craze.tui.session.screen import SessionScreen
from craze.tui.state.session_view import Phase, SessionView
from craze.tui.state.updates import ViewUpdater, fail_start
from protocol.control import events as ev
from protocol.control.commands import Stop
from protocol.control.launch import LaunchSpec
from protocol.control.notifications import EventArrived
from protocol.errors import ExpectedError
from protocol.frozen import frozen

_STOP_SECONDS = 2
StatusListener: TypeAlias = Callable[[SessionView], None]


@frozen
class SessionTarget:
    """How to open a session, and what the screen can show of it before its host answers."""

    open: Callable[[], Opened]
    workspace: str
    provider: str = ""
    phase: Phase = "starting"
    machine: str = ""
    """The machine's name in the config, or `""` for this machine."""
    shares_files: bool = True
    """Whether the host can read the attachments that this terminal saves."""


def shares_files(entry: HostEntry) -> bool:
    """Return whether a host uses this craze directory, and so can read its attachments."""
    return Path(entry.socket).parent.name == namespace()


def _saved_launch(session_id: str) -> LaunchSpec:
    with suppress(Failure):  # A session can be shown even if the index cannot be read.
        if row := saved_row(session_id):
            return row.saved_launch
    return LaunchSpec()


class AttachedSession:
    """A session that this terminal is attached to, with its view, controller and screen.

    `run` is its task. Cancelling that task detaches and leaves the host running, unless the host
    was started here and never became ready. `end` stops the host.
    """

    controller: SessionController
    screen: SessionScreen

    def __init__(
        self,
        actions: ActionRunner,
        view: SessionView,
        target: SessionTarget,
        on_status: StatusListener,
    ) -> None:
        self.view, self.target = view, target
        self.launched: StartedHost | None = None
        self.failure: ExpectedError | None = None
        """Why no host could be reached."""
        self.is_over = False
        self.own_launch = LaunchSpec()
        """How the session was started, if it is this machine's. A joined one may be confined."""
        self._actions, self._screens = actions, actions.screens
        self._on_status, self._updater = on_status, ViewUpdater(view)
        self._revision = 0

    @property
    def key(self) -> str:
        """The session's key in the session list, or `""` until the host has answered."""
        mirror = self.view.mirror
        return f"{self.target.machine}/{mirror.info.session_id}" if mirror else ""

    async def run(self, started: Started[None]) -> None:
        """Build the screen, connect, and follow the session until cancelled.

        The task outlives the connection, so that the user can still read a failed session.
        """
        async with open_tasks() as tasks:
            self.controller = controller = SessionController(self.view, self._actions, tasks)
            self.screen = controller.screen = SessionScreen(controller)
            controller.machine = self.target.machine
            controller.shares_files = controller.is_local and self.target.shares_files
            self._read_branch()
            started(None)
            if self.view.phase == "unstarted":
                await controller.until(lambda: self.view.held)
                self.view.phase, self.view.opened_at = "starting", self._screens.now()
            try:
                await self._follow()
            except ExpectedError as error:
                self._fail(error)
            await trio.sleep_forever()

    async def wait_connected(self) -> None:
        """Wait until the host answers. Raises the error if it could not be reached."""
        await self.controller.until(lambda: self.controller.session.value or self.failure)
        if self.failure:
            raise self.failure

    def mark_read_if_shown(self) -> None:
        """Record that the user has seen the finished turns. Behind the list, they have not."""

        async def mark(session_id: str) -> None:
            with suppress(Failure):
                name = self.target.machine
                await mark_read_on(find_machine(name, load_config()) if name else LOCAL, session_id)

        if (mirror := self.view.mirror) and self._screens.current is self.screen:
            self.controller.tasks.start_soon(mark, mirror.info.session_id)

    async def end(self) -> str | None:
        """Ask the host to stop. Return a warning for the user if it may still be running.

        A host that runs in this process, or that never became ready, ends with `run` instead.
        """
        session, launched = self.controller.session.value, self.launched
        if not (session and launched) or self.is_over or (launched.spawned and not launched.kept):
            return None
        if launched.in_process:
            return None
        if not self.view.can.stop:
            return "that session runs in an older craze; close it there"
        why = await self._stop(session)
        return f"the session may still be running: {why}" if why else None

    async def _stop(self, session: RemoteSession) -> str | None:
        """Send `Stop`, and wait briefly for the end. Return why it failed, or None.

        A second quit key ends the wait.
        """
        second_quit = partial(self.controller.exit_reason.wait_for, lambda why: why == "quit")
        failure: str | None = "it did not answer"
        with trio.move_on_after(_STOP_SECONDS):
            async with move_on_when(second_quit):
                try:
                    await session.call(Stop())
                    failure = None
                    await session.over()
                except SessionOver as over:
                    failure = str(over) if isinstance(over.ending, SessionLost) else None
                except ExpectedError as error:
                    failure = str(error)
        return failure

    async def _follow(self) -> None:
        """Connect to the host, and apply its updates to the view until the session is over."""
        view = self.view
        async with (
            self.target.open() as launched,
            open_session(launched.dialer, "tui") as session,
        ):
            info = session.row
            if self.controller.is_local:
                self.own_launch = await trio.to_thread.run_sync(_saved_launch, info.session_id)
            self.launched, view.mirror = launched, session.mirror
            view.workspace, view.provider = info.workspace, info.provider.name
            view.is_detached, view.first_prompt = not launched.in_process, info.title
            if info.start_failed:
                fail_start(view, info.start_err)
            elif info.last_turn and info.last_turn.outcome == "failed":
                view.error = info.last_turn.err
            await session.attach(self._on_update, when="now")
            self.controller.session.publish(session)
            self._read_branch()
            self.mark_read_if_shown()
            self.controller.invalidate()
            ending = await session.over()
            self.is_over = True
            if view.phase != "failed":
                self.controller.leave(ending)

    def _on_update(self, update: Update) -> None:
        view = self.view
        self._updater.handle(update, self._screens.now())
        if self.launched and view.phase == "ready":
            self.launched.keep()
        if view.model.main.revision != self._revision and not self.screen.mouse.is_selecting:
            self._revision, view.main_viewport.selection = view.model.main.revision, None
        event = update.event if isinstance(update, EventArrived) else None
        if not isinstance(event, ev.TextEvent | ev.ThoughtEvent):
            self._on_change(event)
        self.controller.invalidate()

    def _on_change(self, event: ev.Event | None) -> None:
        """Handle any update but streamed text, which is too frequent to do this for."""
        if isinstance(event, ev.TurnEvent):
            self._read_branch()
        if isinstance(event, ev.TurnEvent | ev.ForeignTurnEvent):
            self.mark_read_if_shown()
        self._on_status(self.view)

    def _read_branch(self) -> None:
        self.view.branch = git_branch(self.view.workspace) if self.controller.is_local else ""

    def _fail(self, error: ExpectedError) -> None:
        self.failure, self.is_over = error, True
        if self.view.phase != "failed":
            fail_start(self.view, str(error))
        self._on_status(self.view)
        self.controller.invalidate()
