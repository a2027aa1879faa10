"""What craze asks of the craze on another machine, apart from what that machine's hub answers.

`craze transfer` reads one request on stdin, and prints its answer. Commits do not go this way: git
fetches and pushes them over the same link.
"""

from collections.abc import Mapping
from dataclasses import field
from typing import ClassVar, TypeAlias

from protocol.control.launch import LaunchSpec
from protocol.control.results import Check
from protocol.control.rights import Level
from protocol.control.settings import Spend
from protocol.control.snapshot import Snapshot
from protocol.control.workspace import TurnSummary
from protocol.frozen import frozen


@frozen(kw_only=True)
class WorkState:
    """All of a worktree that git would keep."""

    tip: str
    tree: str
    """Its files, committed or not."""
    merging: str = ""
    """The commit that is being merged in, if a merge is under way."""
    unmerged: tuple[str, ...] = ()
    """The index entries, in base64, of the conflicts that nobody has touched."""


@frozen
class GetRoom:
    TAG: ClassVar = ("type", "room")


@frozen(kw_only=True)
class Room:
    cores: int
    load: float
    free_bytes: int
    sessions: int


@frozen(kw_only=True)
class OpenRepository:
    """Make the repository that a checkout's commits are carried to, unless it is there."""

    TAG: ClassVar = ("type", "open")
    name: str
    folder: str = ""
    """The folder in it that the session is to work in."""
    user: Mapping[str, str] = field(default_factory=dict)
    """The `name` and `email` for the agent's commits."""


@frozen
class OpenedRepository:
    path: str


@frozen
class ExportWork:
    TAG: ClassVar = ("type", "export")
    session_id: str
    sizes: Mapping[str, int] | None = None
    """How many bytes the asker has of each of the session's records. None asks for no records."""


@frozen(kw_only=True)
class ExportedWorktree:
    name: str
    git_dir: str
    repository: str = ""
    """The name given to `OpenRepository`, or nothing if this is a clone of the machine's own."""
    folder: str = ""
    base: str
    target: str = ""
    target_commit: str = ""
    is_sandboxed: bool = False
    state: WorkState
    ref: str
    """The ref to fetch, which leads to all that `state` names."""
    left_out: str = ""
    """What `state` lacks, such as a file that is too large."""
    off_branch: str = ""
    """Why the worktree is not simply on its branch, if it is not."""
    check_files: tuple[str, ...] = ()
    """The files of `state` that a check left, and that are not the agent's work."""


@frozen
class RecordPart:
    name: str
    """`journal/FILE` or `results/FILE`."""
    offset: int
    data: str
    """In base64."""


@frozen
class BudgetUse:
    """How much of one measure a session has used, and its limit if it has one."""

    measure: str
    used: float
    limit: float | None = None
    given: float | None = None
    """The limit before anybody raised it."""


@frozen
class DayUse:
    day: str
    provider: str
    spend: Spend
    budget_tokens: int


@frozen
class SessionUse:
    """A session's rows of the usage ledger. All are totals, so they can be sent again."""

    budget: tuple[BudgetUse, ...] = ()
    days: tuple[DayUse, ...] = ()


@frozen(kw_only=True)
class ExportedWork:
    is_known: bool = True
    title: str = ""
    provider: str = ""
    busy: str = ""
    """Why its files may be changing, if they may."""
    is_asking: bool = False
    turns: tuple[TurnSummary, ...] = ()
    worktree: ExportedWorktree | None = None
    records: tuple[RecordPart, ...] = ()
    has_more_records: bool = False
    launch: LaunchSpec | None = None
    """Its settings as they are now."""
    use: SessionUse = field(default_factory=SessionUse)


@frozen(kw_only=True)
class ImportWork:
    """Put a worktree in the state `new`. It is refused unless it is in the state `old`."""

    TAG: ClassVar = ("type", "import")
    session_id: str
    old: WorkState
    new: WorkState


@frozen
class ReadTurn:
    """Answered with the JSON of `craze diff`. The files stay readable for `ReadBlobs`."""

    TAG: ClassVar = ("type", "turn")
    session_id: str
    turn: int


@frozen
class ReadBlobs:
    TAG: ClassVar = ("type", "blobs")
    session_id: str
    ids: tuple[str, ...]


@frozen
class Blobs:
    contents: tuple[str, ...]
    """In base64."""


@frozen
class GetNextSteps:
    TAG: ClassVar = ("type", "steps")
    session_ids: tuple[str, ...]
    busy: tuple[str, ...] = ()


@frozen
class GetLanding:
    """How far the session's `--land` has got."""

    TAG: ClassVar = ("type", "landing")
    session_id: str


@frozen
class ReadKeys:
    """The credentials that the session can read there, so that no push or description has one."""

    TAG: ClassVar = ("type", "keys")
    session_id: str


@frozen
class Keys:
    values: tuple[str, ...] = field(repr=False)


@frozen
class MarkRead:
    TAG: ClassVar = ("type", "read")
    session_id: str
    turn: int = 0


@frozen
class ReadTranscript:
    TAG: ClassVar = ("type", "transcript")
    session_id: str


@frozen
class SavedTranscript:
    snapshot: Snapshot
    workspace: str


@frozen
class SaveImage:
    """Keep an image for a prompt, as if it had been pasted there."""

    TAG: ClassVar = ("type", "image")
    data: str
    """In base64."""


@frozen
class SavedImage:
    path: str


@frozen
class Tighten:
    """Hold the session to this level of permissions, unless it is within it already."""

    TAG: ClassVar = ("type", "tighten")
    session_id: str
    level: Level


@frozen
class StopIfIdle:
    """Stop the session, unless it has a turn to run."""

    TAG: ClassVar = ("type", "stop_if_idle")
    session_id: str


@frozen
class DailyCap:
    """A machine's daily cap, as one of its jobs needs it."""

    day: str = ""
    limits: tuple[BudgetUse, ...] = ()
    """Each one's `used` leaves out the job's own session."""


@frozen
class SetDailyCap:
    """Answered with the session's `SessionUse`."""

    TAG: ClassVar = ("type", "cap")
    session_id: str
    cap: DailyCap


@frozen
class JobSettings:
    """What a pool gives its job."""

    variables: Mapping[str, str] = field(repr=False)
    config: str = field(repr=False)
    """The text of its `config.toml`. If this is empty, it keeps the one that it has."""
    idle: str
    daily_cap: DailyCap = field(default_factory=DailyCap)
    time_zone: str = ""
    """A value for `TZ`, so that the job's days begin when those of the daily cap do."""


@frozen(kw_only=True)
class StartInJob:
    """Start the session with this id, and give it its prompt, if it has one, exactly once."""

    TAG: ClassVar = ("type", "start")
    session_id: str
    settings: JobSettings
    workspace: str
    spec: LaunchSpec
    title: str = ""
    prompt: str = ""
    check: Check | None = None


@frozen
class StoreRecords:
    """Keep a session's journals and results for `ResumeInJob`."""

    TAG: ClassVar = ("type", "records")
    session_id: str
    parts: tuple[RecordPart, ...]


@frozen(kw_only=True)
class ResumeInJob:
    """Give the session a host. The members after `settings` are for a job that is new to it."""

    TAG: ClassVar = ("type", "resume")
    session_id: str
    settings: JobSettings
    repository: str = ""
    folder: str = ""
    spec: LaunchSpec = field(default_factory=LaunchSpec)
    title: str = ""
    state: WorkState | None = None
    check_files: tuple[str, ...] = ()
    use: SessionUse = field(default_factory=SessionUse)
    """What it used in its earlier jobs."""


TransferRequest: TypeAlias = (
    GetRoom
    | OpenRepository
    | ExportWork
    | ImportWork
    | ReadTurn
    | ReadBlobs
    | GetNextSteps
    | GetLanding
    | ReadKeys
    | MarkRead
    | ReadTranscript
    | SaveImage
    | Tighten
    | StopIfIdle
    | SetDailyCap
    | StartInJob
    | StoreRecords
    | ResumeInJob
)
