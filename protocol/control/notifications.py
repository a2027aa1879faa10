"""The notifications that a host sends without being asked."""

from typing import ClassVar, Literal, TypeAlias

from protocol.codec import Open
from protocol.control.events import Event
from protocol.control.session_info import SessionInfo, SessionRow
from protocol.frozen import frozen

ResetReason: TypeAlias = Literal[
    "slow_consumer", "omitted", "replay_failed", "session_replaced", "session_closed"
]


@frozen
class EventArrived:
    METHOD: ClassVar[str] = "event"
    subscription: str
    seq: int
    event: Event


@frozen
class Synchronized:
    """All that happened before the attach has been sent."""

    METHOD: ClassVar[str] = "synchronized"
    subscription: str
    seq: int


@frozen
class Ready:
    """The start has finished, well or badly. Only for an attachment made before that.

    It comes again, with the new provider, when a fallback has taken over.
    """

    METHOD: ClassVar[str] = "ready"
    subscription: str
    session: SessionInfo
    start_failed: bool
    err: str = ""


@frozen
class Presence:
    METHOD: ClassVar[str] = "presence"
    subscription: str
    attached: int


@frozen
class Reset:
    """The attachment has ended."""

    METHOD: ClassVar[str] = "reset"
    subscription: str
    reason: Open[ResetReason]


@frozen
class AsideChunk:
    METHOD: ClassVar[str] = "aside"
    aside_id: str
    seq: int
    text: str


@frozen
class RowChanged:
    """Sent after `sessions.watch`."""

    METHOD: ClassVar[str] = "row"
    row: SessionRow


HostNotification: TypeAlias = (
    EventArrived | Synchronized | Ready | Presence | Reset | AsideChunk | RowChanged
)


def event_line(subscription: str, seq: int, event: bytes) -> bytes:
    """The line of an `EventArrived`, around an event that is already encoded."""
    template = (
        b'{"jsonrpc":"2.0","method":"event","params":{"subscription":"%s","seq":%d,"event":%s}}\n'
    )
    return template % (subscription.encode(), seq, event)
