"""`SessionList`: shows the list, and runs the tasks for its rows, preview and search."""

import operator
from contextlib import suppress
from functools import partial
from typing import TypeVar

import trio

from actors import Latest, open_tasks
from craze.client.machines.machine import all_machines
from craze.client.pools.sessions import job_machines
from craze.errors import Failure
from craze.fleet.listing.annotations import Annotations
from craze.fleet.listing.feed import Feed
from craze.fleet.listing.items import DirectoryChoice, ListItem
from craze.fleet.pulls import follow_pulls
from craze.fleet.search.hits import TranscriptHit, position_of
from craze.fleet.search.query import Query, search
from craze.store.config import load_config
from craze.store.turn_results import ResultStore
from craze.tui.listing import row_actions
from craze.tui.listing.controller import ListController, ListExit
from craze.tui.listing.screen import ListScreen
from craze.tui.session.controller import SessionController
from craze.tui.session_switcher import SessionSwitcher
from craze.tui.state.draft import Draft
from craze.tui.state.search import TranscriptSearch
from craze.workspace.worktrees.origin import origin_of
from protocol.errors import ExpectedError
from protocol.transcript.model import SessionModel

_LEAST_CHARS = 2
_MOST_HITS = 50
_TYPING_SECONDS = 0.15
_QUIET_BYTES = 1 << 20
T = TypeVar("T")
_SETTLE_SECONDS = 0.05


class SessionList:
    """The session list. It is built once, and follows the sessions even while it is hidden."""

    def __init__(self, switcher: SessionSwitcher, tasks: trio.Nursery) -> None:
        feed = Feed([*all_machines(load_config()), *job_machines()], "tui")
        tasks.start_soon(feed.run)
        tasks.start_soon(_count_waiting_sessions, feed, switcher)
        self._switcher, self._feed = switcher, feed
        self._controller = ListController(switcher, feed, tasks)
        self._screen = ListScreen(self._controller)
        self._annotations = Annotations(feed, lambda: self._controller.view.current)
        switcher.list_draft = lambda: self._controller.view.draft

    async def browse(self, message: str = "") -> ListExit:
        """Show the list until the user opens a session or quits. `message` is shown as an error."""
        controller, view, attached = self._controller, self._controller.view, self._switcher.current
        view.home = (
            DirectoryChoice(attached.target.machine, attached.view.workspace)
            if attached
            else DirectoryChoice("", self._switcher.launcher.workspace)
        )
        view.home_origin = None if view.home.machine else origin_of(view.home.workspace)
        view.filter, view.shows_saved = None, view.shows_saved or bool(message)
        view.here = view.selected = attached.key if attached else ""
        view.stays_on_top = attached is None
        view.show_message(message, is_error=bool(message))
        self._feed.wanted.set()
        self._feed.refresh_now()
        self._switcher.list_was_opened = True
        self._refresh_items()
        controller.exit_reason.publish(None)
        controller.screens.show(self._screen)
        async with open_tasks() as tasks:
            tasks.start_soon(self._follow, self._feed.items)
            tasks.start_soon(self._follow, self._feed.is_loading)
            tasks.start_soon(self._follow, self._annotations.known)
            tasks.start_soon(self._annotations.follow_summaries)
            tasks.start_soon(self._annotations.follow_steps)
            tasks.start_soon(follow_pulls)
            tasks.start_soon(_follow_query, controller, self._screen.queries)
            tasks.start_soon(self._follow_cursor)
            while (exit_reason := await controller.exit_reason.wait_for(bool)) == "quit":
                if await self._switcher.actions.may_quit():
                    break
                controller.exit_reason.publish(None)
        if controller.opening:
            controller.opening.cancel()
        hit, controller.arrival_hit = controller.arrival_hit, None
        if hit and self._switcher.current:
            opened = self._switcher.current.controller
            opened.spawn(partial(_show_hit, opened, hit))
        assert exit_reason
        return exit_reason

    def _refresh_items(self) -> None:
        view, attached = self._controller.view, self._switcher.current
        view.items = self._annotations.apply_to(self._feed.items.value)
        view.machine_errors = self._feed.machine_errors
        view.is_loading = self._feed.is_loading.value
        view.here_ended = attached is None or attached.is_over or attached.view.phase == "unstarted"
        self._controller.screens.invalidate()

    async def _follow(self, source: Latest[T]) -> None:
        while True:
            seen = source.value
            self._refresh_items()
            await source.wait_for(partial(operator.is_not, seen))

    async def _follow_cursor(self) -> None:
        """Preview the selected session, and start over when the selection changes."""
        while True:
            item = self._screen.previewed.value
            async with open_tasks() as tasks:
                if item and item.host_id and item.has_started:
                    tasks.start_soon(self._preview, item)
                elif item and not item.machine:
                    tasks.start_soon(self._preview_saved, item)
                await self._screen.previewed.wait_past(item)

    async def _preview_saved(self, item: ListItem) -> None:
        with suppress(Failure):
            if result := await trio.to_thread.run_sync(ResultStore(item.session_id).result):
                reply = result.message or result.plan or result.error
                self._controller.view.saved_reply = (item.key, reply)
                self._controller.screens.invalidate()

    async def _preview(self, item: ListItem) -> None:
        def show(model: SessionModel) -> None:
            self._controller.view.preview = (item.key, model)
            self._controller.screens.invalidate()

        await trio.sleep(_SETTLE_SECONDS)  # A held arrow key should not dial every host.
        with suppress(ExpectedError):
            async with row_actions.connect_to_row(
                self._feed.machines[item.machine], item
            ) as session:
                await row_actions.follow_snapshots(session, item, show)


async def _count_waiting_sessions(feed: Feed, switcher: SessionSwitcher) -> None:
    """Keep the switcher told which sessions need the user, for the status row."""
    items = feed.items.value
    while True:
        items = await feed.items.wait_past(items)
        switcher.count_waiting({item.key for item in items if item.state == "needs you"})


async def _follow_query(controller: ListController, queries: Latest[str]) -> None:
    """Search the transcripts for the filter's text. A new query cancels the last search."""
    while True:
        query = queries.value
        async with open_tasks() as tasks:
            tasks.start_soon(_search, controller, query)
            await queries.wait_past(query)


async def _search(controller: ListController, text: str) -> None:
    def show_status(status: str) -> None:
        view.search_status = status
        controller.screens.invalidate()

    def show_progress(done: int, total: int) -> None:
        if total > _QUIET_BYTES:
            show_status(f"indexing the transcripts · {100 * done // total}%")

    view = controller.view
    if len(text) < _LEAST_CHARS:
        view.hits = ()
        show_status("")
        return
    show_status("searching…")
    await trio.sleep(_TYPING_SECONDS)

    try:
        page = await search(Query(text, limit=_MOST_HITS), show_progress)
    except Failure as failure:
        view.hits = ()
        show_status(f"could not search: {failure}")
        return
    view.hits = page.results
    show_status(f"the newest {_MOST_HITS} hits" if page.truncated else "")


async def _show_hit(controller: SessionController, hit: TranscriptHit) -> None:
    """Wait for the session to load, and then scroll its transcript to the search hit."""
    view, viewport = controller.view, controller.view.main_viewport
    await controller.until(
        lambda: view.phase == "failed" or (view.phase == "ready" and controller.session.value)
    )
    if view.phase == "failed":
        return
    entries = view.model.main.entries
    if (index := position_of(hit, entries, view.model.incarnation)) is None:
        where = "in a sub-agent's transcript" if hit.subagent else "no longer in this transcript"
        view.note(f"that is {where}; craze logs {hit.locator} prints it")
        return
    view.viewed_agent, view.aside = "", None
    controller.screens.draw()  # The viewport learns its document and its height from a frame.
    matched = next((hit.snippet[match.start : match.end] for match in hit.matches), "")
    view.search = TranscriptSearch(Draft.of(matched))
    view.search.begin_at(entries[index], viewport, view.folds)
