"""The state of the session list: its rows, their groups, the cursor and the input line."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

from craze.client.roster.row_status import list_state, moment, since
from craze.fleet.next_step import NextStep
from craze.fleet.search.hits import TranscriptHit
from craze.store.ci_records import PullState
from craze.store.paths import display_path
from craze.system.terminal_text import row_text
from craze.system.units import instant
from craze.tui.state.draft import Draft
from craze.tui.state.popups import Popup, PopupCursor
from craze.workspace.worktrees.origin import WorktreeOrigin
from protocol.control.hub import RosterRow, SavedSession
from protocol.control.launch import LaunchSpec
from protocol.control.session_info import HeadAsk, SessionRow
from protocol.frozen import frozen
from protocol.transcript.model import SessionModel

ListState: TypeAlias = Literal["needs you", "working", "failed", "idle", "unreachable", "saved"]
GROUPS = (
    *("needs you", "failed", "check failed", "ready to review", "unread"),
    *("working", "idle", "landed", "unreachable", "saved"),
)
"""A row's group is its next step or its state. Those that wait for the user come first."""
SAVED = "saved"
"""The key of the heading row that folds and unfolds the saved sessions."""


class CollisionNote(NamedTuple):
    """Says that another session has changed some of the same files."""

    text: str
    merges: bool
    """Whether the two sets of changes would merge cleanly."""


@frozen(kw_only=True)
class ListItem:
    """One row of the list: a running session, a saved one, or a search hit."""

    machine: str = ""
    """The machine's name in the config, or `""` for this machine."""
    session_id: str
    host_id: str = ""
    """Empty for a session that is not running."""
    incarnation: str = ""
    state: ListState
    title: str = ""
    detail: str = ""
    provider: str = ""
    model: str = ""
    workspace: str = ""
    origin: WorktreeOrigin | None = None
    """Set if the workspace is in one of this machine's worktrees."""
    since: float | None = None
    ask: HeadAsk | None = None
    delegated: bool = False
    summary: str = ""
    """The summary that was last set with `craze status`."""
    collisions: tuple[CollisionNote, ...] = ()
    next: NextStep = NextStep()
    pull: PullState | None = None
    hit: TranscriptHit | None = None
    """Set on a row that stands for a search hit in the session's transcript."""

    @property
    def row_key(self) -> str:
        """Identifies the row. Several hits in one session each have their own."""
        return self.hit.locator if self.hit else self.key

    @property
    def key(self) -> str:
        """Identifies the session, whether it is running or saved."""
        return f"{self.machine}/{self.session_id}"

    @property
    def name(self) -> str:
        return row_text(self.title, 60) or "new session"

    @property
    def place(self) -> "DirectoryChoice":
        """Where the session works. For a worktree, that is the repository's own checkout."""
        return DirectoryChoice.of(self.machine, self.workspace, self.origin)

    @property
    def directory(self) -> str:
        return self.place.name

    @property
    def branch(self) -> str:
        return self.origin.branch if self.origin else ""

    @property
    def is_busy(self) -> bool:
        return self.state in ("needs you", "working")

    @property
    def group(self) -> str:
        """One of `GROUPS`. A saved session is folded away unless it has something left to do."""
        step = self.next.step
        if step == "none" or self.is_busy or self.state == "unreachable":
            return self.state
        if self.state == "failed":
            return step if step in ("check failed", "landed") else self.state
        # A sub-agent's reply is for the agent that started it.
        has_news = self.next.unread and not self.delegated
        has_work = self.origin is not None and step != "unread"
        return step if self.host_id or has_news or has_work else self.state


class ListGroup(NamedTuple):
    name: str
    items: Sequence[ListItem]


def directory_name(machine: str, workspace: str) -> str:
    return f"{machine}:{workspace}" if machine else display_path(workspace)


def running_item(
    machine: str, row: RosterRow, origin: WorktreeOrigin | None, *, delegated: bool
) -> ListItem:
    state, session = list_state(row), row.session
    return ListItem(
        machine=machine,
        session_id=row.session_id,
        host_id=row.host_id,
        incarnation=session.incarnation if session else "",
        state="working" if state == "starting" else state,
        title=session.title if session else "",
        detail="not answering" if state == "unreachable" else _detail(session, state),
        provider=row.host.provider,
        model=session.model if session else "",
        workspace=row.host.workspace,
        origin=origin,
        since=since(row),
        ask=session.head_ask if session and state == "needs you" else None,
        delegated=delegated,
    )


def saved_item(machine: str, saved: SavedSession, origin: WorktreeOrigin | None) -> ListItem:
    return ListItem(
        machine=machine,
        session_id=saved.id,
        state="saved",
        title=saved.title,
        provider=saved.provider,
        workspace=saved.workspace,
        origin=origin,
        since=moment(saved.updated_at) or 0.0,
        delegated=saved.sub_agent,
    )


def found_item(hit: TranscriptHit, session: ListItem | None) -> ListItem:
    """Return the row for a search hit. `session` is its session's row, if the list has one."""
    session = session or ListItem(
        session_id=hit.session_id,
        state="saved",
        title=hit.session_name,
        provider=hit.agent,
        workspace=hit.cwd,
    )
    return replace(session, hit=hit, ask=None, since=instant(hit.timestamp))


def grouped(items: Iterable[ListItem], *, by_directory: bool) -> list[ListGroup]:
    """Group the rows: the most urgent first, newest first within a group, and saved ones last."""
    groups: dict[str, list[ListItem]] = {}
    for item in sorted(items, key=lambda i: (GROUPS.index(i.group), -(i.since or 0), i.key)):
        name = item.directory if by_directory and item.group != SAVED else item.group
        groups.setdefault(name, []).append(item)
    return [ListGroup(*group) for group in groups.items()]


def is_match(item: ListItem, query: str) -> bool:
    facts = (item.title, item.detail, item.summary, item.provider, item.model, item.directory)
    text = " ".join((*facts, item.branch, item.state, item.group)).lower()
    return all(word in text or item.session_id.endswith(word) for word in query.lower().split())


def _detail(session: SessionRow | None, state: str) -> str:
    if session is None:
        return "Connecting…"
    if ask := session.head_ask:
        return f"{ask.kind}: {ask.summary}" if ask.summary else ask.label
    if state == "failed":
        return session.start_err or (session.last_turn.err if session.last_turn else "")
    if state == "idle":
        return session.last_reply.lstrip("#> ").replace("**", "") or "waiting for a prompt"
    beginnings = {"starting": "Starting…", "replaying": "Loading…", "closing": "Closing…"}
    return beginnings.get(session.activity) or session.doing or "Thinking"


class DirectoryChoice(NamedTuple):
    """A directory in which a session could be started."""

    machine: str
    workspace: str

    @classmethod
    def of(cls, machine: str, workspace: str, origin: WorktreeOrigin | None) -> "DirectoryChoice":
        return cls(machine, origin.directory if origin else workspace)

    @property
    def name(self) -> str:
        return directory_name(self.machine, self.workspace)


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
        local = {item.session_id: item for item in self.items if not item.machine}
        found = [found_item(hit, local.get(hit.session_id)) for hit in self.hits]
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
