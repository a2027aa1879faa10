"""`ListController`: the state and services that the list's key handlers share."""

from collections.abc import Awaitable, Callable
from typing import Literal, TypeAlias

import trio

from actors import Latest
from craze.fleet.listing.feed import Feed
from craze.fleet.search.hits import TranscriptHit
from craze.tui.listing.overrides import Overrides
from craze.tui.session_switcher import SessionSwitcher
from craze.tui.state.list_view import ListView
from protocol.control.launch import LaunchSpec
from protocol.errors import ExpectedError

ListExit: TypeAlias = Literal["session", "quit"]


class ListController:
    """What a key handler of the list works with. Handlers never wait: they call `spawn`."""

    def __init__(self, switcher: SessionSwitcher, feed: Feed, tasks: trio.Nursery) -> None:
        self.switcher, self.feed = switcher, feed
        self.screens, self.keys = switcher.screens, switcher.screens.keys
        self.view = ListView()
        self.overrides = Overrides(switcher.launcher)
        self.exit_reason = Latest[ListExit | None](None)
        self.opening: trio.CancelScope | None = None
        """Set while a session is being opened, so that Esc can cancel that."""
        self.arrival_hit: TranscriptHit | None = None
        """The search hit to scroll to, in the session that is being opened."""
        self.is_first_screen = switcher.current is None
        self.questioned = ""
        """The last unknown command that was held back. Sent again unchanged, it goes through."""
        self._tasks = tasks

    def default_spec(self) -> LaunchSpec:
        """How a new session starts: as `craze sessions` said, or else like the one on screen."""
        return (
            self.switcher.launcher.spec if self.is_first_screen else self.switcher.inherited_spec()
        )

    def spawn(self, job: Callable[[], Awaitable[str | None]], error_prefix: str) -> None:
        """Run `job` in the background, and show the message that it returns, if any.

        If it fails, its error is shown after `error_prefix`.
        """

        async def run_job() -> None:
            try:
                self.view.show_message(await job() or "")
            except ExpectedError as error:
                self.view.show_message(f"{error_prefix}: {error}", is_error=True)
            self.screens.invalidate()

        self._tasks.start_soon(run_job)
