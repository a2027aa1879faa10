"""What the list's keys act with: its view, its feed, and a place to run what takes time."""

from collections.abc import Awaitable, Callable
from typing import Literal, TypeAlias

import trio

from actors import Latest
from craze.fleet.search.hits import SearchHit
from craze.tui.listing.feed import Feed
from craze.tui.listing.overrides import Overrides
from craze.tui.session_switcher import SessionSwitcher
from craze.tui.state.list_view import ListView
from protocol.errors import ExpectedError

ListExit: TypeAlias = Literal["session", "quit"]


class ListController:
    def __init__(self, switcher: SessionSwitcher, feed: Feed, tasks: trio.Nursery) -> None:
        self.switcher, self.feed, self.screens, self.keys = (
            switcher,
            feed,
            switcher.screens,
            switcher.screens.keys,
        )
        self.view = ListView()
        self.overrides = Overrides(switcher.launcher)
        self.exit_reason = Latest[ListExit | None](None)
        self.opening: trio.CancelScope | None = None
        self.arrival_hit: SearchHit | None = None
        """Where in its transcript the session that is being opened should be shown."""
        self._tasks = tasks

    def spawn(self, job: Callable[[], Awaitable[str]], failing: str) -> None:
        """Run `job`, and tell its news. An error is told after the words in `failing`."""

        async def reporting() -> None:
            try:
                self.view.show_message(await job())
            except ExpectedError as error:
                self.view.show_message(f"{failing}: {error}", is_error=True)
            self.screens.invalidate()

        self._tasks.start_soon(reporting)
