"""One connection's subscription to the roster: it sends the client each net change."""

import itertools

import trio

from actors import open_tasks
from craze.client.roster.actor import RosterHandle
from craze.client.roster.rows import RosterView, net_change
from craze.server.write_queue import WriteQueue
from protocol import jsonrpc
from protocol.control.hub import HubNotification, RosterChanged, RosterReset

PAUSE_SECONDS = 0.25
WRITE_SECONDS = 10


class RosterSubscription:
    """Sends the difference between the roster that the client has and the present one.

    Changes are not queued, so a slow subscriber costs one line of memory.
    """

    def __init__(self, roster: RosterHandle, hub_id: str, writes: WriteQueue) -> None:
        self._roster, self._hub_id, self._writes = roster, hub_id, writes
        self._numbers = itertools.count(1)
        self._sent = RosterView()
        self.name = ""
        """Empty while there is no subscription."""

    def baseline(self) -> RosterView:
        """Return the present roster, and take it as the one that the client has.

        The caller must queue it for the client with no `await` in between.
        """
        view = self._roster.view.value
        if self.name and view.truncated != self._sent.truncated:
            self.reset("omitted")
        self._sent = view
        return view

    def open(self) -> str:
        self.name = f"r-{next(self._numbers)}"
        return self.name

    def reset(self, reason: str) -> None:
        """End the subscription, if there is one, and tell the client why."""
        if self.name:
            self._send(RosterReset(self.name, reason))
            self.name = ""

    async def stream(self, name: str) -> bool:
        """Send changes until a reset. Returns False if the client does not read even that."""
        async with open_tasks() as tasks:
            tasks.start_soon(self._roster.keep_polling)
            while self.name == name:
                await self._roster.view.wait_for(lambda view: view.cursor > self._sent.cursor)
                if self.name == name:
                    self._send_change()
                if not await flushed(self._writes):
                    self.reset("slow_consumer")
                    return await flushed(self._writes)
                await trio.sleep(PAUSE_SECONDS)
        return True

    def _send_change(self) -> None:
        before, now = self._sent, self.baseline()
        upserts, removes = net_change(before, now)
        if self.name and (upserts or removes):
            self._send(RosterChanged(self.name, self._hub_id, now.cursor, upserts, removes))

    def _send(self, notification: HubNotification) -> None:
        self._writes.put_now(jsonrpc.frame(jsonrpc.Notification(notification.METHOD, notification)))


async def flushed(writes: WriteQueue) -> bool:
    """Wait for what is queued to be written. Returns False if the client is too slow."""
    with trio.move_on_after(WRITE_SECONDS):
        await writes.flush()
        return True
    return False
