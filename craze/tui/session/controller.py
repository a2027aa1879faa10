"""A seat at one session: its view, and the means to act on it from a key handler.

Handlers are plain functions of a seat, and never wait. They hand what takes time to `order`, which
keeps the user's order, or to `spawn`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeAlias, TypeVar

import trio

from actors import Latest
from craze.client.mirror import SessionEnded, SessionLost
from craze.client.session import RemoteSession, SessionOver
from craze.store.prompt_history import add_to_history, read_history
from craze.tui.screens import Dialog, Screen, ScreenManager
from craze.tui.state.draft import Draft
from craze.tui.state.session_view import SessionView
from protocol.control.calls import Call
from protocol.control.errors import Refusal
from protocol.errors import ExpectedError
from protocol.transcript.shell_context import ShellRun

R = TypeVar("R")
Job: TypeAlias = Callable[[], Awaitable[object]]
ExitReason: TypeAlias = Literal["quit", "detach", "list", "new"] | SessionEnded | SessionLost
_MOST_QUEUED_JOBS = 64
_TOO_LATE = ("stale_turn", "already_resolved", "not_in_turn")


@dataclass
class PromptHistory:
    _prompts: list[str] = field(default_factory=list)
    """While stepping: the draft that was there, then the history, newest first."""
    _index: int = 0

    def remember(self, text: str, session_id: str) -> None:
        self._prompts, self._index = [], 0
        if text.strip():
            add_to_history(text, session_id)

    def is_showing(self, draft: Draft) -> bool:
        return self._index > 0 and self._prompts[self._index] == draft.text

    def step(self, draft: Draft, back: int) -> None:
        """An edited prompt counts as a new draft, which stepping forward comes back to."""
        if not self.is_showing(draft):
            earlier = [text for text in read_history() if text != draft.text] if back > 0 else []
            self._prompts, self._index = [draft.text, *earlier], 0
        if 0 <= self._index + back < len(self._prompts):
            self._index += back
            draft.set(self._prompts[self._index])


@dataclass
class ShellState:
    running: trio.CancelScope | None = None
    unsent: tuple[ShellRun, ...] = ()
    """Results that the next message carries to the agent."""


class SessionController:
    def __init__(self, view: SessionView, screens: ScreenManager, tasks: trio.Nursery) -> None:
        self.view, self.screens, self.keys, self.tasks = view, screens, screens.keys, tasks
        self.session = Latest[RemoteSession | None](None)
        self.exit_reason = Latest[ExitReason | None](None)
        self.screen: Screen | None = None
        self.is_local = True
        """The workspace is on this machine."""
        self.shares_files = True
        """The host can read this terminal's attachments."""
        self.history, self.shell = PromptHistory(), ShellState()
        self.pending_prompts = 0
        self.pending_settings = 0
        self.is_in_editor = False
        self.interrupted_at = -1e9
        self._changes = Latest(0)
        self._jobs = 0
        # When this is full the host has stopped answering, and the key is refused.
        self._queue, self._queued_jobs = trio.open_memory_channel[Job](_MOST_QUEUED_JOBS)
        tasks.start_soon(self._run_queued_jobs)

    def remember(self, text: str) -> None:
        """Add to the prompt history, under this session, so that a purge erases it."""
        self.history.remember(text, self.session_id)

    @property
    def session_id(self) -> str:
        """Empty until the host has answered."""
        return self.view.mirror.info.session_id if self.view.mirror else ""

    @property
    def is_on_screen(self) -> bool:
        return self.screens.current is self.screen

    @property
    def is_busy(self) -> bool:
        """A turn is running, or a prompt of ours is about to start one."""
        view = self.view
        return view.phase == "ready" and (view.model.running or self.pending_prompts > 0)

    @property
    def is_idle(self) -> bool:
        """The start is over, nothing runs, and all that the user asked for has been done."""
        view = self.view
        return view.phase in ("ready", "failed") and not (self._jobs or view.model.running)

    def invalidate(self) -> None:
        self._changes.publish(0)
        self.screens.invalidate()

    async def until(self, holds: Callable[[], object]) -> None:
        """Wait for something to be true of the view."""
        await self._changes.wait_for(lambda _: holds())

    def flash(self, text: str) -> None:
        self.view.flash(text, self.screens.now())
        self.invalidate()

    def leave(self, exit_reason: ExitReason) -> None:
        if exit_reason in ("list", "new"):
            self.screens.expect_screen()
        self.exit_reason.publish(exit_reason)

    def enqueue(self, job: Job) -> bool:
        """Run `job` after every earlier order, so that a cancel never overtakes its prompt."""
        try:
            self._queue.send_nowait(job)
        except trio.WouldBlock:
            self.flash("the session is not answering")
            return False
        self._jobs += 1
        return True

    def send(self, call: Call[object]) -> None:
        self.enqueue(partial(self.call, call))

    def spawn(self, job: Job) -> None:
        """Run `job` beside the orders. It ends with the seat."""
        self._jobs += 1
        self.tasks.start_soon(self._run_job, job)

    def ask(self, dialog: Dialog[R], then: Callable[[R], object] = lambda _: None) -> None:
        """Open `dialog`, and call `then` with its outcome unless it is dismissed."""
        dialog.then = then
        self.screens.open(dialog)

    async def call(self, call: Call[R]) -> R:
        session = await self.session.wait_for(bool)
        assert session
        return await session.call(call)

    async def _run_queued_jobs(self) -> None:
        async for job in self._queued_jobs:
            await self._run_job(job)

    async def _run_job(self, job: Job) -> None:
        try:
            await job()
        except SessionOver:
            pass  # The departure says so.
        except ExpectedError as error:
            if not (isinstance(error, Refusal) and error.reason in _TOO_LATE):
                self.view.show_error(str(error))
        self._jobs -= 1
        self.invalidate()
