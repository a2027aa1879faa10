"""The messages that the host actor handles, and the state that it publishes."""

from typing import TypeAlias

import trio

from actors import Reply
from craze.session.messages import IdleState
from protocol.frozen import frozen


@frozen(kw_only=True)
class HostState:
    """Only the host actor publishes this. Its children follow it through a `Latest`."""

    attached: int = 0
    """How many clients are attached now."""
    watching: int = 0
    """How many of those show the session to somebody."""
    arrivals: int = 0
    """How many have ever attached. It reveals a client that came and went between two readings."""
    wake_pending: bool = False
    """The inbox has messages that the session must be prompted with."""


@frozen
class ClientAttached:
    """Count a client as attached until `left` is set.

    Leaving is an event because a connection that is being cancelled cannot wait to post a message.
    """

    left: trio.Event
    is_watching: bool


@frozen
class ClientLeft:
    """The host posts this to itself once a client's `left` is set."""

    was_watching: bool


@frozen
class RequestWake:
    """Mark a wake as pending. A host that is stopping refuses, so the sender finds the next one.

    The CI watch looks again too, so this is also how a host hears of a new pull request.
    """

    reply: Reply[None]


@frozen
class ClearWake:
    """The inbox waker is about to read the inbox. A request after the reply is a new wake."""

    reply: Reply[None]


@frozen
class StopIfIdle:
    """The idle time has run out: stop, unless work has arrived since the watcher's reading."""

    seen: IdleState


@frozen
class StopIfNoTurn:
    """A client asks for a stop that cuts off no turn and drops no prompt."""

    reply: Reply[None]
    cause: str


@frozen
class SessionStarted:
    """The agent is ready. It comes again when a fallback has taken over."""

    provider: str
    provider_session_id: str


@frozen
class SocketRebound:
    """The listener has replaced a deleted socket, perhaps at another path."""


@frozen
class JournalFailed:
    reason: str


HostMessage: TypeAlias = (
    ClientAttached
    | ClientLeft
    | RequestWake
    | ClearWake
    | StopIfIdle
    | StopIfNoTurn
    | SessionStarted
    | SocketRebound
    | JournalFailed
)
