"""The hosts of this machine, followed directly.

Counting who needs the user should not keep a hub running. This also fills the list at once, and
whenever the hub is silent.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import trio

from actors import Latest, open_tasks
from craze.client.connection import open_connection
from craze.client.transport import socket_dialer
from craze.errors import Failure
from craze.store.paths import cache_path
from craze.store.registry import HostEntry, live_hosts
from protocol import jsonrpc
from protocol.codec import from_json, to_json
from protocol.control.hub import HostFacts, RosterRow
from protocol.control.notifications import RowChanged
from protocol.control.queries import WatchRow
from protocol.control.session_info import SessionRow
from protocol.errors import ExpectedError

LOOK_SECONDS = 1


class Neighbours:
    def __init__(self) -> None:
        self.rows = Latest[dict[str, RosterRow]]({})
        """By host id."""
        self._followed: set[str] = set()
        self._registry_seen = 0
        self._pause = trio.CancelScope()

    async def run(self) -> None:
        """Hosts push their changes, so an idle machine costs one `stat` a second."""
        async with open_tasks() as tasks:
            while True:
                with suppress(OSError, Failure):
                    if (changed := cache_path("hosts").stat().st_mtime_ns) != self._registry_seen:
                        self._registry_seen = changed
                        self._look(tasks)
                with trio.move_on_after(LOOK_SECONDS) as self._pause:
                    await trio.sleep_forever()

    def look_now(self) -> None:
        self._registry_seen = 0
        self._pause.cancel()

    def _look(self, tasks: trio.Nursery) -> None:
        entries = {e.host_id: e for e in live_hosts() if e.craze_session_id and not e.stopping}
        self.rows.publish({key: row for key, row in self.rows.value.items() if key in entries})
        for host_id in entries.keys() - self._followed:
            self._followed.add(host_id)
            tasks.start_soon(self._follow, entries[host_id])

    async def _follow(self, entry: HostEntry) -> None:
        with suppress(ExpectedError):
            dialer = socket_dialer(entry.socket)
            async with open_connection(dialer, partial(self._take, entry)) as connection:
                await connection.hello("tui")
                await connection.call(WatchRow(), lambda reply: self._show(entry, reply.sessions))
                await connection.closed()
        self.rows.publish(
            {key: row for key, row in self.rows.value.items() if key != entry.host_id}
        )
        self._followed.remove(entry.host_id)
        self._registry_seen = 0

    def _take(self, entry: HostEntry, notification: jsonrpc.Notification) -> None:
        if notification.method == RowChanged.METHOD:
            self._show(entry, [from_json(RowChanged, notification.params).row])

    def _show(self, entry: HostEntry, rows: Sequence[SessionRow]) -> None:
        for row in rows:
            self.rows.publish({**self.rows.value, entry.host_id: _roster_row(entry, row)})


def _roster_row(entry: HostEntry, row: SessionRow) -> RosterRow:
    host = HostFacts(
        pid=entry.pid,
        craze_version="",
        protocol=entry.protocol,
        provider=entry.provider,
        workspace=entry.workspace,
        started_at=entry.started_at,
        ready=entry.ready,
    )
    return RosterRow(
        host_id=entry.host_id,
        session_id=row.session_id,
        host=host,
        status="reachable",
        approximate=False,
        row=to_json(row),
    )
