"""The list: every machine's sessions, those that need the user first, and a search of them."""

from collections.abc import Sequence
from functools import partial

import trio

from actors import Latest, move_on_when, open_tasks
from craze.errors import Failure
from craze.fleet.listing.items import SAVED, ListItem, found_item, grouped, is_match
from craze.fleet.search.hits import TranscriptHit
from craze.fleet.search.query import Query, search
from craze.web.listing import SharedListing
from craze.web.rendering import render
from craze.web.screen import PageAction, PageAddress, Parts, WebScreen, unknown_action

_AGE_SECONDS = 30
_GATHER_SECONDS = 0.1
_SAVED_AT_FIRST = 5
_LEAST_CHARS = 3


class SessionListScreen(WebScreen):
    def __init__(
        self, address: PageAddress, listing: SharedListing, memory: dict[str, str]
    ) -> None:
        super().__init__(address, listing, memory)
        self._query = Latest(memory.get("query", ""))
        self._hits: Sequence[TranscriptHit] = ()
        self._search_status = ""

    async def run(self) -> None:
        async with open_tasks() as tasks:
            tasks.start_soon(self._follow_query)
            while True:
                seen = await self.listing.sessions.wait_for(lambda now: now.is_loaded)
                self.changed()
                await trio.sleep(_GATHER_SECONDS)
                with trio.move_on_after(_AGE_SECONDS):
                    await self.listing.sessions.wait_past(seen)

    def render(self, parts: Parts) -> str:
        sessions, query = self.listing.sessions.value, self._query.value
        matching = [item for item in sessions.items if is_match(item, query)]
        return render(
            "list.html",
            parts=parts,
            groups=grouped(matching, by_directory=False),
            most={} if query or "saved" in self.memory else {SAVED: _SAVED_AT_FIRST},
            found=[self._found(hit) for hit in self._hits],
            query=query,
            search_status=self._search_status,
            troubles=sessions.troubles,
            waiting=sum(item.asks for item in sessions.items),
        )

    async def act(self, action: PageAction) -> None:
        if action.name == "search":
            self.memory["query"] = action.get("query").strip()
            self._query.publish(self.memory["query"])
        elif action.name == "saved":
            self.memory["saved"] = "all"
        else:
            raise unknown_action(action)

    def _found(self, hit: TranscriptHit) -> ListItem:
        """Return a hit's row. Its session may be another machine's, which has a copy here."""
        items = self.listing.sessions.value.items
        return found_item(hit, next((i for i in items if i.session_id == hit.session_id), None))

    async def _follow_query(self) -> None:
        """Search this machine's transcripts, and start over whenever the query changes."""
        while True:
            text = self._query.value
            async with move_on_when(partial(self._query.wait_past, text)):
                await self._search(text)
                await trio.sleep_forever()

    async def _search(self, text: str) -> None:
        self._hits, self._search_status = (), ""
        if len(text) >= _LEAST_CHARS:
            self._search_status = "Searching the transcripts…"
            self._show_search()
            try:
                page = await search(Query(text))
                self._hits, self._search_status = page.results, ""
            except Failure as failure:
                self._search_status = f"Could not search the transcripts: {failure}"
        self._show_search()

    def _show_search(self) -> None:
        if self.listing.sessions.value.is_loaded:
            self.changed()
