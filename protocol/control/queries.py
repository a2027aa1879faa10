"""The queries: the methods that read a session and log nothing, and their results."""

from typing import Literal, TypeAlias

from protocol.codec import Open, member
from protocol.control.asks import AskRecord, AskSummary
from protocol.control.calls import Call, Empty, SessionCall
from protocol.control.results import GetResult
from protocol.control.session_info import SessionInfo, SessionRow, SessionState
from protocol.control.snapshot import Snapshot
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern

RefreshStatus: TypeAlias = Literal["applied", "current", "pending", "failed", "unsupported"]
_ASIDE_ID = lazy_pattern(r"[A-Za-z0-9._-]{1,64}")


@frozen
class Listing:
    epoch: str
    cursor: int
    sessions: tuple[SessionRow, ...]


@frozen
class ListSessions(Call[Listing]):
    METHOD = "sessions.list"


@frozen
class WatchRow(Call[Listing]):
    """As `sessions.list`, then a `row` notification at each change. Capability `rowWatch`."""

    METHOD = "sessions.watch"


@frozen
class Cursor:
    """The last event that a client has folded."""

    incarnation: str
    seq: int


@frozen
class Budget:
    max_items: int | None = None
    max_bytes: int | None = None
    snapshot_bytes: int | None = None

    def fault(self) -> str | None:
        given = [value for value in vars(self).values() if value is not None]
        return "a budget must be positive" if min(given, default=1) <= 0 else None


@frozen
class Attached:
    subscription: str
    session: SessionInfo
    ready: bool
    after: Cursor
    snapshot: Snapshot | None = None
    reset: str = ""
    """Why the cursor that was given is not honoured."""


@frozen
class Attach(SessionCall[Attached]):
    METHOD = "session.attach"
    cursor: Cursor | None = None
    when: Literal["ready", "now"] | None = None
    budget: Budget = member(Budget())

    def fault(self) -> str | None:
        if self.cursor and self.cursor.seq < 0:
            return "cursor.seq must not be negative"
        return self.budget.fault()


@frozen
class Detach(SessionCall[Empty]):
    METHOD = "session.detach"
    subscription: str


@frozen
class GetState(SessionCall[SessionState]):
    METHOD = "session.state"


@frozen
class SnapshotResult:
    snapshot: Snapshot


@frozen
class SnapshotBudget:
    snapshot_bytes: int | None = None


@frozen
class GetSnapshot(SessionCall[SnapshotResult]):
    METHOD = "session.snapshot"
    agent_id: str = ""
    budget: SnapshotBudget = member(SnapshotBudget())

    def fault(self) -> str | None:
        return Budget(snapshot_bytes=self.budget.snapshot_bytes).fault()


@frozen
class Head:
    seq: int


@frozen
class Sync(SessionCall[Head]):
    METHOD = "session.sync"


@frozen
class OpenAsks:
    asks: tuple[AskSummary, ...]


@frozen
class ListAsks(SessionCall[OpenAsks]):
    METHOD = "asks.list"


@frozen
class AskResult:
    ask: AskRecord


@frozen
class GetAsk(SessionCall[AskResult]):
    METHOD = "asks.get"
    ask_id: str


@frozen
class CheckInbox(SessionCall[Empty]):
    """Capability `inbox`. Once it is idle, the session is prompted with its new messages."""

    METHOD = "inbox.check"


@frozen
class Refreshed:
    status: Open[RefreshStatus]
    revision: int
    same_dir: bool | None = None


@frozen
class RefreshModels(SessionCall[Refreshed]):
    METHOD = "session.models.refresh"
    native_dir: str | None = None

    def fault(self) -> str | None:
        if self.native_dir is None or (
            self.native_dir.startswith("/") and len(self.native_dir) <= 4096
        ):
            return None
        return "nativeDir must be an absolute path of at most 4096 characters"


@frozen
class Exchange:
    question: str
    answer: str


@frozen
class AsideUsage:
    input: int
    output: int
    cache_read: int


@frozen
class AsideAnswer:
    text: str
    model: str = ""
    usage: AsideUsage | None = None


@frozen
class AskAside(SessionCall[AsideAnswer]):
    """A side question: answered from the session's context, and stored nowhere."""

    METHOD = "session.aside"
    aside_id: str
    question: str
    prior: tuple[Exchange, ...] = ()

    def fault(self) -> str | None:
        return _aside_id_fault(self.aside_id)


@frozen
class CancelAside(SessionCall[Empty]):
    METHOD = "session.aside.cancel"
    aside_id: str

    def fault(self) -> str | None:
        return _aside_id_fault(self.aside_id)


def _aside_id_fault(aside_id: str) -> str | None:
    return None if _ASIDE_ID.fullmatch(aside_id) else "asideId must be 1 to 64 of A-Z a-z 0-9 . _ -"


SessionQuery: TypeAlias = (
    GetState | GetSnapshot | GetResult | Sync | ListAsks | GetAsk | RefreshModels
)
"""The queries that the session answers. The others depend on the connection, or on the host."""
