"""The TUI from its first screen to its last: from session to session, by way of the list."""

import atexit
from collections.abc import Sequence
from functools import cached_property, partial
from importlib import import_module
from typing import TYPE_CHECKING

import trio

from actors import open_tasks
from craze.client.mirror import SessionEnded, SessionLost
from craze.client.trust import TrustQuestion
from craze.tui.open_session import OpenSession, SessionTarget
from craze.tui.options import OpenFirst, Opening, TuiResult
from craze.tui.session_switcher import SessionSwitcher
from craze.tui.start_screen import open_first

if TYPE_CHECKING:
    from craze.tui.listing.feed import Feed
    from craze.tui.listing.session_list import SessionList

_SETTLED_SECONDS = 1


async def navigate(visits: SessionSwitcher, opening: Opening, problems: Sequence[str]) -> TuiResult:
    """Raises `Failure` if the session that the command line named has no host."""
    atexit.register(visits.keep_unsent)  # A crash of Trio's own loop unwinds no task.
    try:
        return await _navigate(visits, opening, problems)
    finally:
        atexit.unregister(visits.keep_unsent)
        visits.keep_unsent()


async def _navigate(
    visits: SessionSwitcher, opening: Opening, problems: Sequence[str]
) -> TuiResult:
    visits.launcher.ask_trust = partial(_ask_trust, visits)
    await open_first(visits, opening)
    if (visit := visits.current) is None:
        return TuiResult()
    for problem in problems:
        visit.view.complain(problem)
    async with open_tasks() as tasks:
        if isinstance(opening, OpenFirst):
            tasks.start_soon(visit.reached)
        others = _Others(visits, tasks)
        tasks.start_soon(others.follow_once_settled)
        while (result := await _next_move(visits, others)) is None:
            pass
    return result


async def _ask_trust(visits: SessionSwitcher, question: TrustQuestion) -> None:
    from craze.tui.dialogs.trust import ask_trust

    await ask_trust(visits.stage, question)


def parting(visits: SessionSwitcher, remark: str = "", exit_code: int = 0) -> TuiResult:
    """How the run ends."""
    if (visit := visits.current) is None:
        return TuiResult()
    if visit.view.phase == "failed":
        remark, exit_code = visit.view.error, 1
    return TuiResult(exit_code, (f"craze: {remark}",) if remark else ())


class _Others:
    """The other sessions. Their code is loaded when it is needed, to keep the start quick."""

    def __init__(self, visits: SessionSwitcher, tasks: trio.Nursery) -> None:
        self._visits, self._tasks = visits, tasks

    @cached_property
    def feed(self) -> "Feed":
        from craze.tui.listing.background import start_feed

        return start_feed(self._visits, self._tasks)

    @cached_property
    def browser(self) -> "SessionList":
        from craze.tui.listing.session_list import SessionList

        return SessionList(self._visits, self.feed, self._tasks)

    async def follow_once_settled(self) -> "Feed":
        await trio.sleep(_SETTLED_SECONDS)
        await trio.to_thread.run_sync(import_module, "craze.tui.listing.background")
        return self.feed


async def _next_move(visits: SessionSwitcher, others: _Others) -> TuiResult | None:
    """Wait for the user to leave the current session, or for it to end. None means: go on."""
    visit = visits.current
    assert visit
    departure = await visit.seat.departure.wait_for(bool)
    visit.seat.departure.publish(None)
    match departure:
        case "quit":
            await visits.reporter.release()
            return parting(visits, await visit.end())
        case "new":
            await _start_afresh(visits, visit)
            return None
        case "list":
            news = ""
        case SessionEnded() if visits.list_was_opened:
            news = "that session ended"
        case SessionLost() if visits.list_was_opened:
            news = "lost the connection to that session"
        case SessionEnded():
            return parting(visits, "session ended")
        case SessionLost(reason):
            return parting(visits, f"lost the session: {reason}", 1)
        case _:
            return parting(visits)
    if await others.browser.browse(news) == "quit":
        return parting(visits)
    visits.show()
    return None


async def _start_afresh(visits: SessionSwitcher, old: OpenSession) -> None:
    spec, workspace = visits.inherited_spec(), old.view.workspace
    start = partial(visits.launcher.start, workspace=workspace, spec=spec)
    fresh = await visits.go(SessionTarget(start, workspace, spec.provider))
    if visits.has_list and old.view.phase == "ready":
        key = visits.stage.keys.label("sessions")
        fresh.view.note(f"new session · the last one keeps running, and {key} lists it")
