"""Everything that a session's mailbox takes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar, cast

import trio

from actors import Reply
from craze.agents.interface import Agent, AgentReport
from craze.session.event_log import ReplayStart
from craze.session.turns import CheckpointSpan
from craze.workspace.checkpoints.interface import CheckpointResult
from protocol.control.calls import Empty, SessionCall
from protocol.control.commands import SessionCommand
from protocol.control.errors import Reason, Refusal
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

    def __init__(self, reply: Reply[R], call: SessionCall[R], cause: str = "") -> None:
        assert isinstance(call, SessionCommand | SessionQuery), "the host answers this call"
        self.call, self.cause, self._reply = call, cause, cast(Reply[object], reply)

    def reply_to(self, call: SessionCall[R]) -> Reply[R]:
        """The reply, typed by `call`, which is `self.call` as a `match` has narrowed it."""
        assert call is self.call
        return cast(Reply[R], self._reply)


@frozen
class SubscribedToLog:
    opening: ReplayStart
    info: SessionInfo
    ready: bool


@frozen
class SubscribeToLog:
    reply: Reply[SubscribedToLog]
    call: Attach


@frozen
class ReadRow:
    reply: Reply[tuple[SessionRow, int]]
    """The row, and the head seq."""


@frozen
class AskSideQuestion:
    reply: Reply[AsideAnswer]
    call: AskAside
    stream: Callable[[str], None]
    scope: trio.CancelScope
    """The asker cancels this to withdraw the question."""


@frozen
class IdleState:
    """What bears on whether a session is idle."""

    busy: bool
    prompted: bool
    start_failed: bool
    last_turn: LastTurn | None
    """Shows a turn that began and ended between two readings."""


@frozen
class ReadIdleState:
    reply: Reply[IdleState]


@frozen
class AppendEvent:
    """An event of the host's own, such as news that the journal has failed."""

    event: Event


@frozen
class Close:
    """Emit the closing events, end every subscription, and refuse work from then on."""

    reply: Reply[Empty]
    """Answered once the index has the session's last state."""
    by_person: bool
    """It was asked for with `session.stop`, which also empties the queue."""


# From below: the agent's run and the session's other children.


@frozen
class AgentReported:
    reports: Sequence[AgentReport]
    return_credit: Callable[[], None]


@frozen
class AgentExited:
    err: Err


@dataclass(frozen=True, eq=False)
class AgentCall(Generic[R]):
    """A call on the agent. It runs in a task of its own, and `done` runs in the session's."""

    job: Callable[[Agent], Awaitable[R]]
    done: Callable[[R | Refusal], None]
    in_order: bool = False
    """Later errands wait until this one has finished, and not only until it has begun."""
    limit: float = 30
    on_timeout: Reason = "context"


@frozen
class AgentCallDone:
    errand: AgentCall[Any]
    outcome: Any


@frozen
class CancelOverdue:
    turn: str


@frozen
class SaveFailed:
    error: str


@frozen
class FilesRecorded:
    span: CheckpointSpan | None
    """The one that has begun, or None for the end of the last."""
    recorded: CheckpointResult


@frozen
class FilesRewound:
    reply: Reply[Rewound]
    outcome: Rewound | Refusal


@frozen
class CheckEnded:
    outcome: Checked | str
    """What it came to, or why it did not run to its end."""


SessionMessage: TypeAlias = (
    HandleCall
    | SubscribeToLog
    | ReadRow
    | AskSideQuestion
    | ReadIdleState
    | AppendEvent
    | Close
    | AgentReported
    | AgentExited
    | AgentCallDone
    | CancelOverdue
    | SaveFailed
    | FilesRecorded
    | FilesRewound
    | CheckEnded
)


def answer_with(reply: Reply[R], outcome: R | Refusal) -> None:
    if isinstance(outcome, Refusal):
        reply.refuse(outcome)
    else:
        reply.send(outcome)
