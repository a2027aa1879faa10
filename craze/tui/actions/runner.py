"""`ActionRunner`: starts the commands that act on a session, and tells the user how they go."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeAlias

import trio

from actors import move_on_when, open_tasks
from craze.client.tui_launcher import Launcher
from craze.errors import Failure
from craze.system.files import os_error_text
from craze.tui.dialogs.action import ActionDialog, status_line
from craze.tui.dialogs.picker import Picker
from craze.tui.frame import RenderContext
from craze.tui.screens import ScreenManager
from craze.tui.state.action import ActionOutcome, Proposal, SessionAction
from craze.tui.state.popups import MenuItem
from craze.tui.text.spans import Line
from protocol.errors import ExpectedError

OnOutcome: TypeAlias = Callable[[ActionOutcome], object]
_MOST_STATUS_ROWS = 3
_READING_SECONDS = 8


class ActionRunner:
    """Its actions run in the TUI's own tasks, so leaving a session or the list cancels none."""

    def __init__(
        self, screens: ScreenManager, launcher: Launcher | None = None, *, must_keep: bool = False
    ) -> None:
        """Only `/fork` needs the launcher. With `must_keep`, a landing stops no session."""
        self.screens, self._launcher, self._must_keep = screens, launcher, must_keep
        self.acted_on: set[str] = set()
        """The ids of the sessions that an action has worked on, and so may have ended."""
        self._unseen: list[SessionAction] = []
        """The actions that run, or that ended while their dialog was hidden."""
        self._tasks: trio.Nursery | None = None
        self._is_in_a_program = False
        screens.status_lines = self._status_lines

    @property
    def running(self) -> list[SessionAction]:
        return [action for action in self._unseen if action.is_running]

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Let actions run for the length of the block."""
        async with open_tasks() as self._tasks:
            yield

    def run(
        self,
        name: str,
        session_id: str,
        argument: str = "",
        then: OnOutcome = lambda _: None,
        *,
        machine: str = "",
    ) -> None:
        """Begin the command `name` on a session of `machine`, or of this one, without waiting.

        Raises `Failure` for a bad `argument`. `then` gets the outcome, if there is one.
        """
        from craze.tui.actions import table  # It loads SQLite and all of the landing code.

        assert self._tasks
        flags, action = table.parse_flags(name, argument), SessionAction(name, session_id)
        if name in table.PROGRAMS:
            if not self._is_in_a_program:  # One read can bring the command twice.
                self._is_in_a_program = True
                program = partial(table.run_program, name, session_id, self.screens)
                self._tasks.start_soon(self._run_program, action, program, then)
            return
        earlier = next(
            (a for a in self._unseen if (a.name, a.session_id) == (name, session_id)), None
        )
        if earlier and earlier.is_running:
            self.screens.open(ActionDialog(self.screens.keys, earlier))
            return
        if earlier:
            self._unseen.remove(earlier)
            if earlier.outcome and earlier.outcome.is_failure:
                action.earlier_failure = earlier.outcome
        action.changed_at = self.screens.now()
        self.screens.open(dialog := ActionDialog(self.screens.keys, action))
        propose = partial(
            table.propose, action, flags, self._launcher, must_keep=self._must_keep, machine=machine
        )
        self._tasks.start_soon(self._ask_and_run, dialog, propose, then)

    async def may_quit(self) -> bool:
        """If quitting would stop an action halfway, ask the user first."""
        if not self.running:
            return True
        names = ", ".join(dict.fromkeys(f"/{action.name}" for action in self.running))
        rows = [MenuItem("stay", "Stay until it ends"), MenuItem("quit", "Stop it, and quit")]
        choice = await self.screens.ask(Picker(self.screens.keys, f"{names} is running", rows))
        return choice is not None and choice.id == "quit"

    async def _ask_and_run(
        self, dialog: ActionDialog, propose: Callable[[], Awaitable[Proposal]], then: OnOutcome
    ) -> None:
        action = dialog.action
        outcome = ActionOutcome(f"stopped; /{action.name} tries again", is_failure=True)
        try:
            async with move_on_when(dialog.closed.wait):
                action.proposal = await propose()
                self.screens.invalidate()
                await action.agreed.wait()
            if not (action.proposal and action.agreed.is_set()):
                return
            self.acted_on.add(action.session_id)
            self._unseen.append(action)
            action.changed_at = self.screens.now()
            with action.scope:
                outcome = await action.proposal.run(partial(self._report, action))
        except ExpectedError as error:
            outcome = ActionOutcome(str(error), is_failure=True)
        except OSError as error:  # A full disk must not end the TUI, and other actions with it.
            outcome = ActionOutcome(os_error_text(error), is_failure=True)
        if self._is_shown(action) and action in self._unseen:
            self._unseen.remove(action)
        self._finish(action, outcome, then)

    async def _run_program(
        self, action: SessionAction, program: Callable[[], Awaitable[None]], then: OnOutcome
    ) -> None:
        outcome = ActionOutcome("")
        try:
            await program()
        except Failure as failure:
            outcome = ActionOutcome(str(failure), is_failure=True)
            self.screens.open(ActionDialog(self.screens.keys, action))
        finally:
            self._is_in_a_program = False
        self._finish(action, outcome, then)

    def _finish(self, action: SessionAction, outcome: ActionOutcome, then: OnOutcome) -> None:
        action.outcome, action.changed_at = outcome, self.screens.now()
        then(outcome)
        self.screens.invalidate()

    def _report(self, action: SessionAction, step: str) -> None:
        action.steps.append(step)
        action.changed_at = self.screens.now()
        self.screens.invalidate()

    def _is_shown(self, action: SessionAction) -> bool:
        dialog = self.screens.dialog
        return isinstance(dialog, ActionDialog) and dialog.action is action

    def _status_lines(self, context: RenderContext) -> list[Line]:
        """Draw the hidden actions. An outcome stays until a key shows that the user is there."""
        read_before = self.screens.last_input_at - _READING_SECONDS
        actions = [
            action
            for action in self._unseen
            if (action.is_running or action.changed_at > read_before) and not self._is_shown(action)
        ]
        actions.sort(key=lambda action: action.changed_at)
        return [status_line(action, context) for action in actions[-_MOST_STATUS_ROWS:]]
