"""A client's copy of a session, kept current from the notifications of its attachment."""

from collections.abc import Callable
from typing import TypeAlias, get_args

from protocol import jsonrpc
from protocol.codec import DecodeError, from_json
from protocol.control.notifications import (
    AsideChunk,
    EventArrived,
    HostNotification,
    Presence,
    Ready,
    Reset,
    RowChanged,
    Synchronized,
)
from protocol.control.queries import Attached, Cursor
from protocol.control.session_info import SessionInfo
from protocol.frozen import frozen
from protocol.transcript.model import SessionModel
from protocol.transcript.snapshots import restore

_NOTIFICATIONS = {kind.METHOD: kind for kind in get_args(HostNotification)}


@frozen
class Reseeded:
    """The model was replaced by a snapshot. After the first, this means that events were missed."""

    reason: str
    """Why the cursor was refused, or `""` if none was given."""


@frozen
class Reconnecting:
    """The connection was lost. `Synchronized` or `SessionLost` follows."""

    reason: str


@frozen
class SessionEnded:
    """The host stopped the session, and all its events have arrived."""


@frozen
class SessionLost:
    """The host can no longer be reached. The session may still be running."""

    reason: str


Update: TypeAlias = (
    EventArrived
    | Synchronized
    | Ready
    | Presence
    | AsideChunk
    | RowChanged
    | Reseeded
    | Reconnecting
    | SessionEnded
    | SessionLost
)
Observer: TypeAlias = Callable[[Update], None]
"""Gets each update in wire order, once the mirror has applied it. It must not block."""


class Mirror:
    """The session's info and transcript, as of the last notification."""

    def __init__(self, info: SessionInfo) -> None:
        self.info = info
        self.model = SessionModel(info.incarnation)
        """Replaced by each snapshot. After a first attach by cursor, it lacks what came before."""
        self.ready = False
        self.start_error: str | None = None
        self.attached = 0
        self.subscription = ""
        self.synchronized = False
        self.observer: Observer = lambda _: None

    @property
    def cursor(self) -> Cursor:
        return Cursor(self.model.incarnation, self.model.seq)

    def on_attached(self, reply: Attached) -> None:
        self.subscription, self.ready, self.synchronized = reply.subscription, reply.ready, False
        if reply.snapshot:
            self.model = restore(reply.snapshot)
        self.model.incarnation, self.model.seq = reply.after.incarnation, reply.after.seq
        self._set_info(reply.session)
        if reply.snapshot:
            self.observer(Reseeded(reply.reset))

    def on_notification(self, notification: jsonrpc.Notification) -> Reset | None:
        """Apply a notification and tell the observer. A `Reset` is returned instead."""
        if (kind := _NOTIFICATIONS.get(notification.method)) is None:
            return None
        update: HostNotification = from_json(kind, notification.params)
        if getattr(update, "subscription", self.subscription) != self.subscription:
            return None
        match update:
            case EventArrived():
                if update.seq != self.model.seq + 1:
                    raise DecodeError(f"event {update.seq} came after {self.model.seq}")
                self.model.fold(update.seq, update.event)
            case Reset():
                self.subscription = ""
                return update
            case Synchronized():
                self.synchronized = True
            case Ready():
                self.ready, self.start_error = True, update.err if update.start_failed else None
                self._set_info(update.session)
            case Presence():
                self.attached = update.attached
        self.observer(update)
        return None

    def _set_info(self, info: SessionInfo) -> None:
        self.info = info
        self.model.ask_cards = info.capabilities.ask_cards
        self.model.plan_cards = info.capabilities.plan_cards
