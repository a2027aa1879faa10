"""All that the session list shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from craze.fleet.search.hits import Hit
from craze.tui.state.draft import Draft
from craze.tui.state.items import ListGroup, ListItem, found_item, grouped, is_match
from craze.tui.state.popups import Popup, PopupCursor
from protocol.control.launch import LaunchSpec
from protocol.transcript.model import SessionModel

SAVED = "saved"
"""The key of the row that opens and closes that group."""


class DirectoryChoice(NamedTuple):
    machine: str
    workspace: str


@dataclass(kw_only=True)
class ListView:
    items: Sequence[ListItem] = ()
    troubles: Sequence[str] = ()
    """A line for each machine that cannot be reached."""
    here: str = ""
    """The key of the session that was left behind."""
    here_ended: bool = False
    home: DirectoryChoice = field(default_factory=lambda: DirectoryChoice("", "/"))

    selected: str = ""
    by_directory: bool = False
    shows_saved: bool = False
    filter: Draft | None = None
    hits: Sequence[Hit] = ()
    """Where the transcripts hold the filter's text."""
    search_news: str = ""
    shows_preview: bool = True
    preview: tuple[str, SessionModel] | None = None
    """The key of a session, and how it stood a moment ago."""

    draft: Draft = field(default_factory=Draft)
    popup: Popup | None = None
    popup_cursor: PopupCursor = field(default_factory=PopupCursor)
    target: Sequence[str] = ()
    """Where and how a prompt would start, in words. The most telling come first."""
    spec: LaunchSpec = field(default_factory=LaunchSpec)
    starting: int = 0
    """How many sessions are on their way."""

    news: str = ""
    is_bad_news: bool = False
    armed: tuple[str, float] = ("", 0.0)
    """What a second press would act on, and until when."""
    _last_index: int = 0

    @property
    def query(self) -> str:
        return self.filter.text if self.filter else ""

    @property
    def is_saved_open(self) -> bool:
        return self.shows_saved or bool(self.query)

    def groups(self) -> list[ListGroup]:
        items = (item for item in self.items if is_match(item, self.query))
        groups = grouped(items, by_directory=self.by_directory)
        if not (self.query and self.hits):
            return groups
        local = {item.session_id: item for item in self.items if not item.machine}
        found = [found_item(hit, local.get(hit.session_id)) for hit in self.hits]
        return [*groups, ListGroup("in transcripts", found)]

    def stops(self) -> list[str]:
        """What the cursor can rest on, from top to bottom."""
        keys = []
        for name, items in self.groups():
            keys += [SAVED] if name == SAVED and not self.query else []
            keys += [item.row_key for item in items if name != SAVED or self.is_saved_open]
        return keys

    @property
    def cursor(self) -> str:
        """The selected row, or the one that has taken its place."""
        keys = self.stops()
        if self.selected in keys:
            self._last_index = keys.index(self.selected)
        elif keys and (self.selected != self.here or self.here_ended or self.query):
            self.selected = keys[min(self._last_index, len(keys) - 1)]
        return keys[min(self._last_index, len(keys) - 1)] if keys else ""

    @property
    def current(self) -> ListItem | None:
        cursor = self.cursor
        rows = (item for group in self.groups() for item in group.items)
        return next((item for item in rows if item.row_key == cursor), None)

    def go_to_top(self) -> None:
        self.selected, self._last_index = "", 0

    def move(self, step: int) -> None:
        if keys := self.stops():
            self.selected = keys[max(min(keys.index(self.cursor) + step, len(keys) - 1), 0)]

    def tell(self, news: str, *, bad: bool = False) -> None:
        self.news, self.is_bad_news = news, bad
