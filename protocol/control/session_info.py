"""The descriptions of a session: its info, its capabilities, its row in a list, its state."""

from typing import Literal, TypeAlias, get_args

from protocol.codec import Open, member
from protocol.control.events import Row, Turn
from protocol.control.launch import Permissions
from protocol.control.results import ResultSummary
from protocol.control.settings import CatalogSection, ConfigSection, Mode, Model, Usage
from protocol.frozen import frozen
from protocol.times import Time

Activity: TypeAlias = Literal["starting", "replaying", "idle", "working", "error", "closing"]


@frozen(kw_only=True)
class Capabilities:
    """A client uses a feature only where its capability is true."""

    interject: bool = member(False, always=True)
    subagent_cancel: bool = member(False, always=True)
    subagent_background: bool = member(False, always=True)
    modes: bool = member(False, always=True)
    effort: bool = member(False, always=True)
    fast_toggle: bool = member(False, always=True)
    subagent_rows: bool = member(False, always=True)
    subagent_transcript: bool = member(False, always=True)
    todos: bool = member(False, always=True)
    ask_cards: bool = member(False, always=True)
    plan_cards: bool = member(False, always=True)
    parameterized_picker: bool = member(False, always=True)
    cancel: bool = member(False, always=True)
    approvals: bool = member(False, always=True)
    history_cursor: bool = member(False, always=True)
    stop: bool = member(False, always=True)
    row_facts: bool = False
    presence: bool = False
    slash_catalog: bool = False
    aside: bool = False
    models_refresh: bool = False
    effort_facts: bool = False
    ask_detail: bool = False
    answer_text: bool = False
    notices: bool = False
    prompt_images: bool = False
    queue_move: bool = False
    row_watch: bool = False
    inbox: bool = False
    checkpoints: bool = False
    checks: bool = False
    results: bool = False
    permissions: bool = False
    holds: bool = False


@frozen
class ProviderName:
    name: str
    label: str


@frozen
class Catalogs:
    models: tuple[Model, ...] = member((), always=True)
    modes: tuple[Mode, ...] = member((), always=True)
    revision: int = 0


@frozen
class RetryHorizon:
    """How long a command's receipt is kept, and so how long it is safe to send again."""

    commands: int = member(1024, always=True)
    age_ms: int = member(600_000, always=True)


@frozen(kw_only=True)
class SessionInfo:
    session_id: str
    provider_session_id: str
    incarnation: str
    host_id: str
    workspace: str
    provider: ProviderName
    catalogs: Catalogs
    capabilities: Capabilities
    retry_horizon: RetryHorizon
    permission_mode: str = ""
    started_at: Time = ""
    # Capability `permissions`.
    permissions: Permissions | None = None
    mode_limit: str = ""
    """`plan` or `ask`, while the session is in such a mode."""
    sandboxed: bool = False


@frozen
class HeadAsk:
    id: str
    kind: str
    label: str
    summary: str = ""


@frozen
class LastTurn:
    outcome: Open[Literal["done", "failed", "cancelled"]]
    ended_at: Time
    turn_id: str
    err: str = ""


HoldState: TypeAlias = Literal["limited", "interrupted", "waiting", "blocked"]


@frozen
class Hold:
    """Why a session that has work to do is not doing it."""

    state: Open[HoldState]
    reason: str = ""
    until: Time = ""
    """When it goes on by itself, if that is known."""


@frozen(kw_only=True)
class SessionRow(SessionInfo):
    """What a list of sessions shows about one."""

    title: str
    activity: Open[Activity]
    foreign_turn: bool
    pending_asks: int
    head_ask: HeadAsk | None = None
    last_turn: LastTurn | None = None
    attached: int = 0
    doing: str = ""
    last_reply: str = ""
    since: Time = ""
    start_failed: bool = False
    start_err: str = ""
    prompted: bool = False
    model: str = ""
    journal_err: str = ""
    """Capability `notices`. Why the journal has ended, if it has."""
    last_result: ResultSummary | None = None
    """Capability `results`. The result of the last turn to end, in this run or an earlier one."""
    hold: Hold | None = None
    """Capability `holds`."""


RowStatus: TypeAlias = Literal["needs you", "failed", "working", "idle", HoldState]


def hold_state(hold: Hold | None) -> HoldState | None:
    """The state that a hold stands for. One from a later release stands for none."""
    known: tuple[HoldState, ...] = get_args(HoldState)
    return next((state for state in known if hold and state == hold.state), None)


def status_of_row(row: SessionRow) -> RowStatus:
    """The session's state in one phrase. The row's `since` says when this last changed."""
    if row.pending_asks:
        return "needs you"
    if state := hold_state(row.hold):
        return state
    if row.last_turn is None:
        failed = row.activity == "error" and not row.foreign_turn
    else:
        failed = row.last_turn.outcome == "failed"
    if row.start_failed or failed:
        return "failed"
    return "working" if row.foreign_turn or row.activity not in ("idle", "error") else "idle"


@frozen
class ArmedPrompt:
    """A send-now that waits for the turn it cancelled."""

    text: str
    from_row: str
    turn: str
    cause: str


@frozen
class StateSettings:
    model: str
    mode: str
    config: ConfigSection
    usage: Usage | None = None
    catalog: CatalogSection | None = None


@frozen
class Checkpoint:
    turn: int
    """The number to diff or rewind it by."""
    files: tuple[str, ...]
    more_files: int = 0

    @classmethod
    def of(cls, turn: Turn) -> "Checkpoint | None":
        return None if turn.files is None else cls(turn.checkpoint, turn.files, turn.more_files)


@frozen(kw_only=True)
class SessionState:
    """A reading of now, tied to no seq."""

    activity: Open[Activity]
    foreign_turn: bool
    turn: str
    waiting: bool
    queue: tuple[Row, ...]
    pending_asks: int
    head_ask: HeadAsk | None = None
    err: str
    start_failed: bool
    prompted: bool
    cancelled: bool
    last_turn: LastTurn | None = None
    last_checkpoint: Checkpoint | None = None
    """Capability `checkpoints`. The checkpoint of `last_turn`."""
    send_now: ArmedPrompt | None = None
    settings: StateSettings
