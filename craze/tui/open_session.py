"""One session held open: launched or joined, followed, and let go or ended."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import trio

from actors import Started, open_tasks
from craze.client.host_starter import StartedHost
from craze.client.launcher import Opened
from craze.client.mirror import SessionLost, Update
from craze.client.session import RemoteSession, SessionOver, open_session
from craze.errors import Failure
from craze.store.index import saved_row
from craze.store.paths import namespace
from craze.store.registry import HostEntry
from craze.tui.desktop.files import git_branch
from craze.tui.display import ScreenManager
from craze.tui.session.controller import SessionController
from craze.tui.session.screen import SessionScreen
from craze.tui.state.updates import ViewUpdater, fail_start
from craze.tui.state.view import Phase, SessionView
from protocol.control import events as ev
from protocol.control.commands import Stop
from protocol.control.launch import LaunchSpec
from protocol.control.notifications import EventArrived
from protocol.errors import ExpectedError
from protocol.frozen import frozen

_STOP_SECONDS = 2
Watcher: TypeAlias = Callable[[SessionView], None]


@frozen
class SessionTarget:
    """A session to open, and what can be shown of it before it answers."""

    open: Callable[[], Opened]
    workspace: str
    provider: str = ""
    phase: Phase = "starting"
    machine: str = ""
    """Its name in the config, or `""` for this one."""
    shares_files: bool = True


def shares_files(entry: HostEntry) -> bool:
    """Whether a host has this craze directory, and so can read its attachments."""
    return Path(entry.socket).parent.name == namespace()


def _saved_launch(session_id: str) -> LaunchSpec:
    with suppress(Failure):  # A host runs without the index, and so does its view.
        if row := saved_row(session_id):
            return row.saved_launch
    return LaunchSpec()


class OpenSession:
    """`run` is its task. Stopping that only lets go of the session, unless it never came up."""

    seat: SessionController
    scene: SessionScreen

    def __init__(
        self, stage: ScreenManager, view: SessionView, to: SessionTarget, watcher: Watcher
    ) -> None:
        self.view, self.destination = view, to
        self.launched: StartedHost | None = None
        self.failure: ExpectedError | None = None
        """Why no host could be reached."""
        self.is_over = False
        self.own_launch = LaunchSpec()
        """How the session was started, if it is this machine's. A joined one may be confined."""
        self._stage, self._watcher, self._follower = stage, watcher, ViewUpdater(view)
        self._revision = 0

    @property
    def key(self) -> str:
        """The session's in the list, once the host has answered."""
        mirror = self.view.mirror
        return f"{self.destination.machine}/{mirror.info.session_id}" if mirror else ""

    async def run(self, started: Started[None]) -> None:
        async with open_tasks() as tasks:
            self.seat = seat = SessionController(self.view, self._stage, tasks)
            self.scene = seat.scene = SessionScreen(seat)
            seat.is_local = not self.destination.machine
            seat.shares_files = seat.is_local and self.destination.shares_files
            self._read_branch()
            started(None)
            if self.view.phase == "unstarted":
                await seat.until(lambda: self.view.held)
                self.view.phase, self.view.opened_at = "starting", self._stage.now()
            try:
                await self._follow()
            except ExpectedError as error:
                self._fail(error)
            await trio.sleep_forever()

    async def reached(self) -> None:
        """Wait until the host answers, or raise why it did not."""
        await self.seat.until(lambda: self.seat.session.value or self.failure)
        if self.failure:
            raise self.failure

    async def end(self) -> str:
        """Ask the host to stop. Returns what the user must be told, if anything."""
        session, launched = self.seat.session.value, self.launched
        if not (session and launched) or self.is_over or (launched.spawned and not launched.kept):
            return ""
        if launched.in_process:
            return ""
        if not self.view.can.stop:
            return "that session runs in an older craze; close it there"
        why = await self._stop(session)
        return f"the session may still be running: {why}" if why else ""

    async def _stop(self, session: RemoteSession) -> str:
        async def give_up_at_a_second_quit() -> None:
            await self.seat.departure.wait_for(lambda departure: departure == "quit")
            patience.cancel()

        why = "it did not answer"
        with trio.move_on_after(_STOP_SECONDS) as patience:
            self.seat.tasks.start_soon(give_up_at_a_second_quit)
            try:
                await session.call(Stop())
                why = ""
                await session.over()
            except ExpectedError as error:
                has_ended = isinstance(error, SessionOver) and not isinstance(
                    error.ending, SessionLost
                )
                why = "" if has_ended else str(error)
        return why

    async def _follow(self) -> None:
        view = self.view
        async with (
            self.destination.open() as launched,
            open_session(launched.dialer, "tui") as session,
        ):
            info = session.row
            if self.seat.is_local:
                self.own_launch = await trio.to_thread.run_sync(_saved_launch, info.session_id)
            self.launched, view.mirror = launched, session.mirror
            view.workspace, view.provider = info.workspace, info.provider.name
            view.outlives_us, view.first_prompt = not launched.in_process, info.title
            if info.start_failed:
                fail_start(view, info.start_err)
            elif info.last_turn and info.last_turn.outcome == "failed":
                view.error = info.last_turn.err
            await session.attach(self._observe, when="now")
            self.seat.session.publish(session)
            self._read_branch()
            self.seat.touch()
            ending = await session.over()
            self.is_over = True
            if view.phase != "failed":
                self.seat.leave(ending)

    def _observe(self, update: Update) -> None:
        view = self.view
        self._follower.take(update, self._stage.now())
        if self.launched and view.phase == "ready":
            self.launched.keep()
        if view.model.main.revision != self._revision and not self.scene.pointer.is_selecting:
            self._revision, view.main_viewport.selection = view.model.main.revision, None
        event = update.event if isinstance(update, EventArrived) else None
        if not isinstance(event, ev.TextEvent | ev.ThoughtEvent):
            self._take_news(event)
        self.seat.touch()

    def _take_news(self, event: ev.Event | None) -> None:
        if isinstance(event, ev.TurnEvent):
            self._read_branch()
        self._watcher(self.view)

    def _read_branch(self) -> None:
        self.view.branch = git_branch(self.view.workspace) if self.seat.is_local else ""

    def _fail(self, error: ExpectedError) -> None:
        self.failure, self.is_over = error, True
        if self.view.phase != "failed":
            fail_start(self.view, str(error))
        self._watcher(self.view)
        self.seat.touch()
