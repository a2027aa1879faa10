"""A session as a client holds it: it redials, resumes by cursor, and runs no command twice."""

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
        lost = isinstance(ending, SessionLost) and f"lost the session: {ending.reason}"
        super().__init__(lost or "session ended")
        self.ending = ending


class OutcomeUnknown(Failure):
    """A command's answer was lost, and sending it again could run it twice."""


class HostChanged(Failure):
    """The session now runs in another incarnation, so the call was not sent."""


@dataclass(frozen=True, eq=False)
class _Link:
    connection: Connection
    welcome: Welcome


class RemoteSession:
    """Made by `open_session`."""

    mirror: Mirror
    row: SessionRow
    """As it was when the latest connection was made."""
    welcome: Welcome

    def __init__(self, dialer: Dialer, kind: str, pauses: Sequence[float]) -> None:
        self._dialer, self._kind, self._pauses = dialer, kind, pauses
        self._link = Latest[_Link | SessionEnded | SessionLost | None](None)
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
    ) -> None:
        """Start following. From here on `mirror` stays current, across lost connections too."""
        self.mirror.observer = observer
        link = None
        while not self._following:
            link = await self._next_link(link)
            with suppress(ConnectionLost):
                await self._attach(link, cursor, when)

    async def detach(self) -> None:
        """Stop following. This never fails: closing the connection detaches as well."""
        self._following = False
        if isinstance(link := self._link.value, _Link) and self.mirror.subscription:
            with suppress(ConnectionLost, Refusal):
                await link.connection.call(self._addressed(Detach(self.mirror.subscription)))

    async def call(self, call: Call[R], *, incarnation: str = "") -> R:
        """Send `call`, only to `incarnation` if given. Its events are folded when this returns.

        Raises `Refusal`, `HostChanged`, `SessionOver` (nothing ran) or `OutcomeUnknown`.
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
                if refusal.code != "in_progress":  # Which only a command sent again can get.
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
        if not isinstance(call, Command | AskAside):
            return await self._next_link(lost)
        with suppress(SessionOver):
            link = await self._next_link(lost)
            # Only a resumed client has the same token, and only then is its receipt found.
            if isinstance(call, Command) and link.welcome.token == lost.welcome.token:
                return link
        raise OutcomeUnknown("the connection was lost before the answer came")

    async def _attach(
        self, link: _Link, cursor: Cursor | None, when: Literal["ready", "now"]
    ) -> None:
        call = Attach(cursor, when, _BUDGET, session_id=self.row.session_id)
        await link.connection.call(call, self._follow)

    def _follow(self, reply: Attached) -> None:
        self._following = True
        self.mirror.take_attached(reply)

    async def _keep_linked(self, started: Started[None]) -> None:
        """Hold one connection after another, until the session ends or the redials run out."""
        pauses = iter(self._pauses)
        while True:
            try:
                async with open_connection(self._dialer, self._take) as connection:
                    link = await self._greet(connection)
                    started(None)
                    pauses = iter(self._pauses)
                    await self._serve(link)
            except ExpectedError as error:
                if not self._greeted:
                    raise
                if self._reset == "session_closed":
                    return self._finish(SessionEnded())
                if (pause := next(pauses, None)) is None or self._reattaches > _REATTACHES:
                    return self._finish(SessionLost(str(error)))
                if self._link.value is not None:
                    self._link.publish(None)
                    self.mirror.observer(Reconnecting(str(error)))
                await trio.sleep(pause)

    async def _greet(self, connection: Connection) -> _Link:
        resume = Resume(self.welcome.client_id, self.welcome.token) if self._greeted else None
        with trio.move_on_after(_GREETING_SECONDS):
            self.welcome = await connection.hello(self._kind, resume)
            if not (rows := (await connection.call(ListSessions())).sessions):
                raise Unreachable("the host serves no session")
            self.row = rows[0]
            if not self._greeted:
                self.mirror, self._greeted = Mirror(self.row), True
            return _Link(connection, self.welcome)
        raise Unreachable(f"the host did not answer in {_GREETING_SECONDS} s")

    async def _serve(self, link: _Link) -> None:
        """Attach again after each reset. Ends by raising, when the connection does."""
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

    def _take(self, notification: jsonrpc.Notification) -> None:
        if self._greeted and (reset := self.mirror.take(notification)):
            self._reset = reset.reason
            if reset.reason not in ("session_closed", "session_replaced"):
                self._until_reset.cancel()

    def _finish(self, ending: SessionEnded | SessionLost) -> None:
        self._link.publish(ending)
        self.mirror.observer(ending)


@asynccontextmanager
async def open_session(
    dialer: Dialer, kind: str, *, redial_pauses: Sequence[float] = REDIAL_PAUSES
) -> AsyncIterator[RemoteSession]:
    """Connect to a host as a client of `kind`, or raise `Unreachable` or `Refusal`."""
    session = RemoteSession(dialer, kind, redial_pauses)
    async with open_supervisor() as supervisor:
        await supervisor.start("link", session._keep_linked)
        yield session
