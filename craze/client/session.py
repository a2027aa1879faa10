"""A client's hold on one session: it redials, resumes from its cursor, and runs no command twice.

One task, `_keep_linked`, owns the connection and publishes each new one. A call waits for a
connection, and if that is lost before the reply, for the next. A query is then simply sent again. A
command is sent again only to a host that remembers this client, and so knows its command id.
"""

import itertools
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import trio

from actors import Latest, Started, open_supervisor
from craze.client.connection import Connection, ConnectionLost, open_connection
from craze.client.mirror import Mirror, Observer, Reconnecting, SessionEnded, SessionLost
from craze.client.transport import Dialer, Unreachable
from craze.errors import Failure
from protocol import jsonrpc
from protocol.control import limits
from protocol.control.calls import Call, Command, SessionCall
from protocol.control.errors import Refusal
from protocol.control.hello import Resume, Welcome
from protocol.control.queries import (
    AskAside,
    Attach,
    Attached,
    Budget,
    Cursor,
    Detach,
    ListSessions,
)
from protocol.control.session_info import SessionRow
from protocol.errors import ExpectedError

R = TypeVar("R")
REDIAL_PAUSES = (0.0, 0.25, 1.0)
_GREETING_SECONDS = 30
_REATTACHES = 8
_BUDGET = Budget(max_items=limits.MAX_ITEMS, max_bytes=limits.MAX_BYTES)


class SessionOver(Failure):
    """The session has ended or was lost, as `ending` says."""

    def __init__(self, ending: SessionEnded | SessionLost) -> None:
        if isinstance(ending, SessionLost):
            super().__init__(f"lost the session: {ending.reason}")
        else:
            super().__init__("session ended")
        self.ending = ending


class OutcomeUnknown(Failure):
    """A command's answer was lost, and sending it again could run it twice."""


class HostChanged(Failure):
    """The session now runs in another incarnation, so the call was not sent."""


@dataclass(frozen=True, eq=False)
class _Link:
    """One connection, and the host's greeting on it."""

    connection: Connection
    welcome: Welcome


class RemoteSession:
    """A session in another process, made by `open_session`."""

    mirror: Mirror
    row: SessionRow
    """The session's row, as it was when the latest connection was made."""
    welcome: Welcome

    def __init__(self, dialer: Dialer, kind: str, pauses: Sequence[float]) -> None:
        self._dialer, self._kind, self._pauses = dialer, kind, pauses
        self._link = Latest[_Link | SessionEnded | SessionLost | None](None)
        """The connection to use, or how the session ended. It is None during a redial."""
        self._command_ids = itertools.count(1)
        self._greeted = False
        self._following = False
        self._reset = ""
        self._until_reset = trio.CancelScope()
        self._reattaches = 0

    async def attach(
        self,
        observer: Observer = lambda _: None,
        *,
        cursor: Cursor | None = None,
        when: Literal["ready", "now"] = "ready",
        snapshot_bytes: int | None = None,
    ) -> None:
        """Start following. From here on `mirror` stays current, across lost connections too.

        `snapshot_bytes` limits the first snapshot, which then has only the newest entries.
        """
        self.mirror.observer = observer
        link = None
        while not self._following:
            link = await self._next_link(link)
            with suppress(ConnectionLost):
                await self._attach(link, cursor, when, snapshot_bytes)

    async def detach(self) -> None:
        """Stop following. This never fails: closing the connection detaches as well."""
        self._following = False
        if isinstance(link := self._link.value, _Link) and self.mirror.subscription:
            with suppress(ConnectionLost, Refusal):
                await link.connection.call(self._addressed(Detach(self.mirror.subscription)))

    async def call(self, call: Call[R], *, incarnation: str = "") -> R:
        """Send `call`, and return once `mirror` has the events that it caused.

        Raises `Refusal`, `SessionOver` if nothing ran, or `OutcomeUnknown`. If `incarnation` is
        given and the session is now in another, it raises `HostChanged`.
        """
        link = await self._next_link(None)
        call = self._addressed(call)
        while True:
            if incarnation and incarnation != self.row.incarnation:
                raise HostChanged("the session's host changed")
            try:
                return await link.connection.call(call)
            except ConnectionLost:
                link = await self._link_for_resend(call, link)
            except Refusal as refusal:
                if refusal.code != "in_progress":  # That means a resent command still runs.
                    raise
                await trio.sleep(0.05)

    async def over(self) -> SessionEnded | SessionLost:
        """Wait until the session has ended or is lost."""
        ending = await self._link.wait_for(
            lambda link: isinstance(link, SessionEnded | SessionLost)
        )
        assert isinstance(ending, SessionEnded | SessionLost)
        return ending

    def _addressed(self, call: Call[R]) -> Call[R]:
        if isinstance(call, Command):
            call = replace(call, command_id=str(next(self._command_ids)))
        if isinstance(call, SessionCall):
            call = replace(call, session_id=self.row.session_id)
        return call

    async def _next_link(self, lost: _Link | None) -> _Link:
        """Wait for an open connection other than `lost`. Raises `SessionOver`."""
        link = await self._link.wait_for(
            lambda link: (
                link not in (None, lost)
                and (not isinstance(link, _Link) or link.connection.is_open)
            )
        )
        if isinstance(link, _Link):
            return link
        assert link is not None
        raise SessionOver(link)

    async def _link_for_resend(self, call: Call[R], lost: _Link) -> _Link:
        """The connection on which `call` can safely be sent again. Raises `OutcomeUnknown`."""
        if not isinstance(call, Command | AskAside):
            return await self._next_link(lost)
        with suppress(SessionOver):
            link = await self._next_link(lost)
            # The same token means that the host remembers our commands, and runs none twice.
            if isinstance(call, Command) and link.welcome.token == lost.welcome.token:
                return link
        raise OutcomeUnknown("the connection was lost before the answer came")

    async def _attach(
        self,
        link: _Link,
        cursor: Cursor | None,
        when: Literal["ready", "now"],
        snapshot_bytes: int | None = None,
    ) -> None:
        budget = replace(_BUDGET, snapshot_bytes=snapshot_bytes)
        call = Attach(cursor, when, budget, session_id=self.row.session_id)
        await link.connection.call(call, self._on_attached)

    def _on_attached(self, reply: Attached) -> None:
        self._following = True
        self.mirror.on_attached(reply)

    async def _keep_linked(self, started: Started[None]) -> None:
        """Hold one connection after another, until the session ends or the redials run out."""
        pauses = iter(self._pauses)
        while True:
            try:
                async with open_connection(self._dialer, self._on_notification) as connection:
                    link = await self._greet(connection)
                    started(None)
                    pauses = iter(self._pauses)
                    await self._serve(link)
            except ExpectedError as error:
                if not self._greeted:
                    raise
                if self._reset == "session_closed":
                    self._finish(SessionEnded())
                    return
                if (pause := next(pauses, None)) is None or self._reattaches > _REATTACHES:
                    self._finish(SessionLost(str(error)))
                    return
                if self._link.value is not None:
                    self._link.publish(None)
                    self.mirror.observer(Reconnecting(str(error)))
                await trio.sleep(pause)

    async def _greet(self, connection: Connection) -> _Link:
        resume = Resume(self.welcome.client_id, self.welcome.token) if self._greeted else None
        with trio.move_on_after(_GREETING_SECONDS):
            self.welcome = await connection.hello(self._kind, resume)
            self.row = await _read_row(connection)
            if not self._greeted:
                self.mirror, self._greeted = Mirror(self.row), True
            return _Link(connection, self.welcome)
        raise Unreachable(f"the host did not answer in {_GREETING_SECONDS} s")

    async def _serve(self, link: _Link) -> None:
        """Publish the link, and attach again after each reset. Raises when the link ends."""
        while True:
            with trio.CancelScope() as self._until_reset:
                if self._following:
                    await self._reattach(link)
                self._link.publish(link)
                raise ConnectionLost(await link.connection.closed())

    async def _reattach(self, link: _Link) -> None:
        self._reattaches = 1 if self.mirror.synchronized else self._reattaches + 1
        self.mirror.synchronized = False
        if self._reattaches > _REATTACHES:
            raise Unreachable("this client cannot keep up with the session")
        cursor = None if self._reset in ("omitted", "replay_failed") else self.mirror.cursor
        self._reset = ""
        await self._attach(link, cursor, "now")

    def _on_notification(self, notification: jsonrpc.Notification) -> None:
        if self._greeted and (reset := self.mirror.on_notification(notification)):
            self._reset = reset.reason
            if reset.reason not in ("session_closed", "session_replaced"):
                self._until_reset.cancel()

    def _finish(self, ending: SessionEnded | SessionLost) -> None:
        self._link.publish(ending)
        self.mirror.observer(ending)


async def _read_row(connection: Connection) -> SessionRow:
    try:
        rows = (await connection.call(ListSessions())).sessions
    except Refusal as refusal:
        if refusal.reason == "not_accepting":  # The protocol says so of a session that has closed.
            raise Refusal("closing", str(refusal)) from None
        raise
    if not rows:
        raise Unreachable("the host serves no session")
    return rows[0]


@asynccontextmanager
async def open_session(
    dialer: Dialer, kind: str, *, redial_pauses: Sequence[float] = REDIAL_PAUSES
) -> AsyncIterator[RemoteSession]:
    """Connect to a host as a client of `kind`, or raise `Unreachable` or `Refusal`."""
    session = RemoteSession(dialer, kind, redial_pauses)
    async with open_supervisor() as supervisor:
        await supervisor.start("link", session._keep_linked)
        yield session
