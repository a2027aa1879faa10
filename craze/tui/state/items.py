"""The rows of the session list, and their groups."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias, get_args

from craze.client.hub_listing import list_state, since
from craze.fleet.search.hits import Hit
from craze.store.paths import display_path
from craze.system.terminal_text import row_text
from craze.tui.text.units import instant
from protocol.control.hub import RosterRow, SavedSession
from protocol.control.session_info import HeadAsk, SessionRow
from protocol.frozen import frozen

State: TypeAlias = Literal["needs you", "working", "failed", "idle", "unreachable", "saved"]
STATES: tuple[State, ...] = get_args(State)


class Clash(NamedTuple):
    """Another session has changed some of the same files."""

    text: str
    merges: bool


@frozen(kw_only=True)
class ListItem:
    machine: str = ""
    """Its name in the config, or `""` for this one."""
    session_id: str
    host_id: str = ""
    incarnation: str = ""
    state: State
    title: str = ""
    detail: str = ""
    provider: str = ""
    model: str = ""
    workspace: str = ""
    since: float | None = None
    ask: HeadAsk | None = None
    delegated: bool = False
    summary: str = ""
    """What `craze status` last said of it."""
    clashes: tuple[Clash, ...] = ()
    hit: Hit | None = None
    """Set on a row that stands for a place in the session's transcript."""

    @property
    def row_key(self) -> str:
        return self.hit.locator if self.hit else self.key

    @property
    def key(self) -> str:
        """The same while the session runs and once it is saved."""
        return f"{self.machine}/{self.session_id}"

    @property
    def name(self) -> str:
        return row_text(self.title, 60) or "new session"

    @property
    def place(self) -> str:
        return place_name(self.machine, self.workspace)


class ListGroup(NamedTuple):
    name: str
    items: Sequence[ListItem]


def place_name(machine: str, workspace: str) -> str:
    return f"{machine}:{workspace}" if machine else display_path(workspace)


def running_item(machine: str, row: RosterRow, *, delegated: bool = False) -> ListItem:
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
        since=since(row),
        ask=session.head_ask if session and state == "needs you" else None,
        delegated=delegated,
    )


def saved_item(machine: str, saved: SavedSession) -> ListItem:
    return ListItem(
        machine=machine,
        session_id=saved.id,
        state="saved",
        title=saved.title,
        provider=saved.provider,
        workspace=saved.workspace,
        since=instant(saved.updated_at),
        delegated=saved.sub_agent,
    )


def found_item(hit: Hit, session: ListItem | None) -> ListItem:
    """`session` is its row, if the list has one."""
    session = session or ListItem(
        session_id=hit.session_id,
        state="saved",
        title=hit.session_name,
        provider=hit.agent,
        workspace=hit.cwd,
    )
    return replace(session, hit=hit, ask=None, since=instant(hit.timestamp))


def grouped(items: Iterable[ListItem], *, by_directory: bool) -> list[ListGroup]:
    """The most urgent first, and within a state the latest to enter it. Saved ones come last."""
    groups: dict[str, list[ListItem]] = {}
    for item in sorted(items, key=lambda i: (STATES.index(i.state), -(i.since or 0), i.key)):
        name = item.place if by_directory and item.state != "saved" else item.state
        groups.setdefault(name, []).append(item)
    return [ListGroup(*group) for group in groups.items()]


def is_match(item: ListItem, query: str) -> bool:
    facts = (item.title, item.detail, item.summary, item.provider, item.model, item.place)
    text = " ".join((*facts, item.state)).lower()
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
