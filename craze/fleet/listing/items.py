"""The rows of the session list: what each says, and how they are grouped and matched. No I/O."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

from craze.client.find import worktree_name
from craze.client.roster.row_status import hold_text, is_busy, list_state, moment, since
from craze.fleet.next_step import NextStep
from craze.fleet.search.hits import TranscriptHit
from craze.store.ci_records import PullState
from craze.store.paths import display_path
from craze.system.terminal_text import row_text
from craze.system.units import instant
from craze.workspace.worktrees.origin import WorktreeOrigin
from protocol.control.hub import RosterRow, SavedSession
from protocol.control.session_info import HeadAsk, HoldState, SessionRow, hold_state
from protocol.frozen import frozen

ListState: TypeAlias = Literal[
    "needs you", "working", "failed", "idle", "unreachable", "saved", HoldState
]
GROUPS = (
    *("needs you", "interrupted", "blocked", "failed", "check failed", "ready to review", "unread"),
    *("working", "limited", "waiting", "idle", "landed", "unreachable", "saved"),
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
    asks: int = 0
    """How many asks are open. `ask` is the oldest."""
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
    def has_started(self) -> bool:
        """False while the session waits for its first prompt, and so has no host to ask."""
        is_held = self.host_id and self.state in ("waiting", "blocked")
        return bool(self.incarnation) or not is_held  # One that did not land is held too.

    @property
    def is_busy(self) -> bool:
        return is_busy(self.state)

    @property
    def group(self) -> str:
        """One of `GROUPS`. A saved session is folded away unless it has something left to do."""
        step = self.next.step
        if (
            step == "none"
            or self.is_busy
            or self.state in ("unreachable", "interrupted", "blocked")
        ):
            return self.state
        if self.state == "failed":
            return step if step in ("check failed", "landed") else self.state
        # A sub-agent's reply is for the agent that started it.
        has_news = self.next.unread and not self.delegated
        in_worktree = worktree_name(self.workspace) if self.machine else self.origin
        has_work = bool(in_worktree) and step != "unread"
        return step if self.host_id or has_news or has_work else self.state


class ListGroup(NamedTuple):
    name: str
    items: Sequence[ListItem]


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
        asks=session.pending_asks if session and state == "needs you" else 0,
        delegated=delegated,
    )


def saved_item(machine: str, saved: SavedSession, origin: WorktreeOrigin | None) -> ListItem:
    return ListItem(
        machine=machine,
        session_id=saved.id,
        state=hold_state(saved.hold) or "saved",
        title=saved.title,
        detail=hold_text(saved.hold) if saved.hold else "",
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
    if session.hold:
        return hold_text(session.hold)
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
        return f"{self.machine}:{self.workspace}" if self.machine else display_path(self.workspace)
