"""What the list's keys act with: its view, its feed, and a place to run what takes time."""

from collections.abc import Awaitable, Callable
from typing import Literal, TypeAlias

import trio

from actors import Latest
from craze.fleet.search.hits import Hit
from craze.tui.listing.feed import Feed
from craze.tui.listing.overrides import Overrides
from craze.tui.session_switcher import SessionSwitcher
from craze.tui.state.listing import ListView
from protocol.errors import ExpectedError

Leaving: TypeAlias = Literal["session", "quit"]


class ListController:
    def __init__(self, visits: SessionSwitcher, feed: Feed, tasks: trio.Nursery) -> None:
        self.visits, self.feed, self.stage, self.keys = (
            visits,
            feed,
            visits.stage,
            visits.stage.keys,
        )
        self.view = ListView()
        self.overrides = Overrides(visits.launcher)
        self.leaving = Latest[Leaving | None](None)
        self.opening: trio.CancelScope | None = None
        self.arrival_hit: Hit | None = None
        """Where in its transcript the session that is being opened should be shown."""
        self._tasks = tasks

    def spawn(self, job: Callable[[], Awaitable[str]], failing: str) -> None:
        """Run `job`, and tell its news. An error is told after the words in `failing`."""

        async def reporting() -> None:
            try:
                self.view.tell(await job())
            except ExpectedError as error:
                self.view.tell(f"{failing}: {error}", bad=True)
            self.stage.touch()

        self._tasks.start_soon(reporting)
