"""`Agent` and its reports: all that a session knows of an agent, whichever provider it is.

The session calls an agent's methods from child tasks, so a call may take as long as it needs. The
agent sends everything else up as reports, in order, through the one function `report`.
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
    """Stands in for a session that the agent cannot load: a new session is told `summary`."""

    session_id: str
    summary: str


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
    """The totals that the last run ended with. Some agents go on counting from them."""
    needs_price: bool = False
    """A budget limits its cost, so it must not start on a model that it knows has no price."""
    interactive: bool = True
    """False when nothing may outlast a turn: no background work, and no waits for a limit."""
    agent_bin: str = ""
    environ: Mapping[str, str] | None = field(default=None, repr=False)
    """What the agent's process inherits, if that is not this process's environment."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Added to the environment of all that the agent runs: its worktree's port."""
    groups: GroupWatcher | None = None
    """Records each process group, so that another craze can end them if this one is killed."""
    admit_wake: Callable[[], Awaitable[bool]] | None = None
    """Asks the host whether the agent may begin a turn by itself.

    After `True` the host cannot idle out until the turn's start is reported, so report it at once.
    """
    sandbox: "Sandbox | None" = None


@frozen
class AgentPrompt:
    text: str
    images: tuple[str, ...] = ()


class Briefing:
    """Puts a handover's summary before the first prompt of a fresh conversation."""

    def __init__(self, launch: AgentLaunch) -> None:
        handover = launch.handover
        is_due = handover and not (handover.session_id or launch.resume)
        self._text = handover.summary if handover and is_due else ""

    def added_to(self, prompt: AgentPrompt) -> AgentPrompt:
        if not self._text or prompt.text.startswith("/"):  # A slash command must stay first.
            return prompt
        text, self._text = self._text, ""
        return AgentPrompt(f"{text}\n\n{prompt.text}", prompt.images)


@frozen
class AgentReady:
    """The session exists and its start settings are applied, so prompts may follow."""

    provider_session_id: str
    catalogs: Catalogs
    capabilities: Capabilities
    binary: str = ""
    redact: Callable[[str], str] = str
    """Removes the keys that craze holds from what a user types, before any of it is logged."""
    can_load: bool = True
    """Whether a later run can go on with this conversation."""


@frozen
class AskOpened:
    """The agent needs a person's answer. The session always fills `answer`; `None` is a cancel."""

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
    """A rejection ends the agent's turn, so its reason must be sent as the next prompt."""


@frozen
class AskWithdrawn:
    """The agent no longer needs the answer to the ask that was opened with `answer`."""

    answer: Reply[Answer | None]


@frozen
class UsageLimit:
    """The agent's account may do no more for now."""

    resets_at: float | None = None
    """A Unix time, if the agent gave one."""


@frozen
class TurnEnded:
    """The one end of each prompt: a stop reason, or an error.

    An error of class `foreign_turn` or `prompt_in_flight` says that the prompt was not taken.
    """

    stop_reason: str = ""
    error: Err | None = None
    unused_interjections: tuple[str, ...] = ()
    limit: UsageLimit | None = None
    """With `error`: the usage limit that caused it."""


@frozen
class Diagnostic:
    """A note for the journal, and with `line` for the log. No client sees it.

    Kinds that start with `agent_` are the agent's own output. The others are warnings.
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
"""Anything that an agent sends up to its session.

An agent sends no turn, ask or queue events: the session writes those. The session also sets `at` on
each event, and `replayed` on those between two `ReplayEvent`s.
"""

Reporter: TypeAlias = Callable[[Sequence[AgentReport]], Awaitable[None]]
"""Hands one batch to the session. Batches arrive in the order of the calls.

A call waits while two batches are not yet journaled, which leaves a flood in the agent's pipe.
"""


class AgentFailed(Failure):
    """The agent could not start, or has died. The text ends with the last of its stderr."""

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
        """Ask the running turn to end, even one that the agent began. With none, do nothing."""

    @abstractmethod
    async def change(self, setting: Setting, cause: str) -> str:
        """Report the change as a `MetaEvent` with `cause`, and return the value now held."""

    @abstractmethod
    async def apply_limits(self, spec: LaunchSpec) -> tuple[Mode, ...]:
        """Hold to the permissions of `spec` from now on, and return the modes now on offer.

        Enter the mode of `spec`, or with none the one in which to work under those permissions.
        Not called where `needs_restart` says that this run cannot do it.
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
        """Report the slash commands again if those on disk have changed. Called at each attach."""


MakeAgent: TypeAlias = Callable[[AgentLaunch], Agent]
