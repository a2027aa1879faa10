"""Every message that a session's mailbox takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar, cast

import trio

from actors import Latest, Reply
from craze.agents.interface import AgentReport
from craze.session.agent_calls import AgentCallDone
from craze.session.config import SessionConfig
from craze.session.event_log import ReplayStart
from craze.store.budget_rules import Allowance
from craze.workspace.checkpoints.interface import CheckpointResult
from protocol.control.calls import Empty, SessionCall
from protocol.control.commands import SessionCommand
from protocol.control.errors import Refusal
from protocol.control.events import Err, Event
from protocol.control.queries import AsideAnswer, AskAside, Attach, SessionQuery
from protocol.control.session_info import LastTurn, SessionInfo, SessionRow
from protocol.control.workspace import Checked, Rewound
from protocol.frozen import frozen

R = TypeVar("R")

# From above: connections, the idle watcher and the host.


@dataclass(init=False)
class HandleCall:
    """A command or a query of the control protocol, with the reply for its result.

    Each call has its own type of result. The constructor holds the asker to that type, and
    `reply_to` holds the handler to it, so mypy checks both ends of the one mailbox.
    """

    call: SessionCommand | SessionQuery
    cause: str
    """`<client id>/<command id>`, for the events that the call brings about."""
    caller: str
    """The session that makes the call, if it is not a person."""

    def __init__(
        self, reply: Reply[R], call: SessionCall[R], cause: str = "", caller: str = ""
    ) -> None:
        assert isinstance(call, SessionCommand | SessionQuery), "the host answers this call"
        self.call, self.cause, self._reply = call, cause, cast(Reply[object], reply)
        self.caller = caller

    def reply_to(self, call: SessionCall[R]) -> Reply[R]:
        """The reply, typed by `call`, which is `self.call` as a `match` has narrowed it."""
        assert call is self.call
        return cast(Reply[R], self._reply)

    def refuse(self, refusal: Refusal) -> None:
        self._reply.refuse(refusal)


@frozen
class SubscribedToLog:
    start: ReplayStart
    info: SessionInfo
    ready: bool


@frozen
class SubscribeToLog:
    reply: Reply[SubscribedToLog]
    call: Attach


@frozen
class ReadRow:
    reply: Reply[tuple[SessionRow, int]]
    """The session's row, and the seq of its latest event."""


@frozen
class AskSideQuestion:
    reply: Reply[AsideAnswer]
    call: AskAside
    answer_so_far: Latest[str]
    """The agent's task publishes this as the answer grows, and the asker follows it."""
    withdrawn: trio.Event
    """The asker sets this to stop the agent. The reply is then a refusal."""


@frozen
class IdleState:
    """What the host needs to know in order to decide whether the session is idle."""

    busy: bool
    prompted: bool
    start_failed: bool
    last_turn: LastTurn | None
    """If this differs between two readings, a whole turn has run between them."""
    has_turn: bool = False
    """A turn is running or queued. `busy` also counts what goes on in the background."""


@frozen
class ReadIdleState:
    reply: Reply[IdleState]


@frozen
class AppendEvent:
    """Log an event of the host's own, such as the notice that the journal has failed."""

    event: Event


@frozen
class Close:
    """Log the closing events, end every subscription, and refuse work from then on."""

    reply: Reply[Empty]
    """Answered once the index has the session's last state."""
    by_person: bool
    """The close was asked for with `session.stop`, which also empties the queue."""


# From below: the agent's run, and the session's other children.


@frozen
class AgentReported:
    """One batch of reports. The session returns its credit once the batch is journaled."""

    reports: Sequence[AgentReport]


@frozen
class AgentExited:
    """The last message of a run. The agent's processes are gone."""

    err: Err


@frozen
class CancelOverdue:
    """The agent has had its time to stop a turn that was cancelled."""

    turn: str


@frozen
class PauseOverdue:
    """The agent has had its time to stop its turn for the change of limits with this number."""

    change: int


@frozen
class BudgetStopOverdue:
    """The agent has had its time to stop at a budget's limit."""

    number: int
    """Which stop it was. One turn can be stopped many times."""


@frozen
class LedgerDue:
    """It is time to write to the usage ledger, and to see what other sessions have used."""


@frozen
class LedgerRead:
    outcome: tuple[Allowance, ...] | str
    """All that limits the session, or why the ledger could not be used."""


@frozen
class LimitCheckDue:
    """It is time to look at the usage limit that the turn waits for."""


@frozen
class FallbackPrepared:
    provider: str
    outcome: SessionConfig | str
    """The config for that provider, or why it cannot take over."""


@frozen
class SaveFailed:
    """The session's entry in the index could not be written."""

    error: str


@frozen
class CheckpointSpan:
    """A stretch of the agent's work, with the files recorded before and after it."""

    turn: int
    prompt: str = ""
    foreign: str | None = None
    round: int = 0


@frozen
class FilesRecorded:
    span: CheckpointSpan | None
    """The span that has now begun, or None if this record ends the last one."""
    recorded: CheckpointResult


@frozen
class FilesRewound:
    reply: Reply[Rewound]
    outcome: Rewound | Refusal


@frozen
class CheckEnded:
    outcome: Checked | str
    """The check's exit code and output, or why it did not run to its end."""


ChildMessage: TypeAlias = (
    CancelOverdue
    | PauseOverdue
    | BudgetStopOverdue
    | LedgerDue
    | LedgerRead
    | LimitCheckDue
    | FallbackPrepared
    | SaveFailed
    | FilesRecorded
    | FilesRewound
    | CheckEnded
)
"""What the children other than the agent send."""
SessionMessage: TypeAlias = (
    HandleCall
    | SubscribeToLog
    | ReadRow
    | AskSideQuestion
    | ReadIdleState
    | AppendEvent
    | Close
    | AgentReported
    | AgentCallDone
    | AgentExited
    | ChildMessage
)


def answer_with(reply: Reply[R], outcome: R | Refusal) -> None:
    if isinstance(outcome, Refusal):
        reply.refuse(outcome)
    else:
        reply.send(outcome)
