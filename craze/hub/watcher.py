"""The actor that keeps one connection to one host, and tells the roster what it hears."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import trio

from actors import Latest, Started, open_tasks
from craze.client.connection import Connection, open_connection
from craze.client.transport import Dialer
from craze.hub.rows import HostStatus
from protocol import jsonrpc
from protocol.codec import from_json
from protocol.control.calls import Call
from protocol.control.hub import Reach
from protocol.control.notifications import RowChanged
from protocol.control.queries import ListSessions, WatchRow
from protocol.errors import ExpectedError
from protocol.frozen import frozen

SILENCE_SECONDS = 1


@frozen
class RawListing:
    """Undecoded, so that a newer host's members reach clients through an older hub."""

    sessions: tuple[object, ...]

    @property
    def row(self) -> object:
        return next(iter(self.sessions), None)


@frozen
class ListRows(Call[RawListing]):
    METHOD = ListSessions.METHOD


@frozen
class _WatchRows(Call[RawListing]):
    METHOD = WatchRow.METHOD


@frozen
class _Pushed:
    row: object


@frozen
class HostReport:
    seen: HostStatus
    answers: int
    """The latest round in which the host answered, or was given up on."""


class Watcher:
    """Its mailbox is `round`: each new number asks the host once, however many were skipped."""

    def __init__(self, dialer: Dialer, round_: int, turns: trio.CapacityLimiter) -> None:
        self.round = Latest(round_)
        self._dialer, self._turns = dialer, turns
        self._report = Latest(HostReport(HostStatus(), 0))
        self._version = ""

    async def run(
        self, started: Started[None], tell: Callable[[HostReport], Awaitable[None]]
    ) -> None:
        started(None)
        async with open_tasks() as tasks:
            tasks.start_soon(self._keep_connected)
            report = HostReport(HostStatus(), 0)
            while True:
                await tell(report := await self._report.wait_past(report))

    async def _keep_connected(self) -> None:
        while True:
            with suppress(ExpectedError):
                async with open_connection(self._dialer, self._take) as connection:
                    await self._follow(connection)
            await self.round.wait_past(self._settle(self.round.value, "unreachable"))

    async def _follow(self, connection: Connection) -> None:
        async def cancel_at_close() -> None:
            await connection.closed()
            tasks.cancel_scope.cancel()

        async with open_tasks() as tasks:
            tasks.start_soon(cancel_at_close)
            answered = await self._ask(lambda: self._greet(connection))
            while True:
                await self.round.wait_past(answered)
                answered = await self._ask(lambda: connection.call(ListRows(), self._take_rows))

    async def _greet(self, connection: Connection) -> None:
        self._version = (await connection.hello("hub")).endpoint.craze_version
        await connection.call(ListRows(), self._take_rows)
        if self._report.value.seen.pushes:
            await connection.call(_WatchRows(), self._take_rows)

    async def _ask(self, question: Callable[[], Awaitable[object]]) -> int:
        """A silent host is still waited for, so it is reachable again as soon as it answers."""
        async with open_tasks() as tasks:
            await tasks.start(self._time_silence)
            asked = self.round.value
            await question()
        return self._settle(asked, "reachable")

    async def _time_silence(self, task_status: trio.TaskStatus[None]) -> None:
        async with self._turns:
            task_status.started()
            await trio.sleep(SILENCE_SECONDS)
        while True:
            await self.round.wait_past(self._settle(self.round.value, "unreachable"))

    def _take(self, notification: jsonrpc.Notification) -> None:
        if notification.method == RowChanged.METHOD:
            self._saw(from_json(_Pushed, notification.params).row)

    def _take_rows(self, reply: RawListing) -> None:
        self._saw(reply.row)

    def _saw(self, row: object) -> None:
        seen = HostStatus("reachable", self._version, row)
        self._report.publish(replace(self._report.value, seen=seen))

    def _settle(self, round_: int, status: Reach) -> int:
        self._report.publish(HostReport(replace(self._report.value.seen, status=status), round_))
        return round_
