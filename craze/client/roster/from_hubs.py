"""Following the rosters that machines' hubs publish, and subscribing again after each loss."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import trio

from actors import Latest, open_tasks
from craze.client.connection import ConnectionLost
from craze.client.hub import open_hub
from craze.client.machines.machine import Machine
from protocol import jsonrpc
from protocol.codec import from_json
from protocol.control.hub import RosterChanged, RosterReset, RosterRow, Subscribe, Subscribed
from protocol.errors import ExpectedError
from protocol.frozen import frozen

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 15.0


@frozen
class MachineRoster:
    machine: Machine
    rows: tuple[RosterRow, ...] = ()
    loaded: bool = False
    """Whether its hub has answered at least once."""
    trouble: str = ""
    """Why the hub cannot be reached now. The rows are then the last that it gave."""


@asynccontextmanager
async def open_rosters(
    machines: Sequence[Machine], kind: str = "tui"
) -> AsyncIterator[Latest[tuple[MachineRoster, ...]]]:
    """Follow each machine's hub during the block, and start any that is not running.

    The block begins at once, and a slow machine holds up no other.
    """
    rosters = Latest(tuple(map(MachineRoster, machines)))

    def publish(index: int, roster: MachineRoster) -> None:
        rosters.publish((*rosters.value[:index], roster, *rosters.value[index + 1 :]))

    async with open_tasks() as tasks:
        for index, roster in enumerate(rosters.value):
            tasks.start_soon(_RosterFollower(roster, kind, partial(publish, index)).run)
        yield rosters


class _RosterFollower:
    def __init__(
        self, roster: MachineRoster, kind: str, publish: Callable[[MachineRoster], None]
    ) -> None:
        self._roster, self._kind, self._publish = roster, kind, publish
        self._until_reset = trio.CancelScope()
        self._pause = _FIRST_PAUSE

    async def run(self) -> None:
        while True:
            with trio.CancelScope() as self._until_reset:
                try:
                    await self._subscribe()
                except ExpectedError as error:
                    # A first loss is not shown, as the hub is usually back at once.
                    if self._pause > _FIRST_PAUSE or not self._roster.loaded:
                        self._update(replace(self._roster, trouble=str(error)))
            await trio.sleep(self._pause)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    async def _subscribe(self) -> None:
        async with open_hub(
            self._roster.machine.hub_dialer(), self._kind, self._on_notification
        ) as hub:
            await hub.call(Subscribe(), self._on_subscribed)
            raise ConnectionLost(await hub.connection.closed())

    def _on_subscribed(self, reply: Subscribed) -> None:
        self._pause = _FIRST_PAUSE
        self._update(MachineRoster(self._roster.machine, reply.sessions, loaded=True))

    def _on_notification(self, notification: jsonrpc.Notification) -> None:
        if notification.method == RosterReset.METHOD:
            self._until_reset.cancel()
        elif notification.method == RosterChanged.METHOD:
            change = from_json(RosterChanged, notification.params)
            rows = {row.host_id: row for row in (*self._roster.rows, *change.upserts)}
            kept = (rows[host_id] for host_id in sorted(rows.keys() - change.removes))
            self._update(replace(self._roster, rows=tuple(kept)))

    def _update(self, roster: MachineRoster) -> None:
        self._roster = roster
        self._publish(roster)
