"""A snapshot: the state of a session at one seq, as it is sent to a client that attaches."""

from protocol.codec import Open, member
from protocol.control.asks import AskBody, AskOutcome, EndedBy, Plan
from protocol.control.events import ForeignTurn, Row, TurnOrigin
from protocol.control.settings import Sections, Spend
from protocol.control.tools import Subagent, Todo, Tool
from protocol.frozen import frozen
from protocol.times import Time


@frozen
class EntryErr:
    error_class: str = member("", name="class", always=True)
    code: int = member(0, always=True)


@frozen
class Entry:
    """One row of a transcript."""

    id: str
    kind: str = ""
    """`user`, `assistant`, `thought`, `tool`, `note`, `plan` or `error`."""
    text: str = ""
    tool: Tool | None = None
    plan: Plan | None = None
    err: EntryErr | None = None
    at: Time = ""
    end: Time = ""
    open: bool = False
    interject: bool = False
    streaming: bool = False
    cut: bool = False


@frozen
class Compacting:
    since: Time = ""
    reason: str = ""


@frozen(kw_only=True)
class TranscriptSnapshot:
    id: str = ""
    """The sub-agent's id. The main transcript has none."""
    entries: tuple[Entry, ...] = ()
    stream_open: bool = False
    tail_cut: bool = False
    trimmed: bool = False
    windowed: bool = False
    dropped: int = 0
    omitted: tuple[tuple[object, ...], ...] = ()
    """For each entry left out, oldest first: its weight, and its tool id if it has one."""
    omitted_run: str = ""
    todo_planned: int = 0
    todo_done: bool = False
    compacting: Compacting | None = None


@frozen(kw_only=True)
class TruncatedSections:
    title: bool = False
    mode: bool = False
    model: bool = False
    config: bool = False
    commands: bool = False
    plugins: bool = False
    slash: bool = False
    send_now: bool = False


@frozen(kw_only=True)
class Settings(Sections):
    truncated: TruncatedSections | None = None

    @property
    def whole_spend(self) -> Spend:
        """What the session has spent, with the providers before a fallback."""
        return (self.earlier_spend or Spend()) + (self.usage.session if self.usage else Spend())


@frozen
class CurrentTurn:
    """The latest turn. It is running only while it has an `id`, or `foreign.running` is set."""

    id: str = ""
    text: str = ""
    origin: Open[TurnOrigin] = ""
    at: Time = ""
    foreign: ForeignTurn | None = None
    truncated: bool = False


@frozen
class OpenAsk:
    id: str
    kind: str
    body: AskBody
    at: Time = ""
    truncated: bool = False


@frozen
class EndedAsk:
    id: str = ""
    kind: str = ""
    outcome: Open[AskOutcome] = ""
    by: Open[EndedBy] = ""
    at: Time = ""


@frozen
class RosterAgent:
    info: Subagent
    finish: int = 0
    truncated: bool = False


@frozen(kw_only=True)
class Snapshot:
    version: int = member(1, required=True)
    incarnation: str = ""
    seq: int = 0
    settings: Settings = member(Settings())
    main: TranscriptSnapshot
    subs: tuple[TranscriptSnapshot, ...] = ()
    turn: CurrentTurn = member(CurrentTurn())
    replaying: bool = False
    queue: tuple[Row, ...] = ()
    truncated_queue: tuple[str, ...] = ()
    asks: tuple[OpenAsk, ...] = ()
    ended: tuple[EndedAsk, ...] = ()
    todos: tuple[Todo, ...] = ()
    todos_truncated: bool = False
    agents: tuple[RosterAgent, ...] = ()
    finish_seq: int = 0
    local: int = 0
