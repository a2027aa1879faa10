"""Opening the review screen over whatever is shown, and going back to that afterwards."""

from collections.abc import Awaitable, Callable
from functools import partial

from craze.errors import Failure
from craze.tasks.bring_home import find_with_work
from craze.tasks.review import WHOLE, Scope, load_hosts_review, load_review
from craze.tui.actions.runner import ActionRunner
from craze.tui.events import Key
from craze.tui.review.controller import ReviewController, ReviewSource
from craze.tui.review.screen import ReviewScreen
from craze.tui.review.view import ReviewView
from craze.tui.screens import ScreenManager
from protocol.control.workspace import DiffResult, ShowDiff


async def open_review(
    actions: ActionRunner, session_id: str, scope: Scope = WHOLE, *, machine: str = ""
) -> None:
    """Show the review of a session, and return when the user has left it.

    A key handler calls `expect_screen` first. Raises `Failure` if the changes cannot be read.
    """
    try:
        session = await find_with_work(session_id, machine)
    except Failure:
        if current := actions.screens.current:
            actions.screens.show(current)  # It gets the input that was held back for the review.
        raise
    source = ReviewSource(partial(load_review, session), session, actions)
    await _show(actions.screens, session.title or session.short, source, scope)


async def open_hosts_diff(
    screens: ScreenManager, title: str, call: Callable[[ShowDiff], Awaitable[DiffResult]], turn: int
) -> None:
    """Show what a host says its turns changed. This is for one with another craze folder."""

    await _show(screens, title, ReviewSource(partial(load_hosts_review, call)), turn)


async def _show(screens: ScreenManager, title: str, source: ReviewSource, scope: Scope) -> None:
    def leave(key: Key | None = None) -> None:
        """Go back at once. The controller still finishes the jobs that are waiting."""
        controller.close()
        if earlier and screens.current is screen:
            screens.show(earlier)
            if key:
                earlier.handle(key)

    earlier, view = screens.current, ReviewView(title)
    controller = ReviewController(screens, view, source)
    screen = controller.screen = ReviewScreen(screens, view, controller, leave)
    screens.show(screen)
    try:
        await controller.run(scope)
    finally:
        leave()
