"""Extra facts for the list's rows: each local session's summary, and its file collisions."""

from contextlib import suppress
from dataclasses import replace

import trio

from actors import Latest
from craze.errors import Failure
from craze.fleet.summaries import read_summaries
from craze.system.terminal_text import row_text
from craze.tui.listing.feed import Feed
from craze.tui.state.list_view import CollisionNote, ListItem
from craze.workspace.collisions import Collision, CollisionFinder

_POLL_SECONDS = 1
_NAME_CELLS = 28


class Annotations:
    """Reads the summaries and collisions from this machine's stores."""

    def __init__(self, feed: Feed) -> None:
        self._feed, self._finder = feed, CollisionFinder()
        self.known = Latest[tuple[dict[str, str], list[Collision]]](({}, []))

    async def follow(self) -> None:
        """Poll while the list is shown, since no host announces changes to these."""
        while True:
            rows, summaries = self._feed.local_rows, {}
            with suppress(Failure):
                summaries = await trio.to_thread.run_sync(
                    read_summaries, rows, abandon_on_cancel=True
                )
            found = summaries, await self._finder.find(row.session_id for row in rows)
            if found != self.known.value:
                self.known.publish(found)
            await trio.sleep(_POLL_SECONDS)

    def apply_to(self, items: tuple[ListItem, ...]) -> list[ListItem]:
        """Return `items` with the latest summaries and collisions filled in."""
        summaries, collisions = self.known.value
        names = {
            item.session_id: row_text(item.name, _NAME_CELLS) for item in items if not item.machine
        }

        def annotated(item: ListItem) -> ListItem:
            own = item.session_id
            notes = tuple(
                CollisionNote(
                    each.described(own, names.get(each.other(own), "")), each.merge == "clean"
                )
                for each in sorted(collisions, key=lambda each: each.merge == "clean")
                if own in each.sessions
            )
            return replace(item, summary=summaries.get(own, ""), collisions=notes)

        return [item if item.machine else annotated(item) for item in items]
