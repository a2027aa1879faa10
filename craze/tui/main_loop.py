"""The TUI's main loop: from the first screen, between sessions and the list, to the exit."""

import atexit
import shlex
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from time import time
from typing import TYPE_CHECKING

import trio

from actors import open_tasks
from craze.client.mirror import SessionEnded, SessionLost
from craze.errors import Failure
from craze.store.landings import landing_of
from craze.store.registry import HostEntry
from craze.system.ids import short_id
from craze.system.units import instant
from craze.tui.attached_session import AttachedSession, SessionTarget
from craze.tui.dialogs.trust import ask_trust
from craze.tui.options import FirstScreen, OpenFirst, OpenList, TuiResult
from craze.tui.session_switcher import SessionSwitcher
from craze.tui.start_screen import open_first

if TYPE_CHECKING:
    from craze.tui.listing.session_list import SessionList

_LIST_START_SECONDS = 1
_JUST_LANDED_SECONDS = 60


async def run_screens(
    switcher: SessionSwitcher, first_screen: FirstScreen, problems: Sequence[str]
) -> TuiResult:
    """Run the TUI until the user quits. `problems` are shown on the first screen.

    Raises `Failure` if the session that the command line named cannot be reached.
    """
    atexit.register(switcher.keep_unsent)  # A crash of Trio's own loop unwinds no task.
    try:
        async with switcher.actions.opened():
            return await _run_screens(switcher, first_screen, problems)
    finally:
        atexit.unregister(switcher.keep_unsent)
        switcher.keep_unsent()


async def _run_screens(
    switcher: SessionSwitcher, first_screen: FirstScreen, problems: Sequence[str]
) -> TuiResult:
    switcher.launcher.ask_trust = partial(ask_trust, switcher.screens)
    async with open_tasks() as tasks:
        lazy_list = _LazyList(switcher, tasks)
        if isinstance(first_screen, OpenList):
            if await lazy_list.session_list.browse("; ".join(problems)) == "quit":
                return final_result(switcher)
            switcher.show()
        else:
            await open_first(switcher, first_screen)
            if (attached := switcher.current) is None:
                return TuiResult()
            for problem in problems:
                attached.view.show_error(problem)
            if isinstance(first_screen, OpenFirst):
                tasks.start_soon(attached.wait_connected)
            tasks.start_soon(lazy_list.start_soon_after_launch)
        while (result := await _handle_exit(switcher, lazy_list)) is None:
            pass
    return result


def final_result(
    switcher: SessionSwitcher, note: str | None = None, exit_code: int = 0
) -> TuiResult:
    """Return the exit code and the last message. A failed start overrides both."""
    if (attached := switcher.current) is None:
        return TuiResult()
    if attached.view.phase == "failed":
        note, exit_code = attached.view.error, 1
    return TuiResult(exit_code, (f"craze: {note}",) if note else ())


class _LazyList:
    """Builds the session list on first use, since its modules load SQLite."""

    def __init__(self, switcher: SessionSwitcher, tasks: trio.Nursery) -> None:
        self._switcher, self._tasks = switcher, tasks

    @cached_property
    def session_list(self) -> "SessionList":
        from craze.tui.listing.session_list import SessionList

        return SessionList(self._switcher, self._tasks)

    async def start_soon_after_launch(self) -> "SessionList":
        """Start the list unasked, so that the status row can count the sessions that wait."""
        await trio.sleep(_LIST_START_SECONDS)
        await trio.to_thread.run_sync(import_module, "craze.tui.listing.session_list")
        return self.session_list


async def _handle_exit(switcher: SessionSwitcher, lazy_list: _LazyList) -> TuiResult | None:
    """Wait until the user leaves the current session or it ends, and go where that leads.

    Return the result if the TUI should quit, or None if a session is on screen again.
    """
    attached = switcher.current
    assert attached
    exit_reason = await attached.controller.exit_reason.wait_for(bool)
    attached.controller.exit_reason.publish(None)
    actions = switcher.actions
    was_acted_on = attached.controller.session_id in actions.acted_on
    has_more = switcher.list_was_opened or (switcher.has_list and actions.running)
    attached.mark_read_if_shown()  # A turn may have ended while a review covered the session.
    match exit_reason:
        case "quit" | "detach" if not await actions.may_quit():
            if isinstance(attached.controller.exit_reason.value, str):  # The key came again.
                attached.controller.exit_reason.publish(None)
            return None
        case "quit":
            await switcher.reporter.release()
            return final_result(switcher, await attached.end())
        case "new":
            await _start_new_session(switcher, attached)
            return None
        case HostEntry(workspace=workspace, provider=provider):
            join = partial(switcher.launcher.join, exit_reason)
            await switcher.switch_to(SessionTarget(join, workspace, provider))
            return None
        case "list":
            message = ""
        case SessionEnded() if has_more or (switcher.has_list and was_acted_on):
            message = f"that session {_how_it_ended(attached)}"
        case SessionLost() if has_more:
            message = "lost the connection to that session"
        case SessionEnded():
            return final_result(switcher, f"session {_how_it_ended(attached)}")
        case SessionLost(reason):
            return final_result(switcher, f"lost the session: {reason}", 1)
        case _:
            return final_result(switcher, _way_back(switcher))
    if await lazy_list.session_list.browse(message) == "quit":
        return final_result(switcher, _way_back(switcher))
    switcher.show()
    return None


def _way_back(switcher: SessionSwitcher) -> str | None:
    """Say how to return to the session that is being left, if it goes on."""
    attached = switcher.current
    if not attached or attached.is_over or not attached.view.is_detached:
        return None
    if not (host := attached.launched) or (host.spawned and not host.kept):
        return None
    short, machine = short_id(attached.controller.session_id), attached.target.machine
    command = shlex.join(["craze", "attach", *(("--machine", machine) if machine else ()), short])
    return f"session {short} keeps running; `{command}` goes back to it"


def _how_it_ended(attached: AttachedSession) -> str:
    """Name the landing, if `craze land` in another terminal has just stopped the session."""
    with suppress(Failure):
        landing = landing_of(attached.controller.session_id)
        if landing and time() - instant(landing.at) < _JUST_LANDED_SECONDS:
            return f"landed on {landing.target} as {landing.commit[:10]}, and ended"
    return "ended"


async def _start_new_session(switcher: SessionSwitcher, old: AttachedSession) -> None:
    """Carry out `/new`: switch to a fresh session with the old one's workspace and settings."""
    spec, workspace = switcher.inherited_spec(), old.view.workspace
    start = partial(switcher.launcher.start, workspace=workspace, spec=spec)
    fresh = await switcher.switch_to(SessionTarget(start, workspace, spec.provider))
    if switcher.has_list and old.view.phase == "ready":
        key = switcher.screens.keys.label("sessions")
        fresh.view.note(f"new session · the last one keeps running, and {key} lists it")
