"""The session list for the length of a run: fed in the background, and shown when asked for."""

import operator
from contextlib import suppress
from functools import partial
from typing import TypeVar

import trio

from actors import Latest, open_tasks
from craze.tui.listing import reaching
from craze.tui.listing.annotations import Annotations
from craze.tui.listing.controller import Leaving, ListController
from craze.tui.listing.feed import Feed
from craze.tui.listing.screen import ListScreen
from craze.tui.listing.search import follow_query, go_to_hit
from craze.tui.session_switcher import SessionSwitcher
from craze.tui.state.items import ListItem
from craze.tui.state.listing import DirectoryChoice
from protocol.errors import ExpectedError
from protocol.transcript.model import SessionModel

T = TypeVar("T")
_SETTLE_SECONDS = 0.05


class SessionList:
    def __init__(self, visits: SessionSwitcher, feed: Feed, tasks: trio.Nursery) -> None:
        self._visits, self._feed = visits, feed
        self._desk = ListController(visits, feed, tasks)
        self._scene = ListScreen(self._desk)
        self._remarks = Annotations(feed)
        visits.list_draft = lambda: self._desk.view.draft

    async def browse(self, news: str = "") -> Leaving:
        """Show the list until the user goes to a session or quits."""
        desk, view, visit = self._desk, self._desk.view, self._visits.current
        assert visit
        view.home = DirectoryChoice(visit.destination.machine, visit.view.workspace)
        view.filter, view.shows_saved = None, view.shows_saved or bool(news)
        view.here = view.selected = visit.key
        view.tell(news, bad=bool(news))
        self._feed.wanted.set()
        self._feed.neighbours.look_now()
        self._visits.list_was_opened = True
        self._take_feed()
        desk.leaving.publish(None)
        desk.stage.show(self._scene)
        async with open_tasks() as tasks:
            tasks.start_soon(self._follow, self._feed.items)
            tasks.start_soon(self._follow, self._remarks.known)
            tasks.start_soon(self._remarks.follow)
            tasks.start_soon(follow_query, desk, self._scene.queries)
            tasks.start_soon(self._follow_cursor)
            leaving = await desk.leaving.wait_for(bool)
        if desk.opening:
            desk.opening.cancel()
        hit, desk.arrival_hit = desk.arrival_hit, None
        if hit and self._visits.current:
            go_to_hit(self._visits.current.seat, hit)
        assert leaving
        return leaving

    def _take_feed(self) -> None:
        view, visit = self._desk.view, self._visits.current
        view.items, view.troubles = self._remarks.onto(self._feed.items.value), self._feed.troubles
        view.here_ended = visit is None or visit.is_over or visit.view.phase == "unstarted"
        self._desk.stage.touch()

    async def _follow(self, source: Latest[T]) -> None:
        while True:
            seen = source.value
            self._take_feed()
            await source.wait_for(partial(operator.is_not, seen))

    async def _follow_cursor(self) -> None:
        while True:
            item = self._scene.previewed.value
            async with open_tasks() as tasks:
                if item and item.host_id:
                    tasks.start_soon(self._preview, item)
                await self._scene.previewed.wait_past(item)

    async def _preview(self, item: ListItem) -> None:
        def show(model: SessionModel) -> None:
            self._desk.view.preview = (item.key, model)
            self._desk.stage.touch()

        await trio.sleep(_SETTLE_SECONDS)  # A held arrow key should not dial every host.
        with suppress(ExpectedError):
            async with reaching.connected(self._feed.machines[item.machine], item) as session:
                await reaching.keep_looking(session, item, show)
