"""The state of the session list: its rows, their groups, the cursor and the input line."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from craze.fleet.listing.items import (
    SAVED,
    DirectoryChoice,
    ListGroup,
    ListItem,
    found_item,
    grouped,
    is_match,
)
from craze.fleet.search.hits import TranscriptHit
from craze.tui.state.draft import Draft
from craze.tui.state.popups import Popup, PopupCursor
from craze.workspace.worktrees.origin import WorktreeOrigin
from protocol.control.launch import LaunchSpec
from protocol.transcript.model import SessionModel


@dataclass(kw_only=True)
class ListView:
    """Everything that the list's screen shows."""

    items: Sequence[ListItem] = ()
    is_loading: bool = False
    """Whether this machine's sessions have yet to be read."""
    machine_errors: Sequence[str] = ()
    """A line for each machine that cannot be reached."""
    here: str = ""
    """The key of the session from which the list was opened."""
    here_ended: bool = False
    home: DirectoryChoice = field(default_factory=lambda: DirectoryChoice("", "/"))
    """That session's directory, or the command's if there is no such session."""
    home_origin: WorktreeOrigin | None = None

    selected: str = ""
    stays_on_top: bool = False
    """Until the first key, the cursor of a list that has no `here` stays on its first row."""
    by_directory: bool = False
    shows_saved: bool = False
    filter: Draft | None = None
    hits: Sequence[TranscriptHit] = ()
    """The places in transcripts that match the filter."""
    search_status: str = ""
    shows_preview: bool = True
    preview: tuple[str, SessionModel] | None = None
    """The key of the previewed session, and its latest snapshot."""
    saved_reply: tuple[str, str] = ("", "")
    """The key of the previewed session if it is saved, and its last turn's reply."""

    draft: Draft = field(default_factory=Draft)
    popup: Popup | None = None
    popup_cursor: PopupCursor = field(default_factory=PopupCursor)
    target: Sequence[str] = ()
    """Words that say where and how the draft would start, the most important first."""
    spec: LaunchSpec = field(default_factory=LaunchSpec)
    starting: int = 0
    """How many sessions are being started."""

    message: str = ""
    is_error: bool = False
    second_press: tuple[str, float] = ("", 0.0)
    """What a second press of the last key would act on (a row's key, or `quit`), and its deadline.
    """
    _last_index: int = 0
    _grouped: tuple[object, list[ListGroup]] = field(default_factory=lambda: (None, []))

    @property
    def query(self) -> str:
        return self.filter.text if self.filter else ""

    @property
    def is_saved_open(self) -> bool:
        return self.shows_saved or bool(self.query)

    def groups(self) -> list[ListGroup]:
        """One frame asks a dozen times, so the answer is kept until what it depends on changes."""
        if (inputs := (self.items, self.hits, self.query, self.by_directory)) != self._grouped[0]:
            self._grouped = inputs, self._group_rows()
        return self._grouped[1]

    def _group_rows(self) -> list[ListGroup]:
        items = (item for item in self.items if not self.query or is_match(item, self.query))
        groups = grouped(items, by_directory=self.by_directory)
        if not (self.query and self.hits):
            return groups
        by_id = {item.session_id: item for item in self.items}
        found = [found_item(hit, by_id.get(hit.session_id)) for hit in self.hits]
        return [*groups, ListGroup("in transcripts", found)]

    def selectable_keys(self) -> list[str]:
        """Return the keys of the rows that the cursor can rest on, from top to bottom."""
        keys = []
        for name, items in self.groups():
            keys += [SAVED] if name == SAVED and not self.query else []
            keys += [item.row_key for item in items if name != SAVED or self.is_saved_open]
        return keys

    @property
    def cursor(self) -> str:
        """The key of the selected row. If it has gone, the row now at its index is selected."""
        keys = self.selectable_keys()
        if self.stays_on_top:
            self.go_to_top()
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

    def asks_after(self, item: ListItem) -> list[str]:
        """Return the keys of the other rows that ask: those below it, then those above."""
        rows = [each for group in self.groups() for each in group.items]
        at = rows.index(item)
        return [each.row_key for each in (*rows[at + 1 :], *rows[:at]) if each.ask]

    def go_to_top(self) -> None:
        self.selected, self._last_index = "", 0

    def move(self, step: int) -> None:
        if keys := self.selectable_keys():
            self.selected = keys[max(min(keys.index(self.cursor) + step, len(keys) - 1), 0)]

    def show_message(self, message: str, *, is_error: bool = False) -> None:
        self.message, self.is_error = message, is_error
