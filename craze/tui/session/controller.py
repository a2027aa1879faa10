"""A seat at one session: its view, and the means to act on it from a key handler.

Handlers are plain functions of a seat, and never wait. They hand what takes time to `order`, which
keeps the user's order, or to `spawn`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias, TypeVar

import trio

from actors import Latest
from craze.client.mirror import SessionEnded, SessionLost
from craze.client.session import RemoteSession, SessionOver
from craze.tui.display import Dialog, Screen, ScreenManager
from craze.tui.state.history import PromptHistory
from craze.tui.state.view import SessionView
from protocol.control.calls import Call
from protocol.control.errors import Refusal
from protocol.errors import ExpectedError
from protocol.transcript.shell_context import ShellRun

R = TypeVar("R")
Job: TypeAlias = Callable[[], Awaitable[object]]
Departure: TypeAlias = Literal["quit", "detach", "list", "new"] | SessionEnded | SessionLost
_WAITING_ORDERS = 64
_TOO_LATE = ("stale_turn", "already_resolved", "not_in_turn")


@dataclass
class Shell:
    running: trio.CancelScope | None = None
    unsent: tuple[ShellRun, ...] = ()
    """Results that the next message carries to the agent."""


class SessionController:
    def __init__(self, view: SessionView, stage: ScreenManager, tasks: trio.Nursery) -> None:
        self.view, self.stage, self.keys, self.tasks = view, stage, stage.keys, tasks
        self.session = Latest[RemoteSession | None](None)
        self.departure = Latest[Departure | None](None)
        self.scene: Screen | None = None
        self.is_local = True
        """The workspace is on this machine."""
        self.shares_files = True
        """The host can read this terminal's attachments."""
        self.recall, self.shell = PromptHistory(), Shell()
        self.prompts_on_the_way = 0
        self.settings_on_the_way = 0
        self.is_in_editor = False
        self.interrupted_at = -1e9
        self._changes = Latest(0)
        self._jobs = 0
        # When this is full the host has stopped answering, and the key is refused.
        self._orders, self._pending = trio.open_memory_channel[Job](_WAITING_ORDERS)
        tasks.start_soon(self._carry_out_orders)

    def remember(self, text: str) -> None:
        """Add to the prompt history, under this session, so that a purge erases it."""
        self.recall.remember(text, self.session_id)

    @property
    def session_id(self) -> str:
        """Empty until the host has answered."""
        return self.view.mirror.info.session_id if self.view.mirror else ""

    @property
    def is_on_stage(self) -> bool:
        return self.stage.scene is self.scene

    @property
    def is_busy(self) -> bool:
        """A turn is running, or a prompt of ours is about to start one."""
        view = self.view
        return view.phase == "ready" and (view.model.running or self.prompts_on_the_way > 0)

    @property
    def is_idle(self) -> bool:
        """The start is over, nothing runs, and all that the user asked for has been done."""
        view = self.view
        return view.phase in ("ready", "failed") and not (self._jobs or view.model.running)

    def touch(self) -> None:
        self._changes.publish(0)
        self.stage.touch()

    async def until(self, holds: Callable[[], object]) -> None:
        """Wait for something to be true of the view."""
        await self._changes.wait_for(lambda _: holds())

    def flash(self, text: str) -> None:
        self.view.flash(text, self.stage.now())
        self.touch()

    def leave(self, departure: Departure) -> None:
        if departure in ("list", "new"):
            self.stage.expect_scene()
        self.departure.publish(departure)

    def order(self, job: Job) -> bool:
        """Run `job` after every earlier order, so that a cancel never overtakes its prompt."""
        try:
            self._orders.send_nowait(job)
        except trio.WouldBlock:
            self.flash("the session is not answering")
            return False
        self._jobs += 1
        return True

    def send(self, call: Call[object]) -> None:
        self.order(partial(self.call, call))

    def spawn(self, job: Job) -> None:
        """Run `job` beside the orders. It ends with the seat."""
        self._jobs += 1
        self.tasks.start_soon(self._reporting, job)

    def ask(self, dialog: Dialog[R], then: Callable[[R], object] = lambda _: None) -> None:
        """Open `dialog`, and call `then` with its outcome unless it is dismissed."""
        dialog.then = then
        self.stage.open(dialog)

    async def call(self, call: Call[R]) -> R:
        session = await self.session.wait_for(bool)
        assert session
        return await session.call(call)

    async def _carry_out_orders(self) -> None:
        async for job in self._pending:
            await self._reporting(job)

    async def _reporting(self, job: Job) -> None:
        try:
            await job()
        except SessionOver:
            pass  # The departure says so.
        except ExpectedError as error:
            if not (isinstance(error, Refusal) and error.reason in _TOO_LATE):
                self.view.complain(str(error))
        self._jobs -= 1
        self.touch()
