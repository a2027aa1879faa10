"""One connection's subscription to the roster."""

import itertools

import trio

from actors import open_tasks
from craze.client.roster.rows import RosterView, net_change
from craze.hub.context import HubContext
from craze.server.write_queue import WriteQueue
from protocol import jsonrpc
from protocol.control.hub import HubNotification, RosterChanged, RosterReset

PAUSE_SECONDS = 0.25
WRITE_SECONDS = 10


class RosterSubscription:
    """Only the net change is ever sent, so a slow subscriber costs one line of memory."""

    def __init__(self, hub: HubContext, outbox: WriteQueue) -> None:
        self._hub, self._outbox = hub, outbox
        self._numbers = itertools.count(1)
        self._told = RosterView()
        self.name = ""
        """Empty while there is no subscription."""

    def baseline(self) -> RosterView:
        """The roster for a reply, which must be queued with no `await` in between."""
        view = self._hub.board.view.value
        if self.name and view.truncated != self._told.truncated:
            self.reset("omitted")
        self._told = view
        return view

    def open(self) -> str:
        self.name = f"r-{next(self._numbers)}"
        return self.name

    def reset(self, reason: str) -> None:
        if self.name:
            self._send(RosterReset(self.name, reason))
            self.name = ""

    async def stream(self, name: str) -> bool:
        """Until a reset. False if the client has not read even that."""
        async with open_tasks() as tasks:
            tasks.start_soon(self._hub.board.keep_polling)
            while self.name == name:
                await self._hub.board.view.wait_for(lambda view: view.cursor > self._told.cursor)
                if self.name == name:
                    self._tell_change()
                if not await flushed(self._outbox):
                    self.reset("slow_consumer")
                    return await flushed(self._outbox)
                await trio.sleep(PAUSE_SECONDS)
        return True

    def _tell_change(self) -> None:
        upserts, removes = net_change(self._told, now := self.baseline())
        if self.name and (upserts or removes):
            self._send(RosterChanged(self.name, self._hub.hub_id, now.cursor, upserts, removes))

    def _send(self, notification: HubNotification) -> None:
        self._outbox.put_now(jsonrpc.frame(jsonrpc.Notification(notification.METHOD, notification)))


async def flushed(outbox: WriteQueue) -> bool:
    with trio.move_on_after(WRITE_SECONDS):
        await outbox.flush()
        return True
    return False
