"""`SessionController`: what every key handler of a session works with.

Handlers are plain functions that take the controller and never wait. They change the view, and pass
anything slow to `enqueue`, which keeps the user's order, or to `spawn`, which does not.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeAlias, TypeVar

import trio

from actors import Latest
from craze.client.mirror import SessionEnded, SessionLost
from craze.client.prompting import remember_prompt
from craze.client.session import RemoteSession, SessionOver
from craze.store.prompt_history import read_history
from craze.store.registry import HostEntry
from craze.tui.actions.runner import ActionRunner
from craze.tui.screens import Dialog, Screen
from craze.tui.state.draft import Draft
from craze.tui.state.session_view import SessionView
from protocol.control.calls import Call
from protocol.control.errors import Refusal
from protocol.errors import ExpectedError
from protocol.transcript.shell_context import ShellRun

R = TypeVar("R")
Job: TypeAlias = Callable[[], Awaitable[object]]
ExitReason: TypeAlias = (
    Literal["quit", "detach", "list", "new"] | HostEntry | SessionEnded | SessionLost
)
"""Why the screen is left: what the user asked for, a session to go to, or how this one ended."""
_MOST_QUEUED_JOBS = 64
_TOO_LATE = ("stale_turn", "already_resolved", "not_in_turn")
"""Refusals that only say that the turn or the ask is already over. They are not shown."""


class SessionController:
    """One session's view, its connection, and the jobs that run for it."""

    def __init__(self, view: SessionView, actions: ActionRunner, tasks: trio.Nursery) -> None:
        self.view, self.actions, self.tasks = view, actions, tasks
        self.screens, self.keys = actions.screens, actions.screens.keys
        self.session = Latest[RemoteSession | None](None)
        self.exit_reason = Latest[ExitReason | None](None)
        self.screen: Screen | None = None
        self.machine = ""
        """The name of the session's machine, unless that is this one."""
        self.shares_files = True
        """The host can read this terminal's attachments."""
        self.history, self.shell = PromptHistory(), ShellState()
        self.pending_prompts = 0
        self.pending_settings = 0
        self.is_in_editor = False
        self.interrupted_at = -1e9
        self._changes = Latest(0)
        self._jobs = 0
        # A full queue means that the host has stopped answering, so `enqueue` refuses the job.
        self._queue, self._queued_jobs = trio.open_memory_channel[Job](_MOST_QUEUED_JOBS)
        tasks.start_soon(self._run_queued_jobs)

    def remember(self, text: str) -> None:
        """Add `text` to the prompt history under this session's id, so that a purge erases it."""
        self.history.remember(text, self.session_id)

    @property
    def session_id(self) -> str:
        """The session's id, or `""` until the host has answered."""
        return self.view.mirror.info.session_id if self.view.mirror else ""

    @property
    def is_local(self) -> bool:
        return self.view.is_local

    @property
    def is_on_screen(self) -> bool:
        return self.screens.current is self.screen

    @property
    def is_busy(self) -> bool:
        """Whether a turn is running, or a prompt from this terminal is about to start one."""
        view = self.view
        return view.phase == "ready" and (view.model.running or self.pending_prompts > 0)

    @property
    def is_idle(self) -> bool:
        """Whether the session has started or failed, with no turn running and no job left."""
        view = self.view
        return view.phase in ("ready", "failed") and not (self._jobs or view.model.running)

    def invalidate(self) -> None:
        """Ask for a redraw, and wake the tasks that wait in `until`."""
        self._changes.publish(0)
        self.screens.invalidate()

    async def until(self, holds: Callable[[], object]) -> None:
        """Wait until `holds()` is true. It is checked after each `invalidate`."""
        await self._changes.wait_for(lambda _: holds())

    def flash(self, text: str) -> None:
        """Show `text` in the status row for a moment."""
        self.view.flash(text, self.screens.now())
        self.invalidate()

    def leave(self, exit_reason: ExitReason) -> None:
        """Ask the main loop to leave this session's screen."""
        if exit_reason in ("list", "new"):
            self.screens.expect_screen()
        self.exit_reason.publish(exit_reason)

    def enqueue(self, job: Job) -> bool:
        """Run `job` after every job enqueued earlier, so that a cancel never overtakes its prompt.

        Return False, and tell the user, if the queue is full.
        """
        try:
            self._queue.send_nowait(job)
        except trio.WouldBlock:
            self.flash("the session is not answering")
            return False
        self._jobs += 1
        return True

    def send(self, call: Call[object]) -> None:
        """Enqueue a call whose reply is not needed."""
        self.enqueue(partial(self.call, call))

    def spawn(self, job: Job) -> None:
        """Run `job` at once, beside the queue. It is cancelled when the session is left."""
        self._jobs += 1
        self.tasks.start_soon(self._run_job, job)

    def ask(self, dialog: Dialog[R], then: Callable[[R], object] = lambda _: None) -> None:
        """Open `dialog`, and call `then` with its outcome unless it is dismissed."""
        dialog.then = then
        self.screens.open(dialog)

    async def call(self, call: Call[R]) -> R:
        """Send `call` and return its reply, waiting for the connection first if need be."""
        session = await self.session.wait_for(bool)
        assert session
        return await session.call(call)

    async def _run_queued_jobs(self) -> None:
        async for job in self._queued_jobs:
            await self._run_job(job)

    async def _run_job(self, job: Job) -> None:
        """Run `job`, and show its error in the transcript."""
        try:
            await job()
        except SessionOver:
            pass  # The main loop reports the end of the session.
        except ExpectedError as error:
            if not (isinstance(error, Refusal) and error.reason in _TOO_LATE):
                self.view.show_error(str(error))
        self._jobs -= 1
        self.invalidate()


@dataclass
class PromptHistory:
    """Steps through earlier prompts in the composer."""

    _prompts: list[str] = field(default_factory=list)
    """While stepping: the user's own draft, and then the history, newest first."""
    _index: int = 0

    def remember(self, text: str, session_id: str) -> None:
        self._prompts, self._index = [], 0
        if text.strip():
            remember_prompt(text, session_id)

    def is_showing(self, draft: Draft) -> bool:
        """Return whether the draft is an earlier prompt that has not been edited."""
        return self._index > 0 and self._prompts[self._index] == draft.text

    def step(self, draft: Draft, back: int) -> None:
        """Show an older (1) or newer (-1) prompt. An edited one counts as a new draft."""
        if not self.is_showing(draft):
            earlier = [text for text in read_history() if text != draft.text] if back > 0 else []
            self._prompts, self._index = [draft.text, *earlier], 0
        if 0 <= self._index + back < len(self._prompts):
            self._index += back
            draft.set(self._prompts[self._index])


@dataclass
class ShellState:
    """The state of `!` commands."""

    running: trio.CancelScope | None = None
    unsent: tuple[ShellRun, ...] = ()
    """Results that will go to the agent with the next prompt."""
