"""The hub's methods: listing, reaching, creating and reopening sessions."""

import re
from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from typing import ClassVar, Literal, TypeAlias, get_args

from protocol.codec import DecodeError, from_json, leftovers, member
from protocol.control.calls import Call, Empty
from protocol.control.environment import Environment, environment_fault
from protocol.control.hello import Hello
from protocol.control.launch import LaunchSpec, PermissionMode
from protocol.control.results import NEWEST, Check, FoundResult, ResultQuery
from protocol.control.session_info import Hold, SessionRow
from protocol.frozen import frozen
from protocol.text import size
from protocol.times import Time

PATH_CHARS = 4096
SAVED_ID_BYTES = 512
MAX_SAVED = 200
MOST_AFTER = 64
NO_DEFAULT_PROVIDER = "no provider was given, and config.toml names no default"
_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")

Reach: TypeAlias = Literal["connecting", "reachable", "unreachable"]
PromptOutcome: TypeAlias = Literal["none", "accepted", "refused", "unknown", "waiting"]


@frozen(kw_only=True)
class HostFacts:
    pid: int
    craze_version: str
    protocol: int
    provider: str
    workspace: str
    started_at: Time
    ready: bool


@frozen(kw_only=True)
class RosterRow:
    """One running session, as the hub knows it."""

    host_id: str
    session_id: str
    host: HostFacts
    status: Reach
    approximate: bool
    """The row may be incomplete: the host has not answered, or something was cut."""
    row: object = None
    """The host's own session row, untouched: it may have members that the hub does not know."""

    @cached_property
    def session(self) -> SessionRow | None:
        try:
            return from_json(SessionRow, self.row)
        except DecodeError:
            return None


@frozen(kw_only=True)
class Roster:
    epoch: str
    """The hub's id. Cursors of different epochs cannot be compared."""
    cursor: int
    sessions: tuple[RosterRow, ...]
    truncated: bool = False


@frozen(kw_only=True)
class Subscribed(Roster):
    subscription: str


@frozen
class ListRoster(Call[Roster]):
    METHOD = "sessions.list"
    held: bool = False
    """Also list the limited and interrupted sessions that have no host."""


@frozen
class Subscribe(Call[Subscribed]):
    """As `sessions.list`, then a `roster` notification for each change."""

    METHOD = "sessions.subscribe"


@frozen
class RosterChanged:
    """The net change since the last roster that this connection got."""

    METHOD: ClassVar[str] = "roster"
    subscription: str
    epoch: str
    cursor: int
    upserts: tuple[RosterRow, ...]
    removes: tuple[str, ...]


@frozen
class RosterReset:
    """The subscription has ended."""

    METHOD: ClassVar[str] = "reset"
    subscription: str
    reason: str
    """`slow_consumer`, `omitted` or `hub_closing`."""


@frozen
class Connect(Call[Empty]):
    """Turns the connection into one to a host, which then needs its own `hello`."""

    METHOD = "session.connect"
    session_id: str
    """A whole session id, provider session id or host id."""

    def fault(self) -> str | None:
        return None if self.session_id else "sessionId must not be empty"


@frozen
class Created:
    session: RosterRow
    prompt: PromptOutcome
    prompt_error: str = ""


@frozen(kw_only=True)
class TaskTerms:
    """What the hub sees to, for a new session with a prompt."""

    after: tuple[str, ...] = ()
    """It starts once these sessions have completed. Each is an id, whole or in part, or a name."""
    check: Check | None = None
    land: bool = False

    def fault(self) -> str | None:
        if len(self.after) > MOST_AFTER:
            return f"task.after must have at most {MOST_AFTER} sessions"
        return self.check.fault() if self.check else None


@frozen(kw_only=True)
class Create(Call[Created]):
    """Starts a session. Sent again with the same `requestId`, it starts no second one."""

    METHOD = "session.create"
    cwd: str
    prompt: str | None = None
    provider: str | None = None
    model: str | None = None
    effort: str | None = None
    fast: bool | None = None
    permission_mode: PermissionMode | None = None
    request_id: str | None = None
    title: str | None = None
    spec: LaunchSpec | None = None
    """Capability `createSpec`. A setting that is also given above is taken from there."""
    keep_default: bool = False
    """Capability `keepDefault`. The session's provider does not become the default."""
    task: TaskTerms | None = None
    """Capability `createTask`."""
    name_from: str = ""
    """Capability `nameFrom`. Text to name the worktree after, if there is no title or prompt."""
    environment: Environment | None = field(default=None, repr=False)
    """Capability `callerEnvironment`. If it is absent or empty, the login shell's is used."""

    def fault(self) -> str | None:
        for name in ("prompt", "provider", "model", "effort", "title"):
            if getattr(self, name) == "":
                return f"{name} must not be empty"
        for name, longest in (("provider", 64), ("model", 256), ("effort", 64)):
            if len(getattr(self, name) or getattr(self.spec, name, "")) > longest:
                return f"{name} must be at most {longest} characters"
        if self.task and (fault := self.task.fault() if self.prompt else "task needs a prompt"):
            return fault
        if self.request_id is not None and not _REQUEST_ID.fullmatch(self.request_id):
            return "requestId must be 1 to 64 of A-Z a-z 0-9 . _ -"
        return _path_fault("cwd", self.cwd) or environment_fault(self.environment)


@frozen
class ProviderOption:
    id: str
    label: str
    state: str
    """`ready`, `needs_setup` or `unavailable`."""
    reason: str = ""
    fix: str = ""


@frozen
class RecentDir:
    dir: str
    used_at: Time


@frozen(kw_only=True)
class CreateOptions:
    providers: tuple[ProviderOption, ...]
    default_provider: str = ""
    default_permissions: str = ""
    """`permissions` in the hub's config, if that is set."""
    recent_dirs: tuple[RecentDir, ...]
    unknown: Mapping[str, object] = leftovers()


@frozen
class GetCreateOptions(Call[CreateOptions]):
    METHOD = "sessions.createOptions"
    environment: Environment | None = field(default=None, repr=False)
    """Capability `callerEnvironment`. If it is absent or empty, the login shell's is used."""

    def fault(self) -> str | None:
        return environment_fault(self.environment)


@frozen(kw_only=True)
class SavedSession:
    id: str
    """The id to give to `session.reopen`."""
    craze_session_id: str = ""
    provider: str
    provider_session_id: str
    workspace: str
    title: str = ""
    created_at: Time
    updated_at: Time
    sub_agent: bool = False
    hold: Hold | None = None


@frozen
class Saved:
    sessions: tuple[SavedSession, ...]
    more: bool


@frozen
class ListSaved(Call[Saved]):
    """The sessions in the index that no host serves, newest first."""

    METHOD = "sessions.saved"
    workspace: str = ""
    limit: int = 50
    sub_agents: bool = False

    def fault(self) -> str | None:
        if not 1 <= self.limit <= MAX_SAVED:
            return f"limit must be from 1 to {MAX_SAVED}"
        return _path_fault("workspace", self.workspace) if self.workspace else None


@frozen
class GetSavedResult(Call[FoundResult]):
    """Capability `savedResults`. A turn's result, of a session that no host serves."""

    METHOD = "sessions.result"
    id: str
    """A whole session id."""
    of: ResultQuery = member(NEWEST)


@frozen
class Reopened:
    session: RosterRow
    joined: bool
    """A host was serving it already."""


@frozen
class Reopen(Call[Reopened]):
    """Makes sure that a saved session is running. It is safe to send again."""

    METHOD = "session.reopen"
    id: str
    environment: Environment | None = field(default=None, repr=False)
    """Capability `callerEnvironment`. If it is absent or empty, the login shell's is used."""

    def fault(self) -> str | None:
        if not 1 <= size(self.id) <= SAVED_ID_BYTES:
            return f"id must be 1 to {SAVED_ID_BYTES} bytes"
        return environment_fault(self.environment)


def _path_fault(name: str, path: str) -> str | None:
    if path.startswith("/") and len(path) <= PATH_CHARS and "\0" not in path:
        return None
    return f"{name} must be an absolute path of at most {PATH_CHARS} characters"


HubQuestion: TypeAlias = (
    ListRoster | Subscribe | Create | GetCreateOptions | ListSaved | GetSavedResult | Reopen
)
HubCall: TypeAlias = Hello | Connect | HubQuestion
HubNotification: TypeAlias = RosterChanged | RosterReset
HUB_METHODS: Mapping[str, type[HubCall]] = {kind.METHOD: kind for kind in get_args(HubCall)}
