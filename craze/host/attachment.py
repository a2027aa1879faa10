"""One attachment: the reply, the backlog, and then the session's events for as long as it lasts."""

import math
from contextlib import ExitStack
from itertools import islice

import trio

from actors import FenceRaised, Latest, open_tasks
from craze.host.command_dispatcher import closing
from craze.host.context import HostContext
from craze.server.write_queue import WriteQueue, notification_line, reply_line
from craze.session.messages import SubscribedToLog, SubscribeToLog
from craze.session.subscription import Item, Logged, LogSubscription
from protocol.control.errors import Refusal
from protocol.control.notifications import Presence, Ready, Reset, Synchronized, event_line
from protocol.control.queries import Attach, Attached
from protocol.jsonrpc import RequestId

START_SECONDS = 600
PRESENCE_SECONDS = 0.5
_BACKLOG_BATCH = 256


class Attachment:
    def __init__(self, name: str, host: HostContext, outbox: WriteQueue) -> None:
        self.name = name
        self._host, self._outbox = host, outbox
        self._subscription: LogSubscription | None = None
        self._backlog: list[tuple[int, bytes]] = []
        self._cutoff = 0
        self._queued = Latest[float](-1)  # The last seq in the outbox, and infinity once ended.
        self._life = trio.CancelScope()
        self._counted = ExitStack()
        self._counted.enter_context(host.audience.seat())
        self._is_counted = True

    @property
    def has_ended(self) -> bool:
        return self._queued.value == math.inf

    @property
    def is_streaming(self) -> bool:
        return self._subscription is not None and not self.has_ended

    async def open(self, request_id: RequestId, call: Attach) -> None:
        """Send the reply, or raise `Refusal` and end."""
        try:
            await self._be_admitted(call)
            subscribed = await self._host.session.ref.ask(SubscribeToLog, call)
            self._subscription, self._backlog = (
                subscribed.opening.subscription,
                subscribed.opening.backlog,
            )
            self._cutoff = subscribed.opening.after.seq + len(self._backlog)
            await self._outbox.put(reply_line(request_id, self._reply(subscribed)))
        except BaseException:
            self.end()
            raise

    async def stream(self) -> None:
        """After `open`. Returns when the attachment has ended."""
        try:
            with self._life:
                await self._send_backlog()
                async with open_tasks() as tasks:
                    if self._host.info.capabilities.presence:
                        tasks.start_soon(self._send_presence)
                    reason = await self._send_live()
                    if not self.has_ended:
                        self._outbox.put_now(notification_line(Reset(self.name, reason)))
                    self.end()
        finally:
            self.end()

    async def catch_up(self) -> None:
        """The reply barrier: wait until all that the session has published is in the outbox."""
        if self._subscription:
            goal = math.inf if self._subscription.ending else self._subscription.head
            await self._queued.wait_for(lambda queued: queued >= goal)

    def stop_counting(self) -> None:
        """The client has stopped writing: it still gets events, and no longer holds the host."""
        self._is_counted = False
        self._counted.close()

    def end(self) -> None:
        """Nothing of this attachment is queued after this returns."""
        self._life.cancel()
        self._queued.publish(math.inf)
        self.stop_counting()
        if self._subscription:
            self._subscription.end("detached")

    async def _be_admitted(self, call: Attach) -> None:
        wait = trio.lowlevel.checkpoint if call.when == "now" else self._wait_for_start
        try:
            self._counted.enter_context(await self._host.attaches.admit(wait))
        except FenceRaised:
            raise closing() from None
        if not self._is_counted:
            self._counted.close()

    async def _wait_for_start(self) -> None:
        with trio.move_on_after(START_SECONDS):
            if (error := (await self._host.session.start.wait()).error) is not None:
                raise Refusal("start_failed", f"the session did not start: {error}", cause=error)
            return
        raise Refusal("not_ready", "the session is still starting")

    def _reply(self, subscribed: SubscribedToLog) -> Attached:
        opening = subscribed.opening
        return Attached(
            self.name,
            subscribed.info,
            subscribed.ready,
            opening.after,
            opening.snapshot,
            opening.refused,
        )

    async def _put(self, lines: bytes, through_seq: float) -> None:
        await self._outbox.make_room(len(lines))
        if not self.has_ended:  # The task may have been woken just before `end` cancelled it.
            self._outbox.put_now(lines)
            self._queued.publish(max(through_seq, self._queued.value))

    async def _send_backlog(self) -> None:
        backlog, self._backlog = iter(self._backlog), []
        while batch := list(islice(backlog, _BACKLOG_BATCH)):
            await self._put(b"".join(event_line(self.name, *event) for event in batch), -1)
        await self._put(notification_line(Synchronized(self.name, self._cutoff)), self._cutoff)

    async def _send_live(self) -> str:
        """Returns the reason for the reset."""
        assert self._subscription
        while items := await self._subscription.take():
            lines, seq = self._lines(items)
            await self._put(b"".join(lines), seq)
            if len(lines) < len(items):
                return "omitted"
        return self._subscription.ending

    def _lines(self, items: list[Item]) -> tuple[list[bytes], int]:
        """The lines up to any event that is too large to send, and the last seq among them."""
        lines, seq = [], -1
        for item in items:
            if not isinstance(item, Logged):
                lines.append(
                    notification_line(
                        Ready(self.name, item.info, item.error is not None, item.error or "")
                    )
                )
            elif item.body is None:
                break
            else:
                lines.append(event_line(self.name, seq := item.seq, item.body))
        return lines, seq

    async def _send_presence(self) -> None:
        told = -1
        while True:
            told = await self._host.audience.size.wait_past(told)
            await self._put(notification_line(Presence(self.name, told)), -1)
            await trio.sleep(PRESENCE_SECONDS)
