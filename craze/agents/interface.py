"""All that a session knows of an agent, whichever provider is behind it.

Calls go down, from tasks that the session starts, so they may take as long as they need.
Everything else comes up through one ordered path, `report`.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from actors import Reply
from craze.errors import Failure
from craze.system.child import GroupWatcher
from protocol.control.asks import Answer, Ask
from protocol.control.errors import Refusal
from protocol.control.events import Err, Event
from protocol.control.launch import LaunchSpec
from protocol.control.queries import AsideAnswer, AskAside, Refreshed
from protocol.control.session_info import Capabilities, Catalogs
from protocol.control.settings import Mode, Setting, Spend
from protocol.frozen import frozen

if TYPE_CHECKING:
    from craze.workspace.sandbox.confinement import Sandbox


@frozen
class Handover:
    """The agent cannot load this session of its own. A new one is told the conversation instead."""

    session_id: str
    briefing: str


@frozen(kw_only=True)
class AgentLaunch:
    """What one run of an agent is given."""

    spec: LaunchSpec
    workspace: Path
    craze_session_id: str
    resume: str = ""
    """The provider's id of a session to load. Empty starts a new one."""
    handover: Handover | None = None
    replay: bool = True
    """False when the session still has the history, and would drop a replay."""
    spent: Spend | None = None
    """The totals that the last run ended with, which some agents count on from."""
    interactive: bool = True
    """False when a turn must be whole as it ends: no background work, and no long waits."""
    agent_bin: str = ""
    environ: Mapping[str, str] | None = field(default=None, repr=False)
    """What the agent's process inherits, if that is not this process's environment."""
    groups: GroupWatcher | None = None
    """Told of each process group, so that another craze can end them if this one is killed."""
    admit_wake: Callable[[], Awaitable[bool]] | None = None
    """Asked before a turn of the agent's own. After `True`, report that turn's start at once."""
    sandbox: "Sandbox | None" = None


@frozen
class AgentPrompt:
    text: str
    images: tuple[str, ...] = ()


@frozen
class AgentReady:
    """The session exists and its start settings are applied, so prompts may follow."""

    provider_session_id: str
    catalogs: Catalogs
    capabilities: Capabilities
    binary: str = ""
    redact: Callable[[str], str] = str
    """Takes the keys that craze holds out of what a user types, before any of it is logged."""
    can_load: bool = True
    """Whether a later run can go on with this conversation."""


@frozen
class AskOpened:
    """The session gives the ask its id, and always fills `answer`; `None` means cancelled."""

    ask: Ask
    answer: Reply[Answer | None]
    agent: str = ""
    only_ends_turn: bool = False
    """For a plan: the agent's turn is meant to end with it, even if it is accepted."""
    only_reads: bool = False
    """For a permission: the call reads or searches, and changes nothing."""
    carries_words: Callable[[Answer], bool] = lambda _: False
    """Whether the reply to the agent holds this answer's words. If not, the session sends them."""
    rejection_ends_turn: bool = False
    """The reason for a rejection must then be the next prompt, and never an interjection."""


@frozen
class AskWithdrawn:
    answer: Reply[Answer | None]


@frozen
class TurnEnded:
    """The one end of each prompt: a stop reason, or an error.

    An error of class `foreign_turn` or `prompt_in_flight` says that the prompt was not taken.
    """

    stop_reason: str = ""
    error: Err | None = None
    unused_interjections: tuple[str, ...] = ()


@frozen
class Diagnostic:
    """For the journal, and as `line` for the log. No client sees it.

    Kinds that start with `agent_` are the agent's own chatter. The others are warnings.
    """

    kind: str
    line: str = ""
    fields: Mapping[str, str | int | bool] = field(default_factory=dict)


@frozen
class BackgroundWork:
    """Whether the agent has work that outlasts the turn, which keeps its host from idling out."""

    pending: bool


AgentReport: TypeAlias = (
    Event | AgentReady | AskOpened | AskWithdrawn | TurnEnded | Diagnostic | BackgroundWork
)
"""The session writes the events of turns, asks and the queue itself. It also sets `at`, and sets
`replayed` between two `ReplayEvent`s."""

Reporter: TypeAlias = Callable[[Sequence[AgentReport]], Awaitable[None]]
"""Hands over one batch. Batches arrive in the order of the calls, and a call waits while two are
unjournaled, which leaves a flood in the agent's pipe."""


class AgentFailed(Failure):
    """The agent could not start, or has died. The text ends with its last words."""

    def __init__(self, message: str, error_class: str = "other", code: int = 0) -> None:
        super().__init__(message)
        self.err = Err(message, error_class, code)


class Agent(ABC):
    """One run of an agent. The other methods are called only after `AgentReady`.

    They can still come while `run` is ending, and are cancelled once it has.
    A method that cannot do its job raises `Refusal`.
    """

    @abstractmethod
    async def run(self, report: Reporter) -> None:
        """Start, report the settings and then `AgentReady`, and go on until cancelled.

        Ends only with `AgentFailed` or by cancellation, and leaves no process behind either way.
        """

    @abstractmethod
    async def prompt(self, prompt: AgentPrompt) -> None:
        """Begin a turn and return. Its end is reported as `TurnEnded`."""

    @abstractmethod
    async def cancel(self) -> None:
        """Ask the running turn, of either kind, to end. With none running, do nothing."""

    @abstractmethod
    async def change(self, setting: Setting, cause: str) -> str:
        """Report the change as a `MetaEvent` with `cause`, and return the value now held."""

    @abstractmethod
    async def apply_limits(self, spec: LaunchSpec) -> tuple[Mode, ...]:
        """Hold to the permissions of `spec` from now on, and return the modes now on offer.

        Enter the mode of `spec`, or with none the one in which to work under those permissions.
        Not called where `boundaries.needs_restart` says that this run cannot do it.
        """

    async def interject(self, text: str) -> None:
        """Add to the running turn, and report it as a `UserEvent`."""
        raise Refusal("unsupported", "this agent takes no interjections")

    async def cancel_subagent(self, agent_id: str) -> None:
        raise Refusal("unsupported", "this agent cannot stop a single sub-agent")

    async def aside(self, call: AskAside, stream: Callable[[str], None]) -> AsideAnswer:
        """Answer a side question, passing each piece to `stream` if it comes in pieces."""
        raise Refusal("aside_unsupported", "this agent takes no side questions")

    async def refresh_models(self, native_dir: str | None) -> Refreshed:
        raise Refusal("models_refresh_unsupported", "this agent's models cannot be refreshed")

    async def rescan(self) -> None:  # noqa: B027
        """A client has attached: report the slash commands again if those on disk have changed."""


MakeAgent: TypeAlias = Callable[[AgentLaunch], Agent]
