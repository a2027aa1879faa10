"""Asking one host for its row: once, or with a watcher that stays connected and reports changes."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import field, replace
from functools import partial

import trio

from actors import Latest, Started, move_on_when, open_tasks
from craze.client.connection import Connection, open_connection
from craze.client.roster.rows import HostStatus, roster_row
from craze.client.transport import Dialer
from craze.store.registry import HostEntry
from protocol import jsonrpc
from protocol.codec import from_json
from protocol.control.calls import Call
from protocol.control.hub import Reach, RosterRow
from protocol.control.notifications import RowChanged
from protocol.control.queries import ListSessions, WatchRow
from protocol.errors import ExpectedError
from protocol.frozen import frozen

SILENCE_SECONDS = 1


@frozen
class RawListing:
    """A host's rows, left undecoded so that a newer host's members pass through an older hub."""

    sessions: tuple[object, ...]

    @property
    def row(self) -> object:
        return next(iter(self.sessions), None)


@frozen
class _ListRawRows(Call[RawListing]):
    METHOD = ListSessions.METHOD


@frozen
class _WatchRawRow(Call[RawListing]):
    METHOD = WatchRow.METHOD


@frozen
class _RawRowChanged:
    row: object


async def read_row(entry: HostEntry, dialer: Dialer, kind: str, seconds: float) -> RosterRow:
    """Ask one host for its roster row. One that does not answer in time is `unreachable`."""
    status = HostStatus("unreachable")
    with trio.move_on_after(seconds), suppress(ExpectedError):
        async with open_connection(dialer) as connection:
            version = (await connection.hello(kind)).endpoint.craze_version
            status = HostStatus("reachable", version, (await connection.call(_ListRawRows())).row)
    return roster_row(entry, status)


@frozen
class HostReport:
    status: HostStatus = field(default_factory=HostStatus)
    poll_number: int = 0
    """The latest poll that the host has answered, or has let pass in silence."""


class HostWatcher:
    """The actor that stays connected to one host, and reports each change to the roster.

    Its mailbox is a `Latest`, which keeps only the newest poll. So the roster never waits for a
    watcher, and a watcher can safely wait for the roster.
    """

    def __init__(
        self, dialer: Dialer, kind: str, poll_number: int, poll_slots: trio.CapacityLimiter
    ) -> None:
        self._dialer, self._kind, self._poll_slots = dialer, kind, poll_slots
        self._wanted_poll = Latest(poll_number)
        self._answer_due = Latest(math.inf)
        self._report = Latest(HostReport())
        self._version = ""

    def poll(self, number: int) -> None:
        """Have the host asked once more. One answer serves all the polls that came before it."""
        self._wanted_poll.publish(number)

    async def run(
        self, started: Started[None], send_report: Callable[[HostReport], Awaitable[None]]
    ) -> None:
        started(None)
        async with open_tasks() as tasks:
            tasks.start_soon(self._keep_connected)
            tasks.start_soon(self._report_silence)
            report = HostReport()
            while True:
                report = await self._report.wait_past(report)
                await send_report(report)

    async def _keep_connected(self) -> None:
        """Follow the host. When the connection ends, dial again at the next poll."""
        while True:
            with suppress(ExpectedError):
                async with open_connection(self._dialer, self._on_notification) as connection:
                    await self._answer_polls(connection)
            await self._stay_unreachable_until_polled()

    async def _answer_polls(self, connection: Connection) -> None:
        async with move_on_when(connection.closed):
            answered = await self._ask(lambda: self._greet(connection))
            while True:
                await self._wanted_poll.wait_past(answered)
                answered = await self._ask(lambda: connection.call(_ListRawRows(), self._on_rows))

    async def _greet(self, connection: Connection) -> None:
        self._version = (await connection.hello(self._kind)).endpoint.craze_version
        await connection.call(_ListRawRows(), self._on_rows)
        if self._report.value.status.pushes:
            await connection.call(_WatchRawRow(), self._on_rows)

    async def _ask(self, question: Callable[[], Awaitable[object]]) -> int:
        """Await the host's answer, and return the number of the poll that it serves.

        The wait has no deadline. A silent host is reported as unreachable meanwhile, and is
        reachable again as soon as it answers.
        """
        await self._poll_slots.acquire_on_behalf_of(self)
        number = self._wanted_poll.value
        self._answer_due.publish(trio.current_time() + SILENCE_SECONDS)
        try:
            await question()
        finally:
            self._answer_due.publish(math.inf)
            self._free_slot()
        self._finish_poll(number, "reachable")
        return number

    async def _report_silence(self) -> None:
        """One task times all the questions, since a task for each would slow every listing."""
        while True:
            due = await self._answer_due.wait_for(math.isfinite)
            await trio.sleep_until(due)
            if self._answer_due.value == due:
                self._free_slot()  # Or hung hosts could use up all of them.
                async with move_on_when(partial(self._answer_due.wait_past, due)):
                    while self._answer_due.value == due:
                        await self._stay_unreachable_until_polled()

    def _free_slot(self) -> None:
        with suppress(RuntimeError):  # The silence has freed it already.
            self._poll_slots.release_on_behalf_of(self)

    async def _stay_unreachable_until_polled(self) -> None:
        number = self._wanted_poll.value
        self._finish_poll(number, "unreachable")
        await self._wanted_poll.wait_past(number)

    def _finish_poll(self, number: int, reach: Reach) -> None:
        self._report.publish(HostReport(replace(self._report.value.status, reach=reach), number))

    def _on_notification(self, notification: jsonrpc.Notification) -> None:
        if notification.method == RowChanged.METHOD:
            self._report_row(from_json(_RawRowChanged, notification.params).row)

    def _on_rows(self, listing: RawListing) -> None:
        self._report_row(listing.row)

    def _report_row(self, row: object) -> None:
        status = HostStatus("reachable", self._version, row)
        self._report.publish(replace(self._report.value, status=status))
