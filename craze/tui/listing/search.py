"""Searching this machine's transcripts for the list's filter, and opening a session at a hit."""

from functools import partial

import trio

from actors import Latest, open_tasks
from craze.errors import Failure
from craze.fleet.search.hits import Hit, place_of
from craze.tui.listing.controller import ListController
from craze.tui.session.controller import SessionController
from craze.tui.state.draft import Draft
from craze.tui.state.search import TranscriptSearch

_LEAST_CHARS = 2
_MOST_HITS = 50
_TYPING_SECONDS = 0.15
_QUIET_BYTES = 1 << 20


async def follow_query(desk: ListController, queries: Latest[str]) -> None:
    """A new query cancels the search for the last one."""
    while True:
        query = queries.value
        async with open_tasks() as tasks:
            tasks.start_soon(_search, desk, query)
            await queries.wait_past(query)


def go_to_hit(seat: SessionController, hit: Hit) -> None:
    seat.spawn(partial(_show_hit, seat, hit))


async def _search(desk: ListController, text: str) -> None:
    def tell(news: str) -> None:
        view.search_news = news
        desk.stage.touch()

    def show_progress(done: int, total: int) -> None:
        if total > _QUIET_BYTES:
            tell(f"indexing the transcripts · {100 * done // total}%")

    view = desk.view
    if len(text) < _LEAST_CHARS:
        view.hits = ()
        return tell("")
    tell("searching…")
    await trio.sleep(_TYPING_SECONDS)
    from craze.fleet.search.query import Query, search

    try:
        page = await search(Query(text, limit=_MOST_HITS), show_progress)
    except Failure as failure:
        view.hits = ()
        return tell(f"could not search: {failure}")
    view.hits = page.results
    tell(f"the newest {_MOST_HITS} hits" * page.truncated)


async def _show_hit(seat: SessionController, hit: Hit) -> None:
    view, viewport = seat.view, seat.view.main_viewport
    await seat.until(
        lambda: view.phase == "failed" or (view.phase == "ready" and seat.session.value)
    )
    if view.phase == "failed":
        return None
    entries = view.model.main.entries
    if (place := place_of(hit, entries, view.model.incarnation)) is None:
        where = "in a sub-agent's transcript" if hit.subagent else "no longer in this transcript"
        return view.note(f"that is {where}; craze logs {hit.locator} prints it")
    view.child, view.aside = "", None
    seat.stage.draw()  # The viewport learns its document and its height from a frame.
    match = hit.matches[0]
    view.search = TranscriptSearch(Draft.of(hit.snippet[match.start : match.end]))
    view.search.begin_at(entries[place], viewport, view.folds)
