"""One client's attachment: it sends the attach reply, the backlog, and then the live events."""

import math
from itertools import islice

import trio

from actors import Fence, FenceRaised, Latest, Ref, Ticket, open_tasks
from craze.host.command_dispatcher import closing
from craze.host.messages import ClientAttached, HostMessage, HostState
from craze.server.write_queue import WriteQueue, notification_line, reply_line
from craze.session.actor import SessionHandle
from craze.session.event_log import Item, Logged, LogSubscription
from craze.session.messages import SubscribedToLog, SubscribeToLog
from protocol.control.errors import Refusal
from protocol.control.notifications import (
    Presence,
    Ready,
    Reset,
    ResetReason,
    Synchronized,
    event_line,
)
from protocol.control.queries import Attach, Attached
from protocol.jsonrpc import RequestId

START_SECONDS = 600
PRESENCE_SECONDS = 0.5
_BACKLOG_BATCH = 256
_NO_SEQ = -1


class Attachment:
    """While it is counted, it holds a fence ticket, which keeps the host from idling out."""

    def __init__(
        self,
        name: str,
        host: Ref[HostMessage],
        session: SessionHandle,
        fence: Fence,
        presence: Latest[HostState] | None,
        write_queue: WriteQueue,
    ) -> None:
        """With `presence`, the client is also told how many clients are attached."""
        self.name = name
        self._host, self._session, self._fence = host, session, fence
        self._presence, self._write_queue = presence, write_queue
        self._subscription: LogSubscription | None = None
        self._backlog: list[tuple[int, bytes]] = []
        self._cutoff = 0  # The last seq of the backlog.
        self._queued = Latest[float](_NO_SEQ)  # The last seq queued, and infinity once ended.
        self._streaming = trio.CancelScope()
        self._ticket: Ticket | None = None
        self._left = trio.Event()

    @property
    def has_ended(self) -> bool:
        return self._queued.value == math.inf

    @property
    def is_streaming(self) -> bool:
        return self._subscription is not None and not self.has_ended

    async def open(self, request_id: RequestId, call: Attach, *, is_watching: bool) -> None:
        """Send the reply, or raise `Refusal` and end."""
        try:
            await self._host.tell(ClientAttached(self._left, is_watching))
            await self._admit(call)
            subscribed = await self._session.ref.ask(SubscribeToLog, call)
            self._subscription, self._backlog = (
                subscribed.start.subscription,
                subscribed.start.backlog,
            )
            self._cutoff = subscribed.start.after.seq + len(self._backlog)
            await self._write_queue.put(reply_line(request_id, self._reply(subscribed)))
        except BaseException:
            self.end()
            raise

    async def stream(self) -> None:
        """Send events until the attachment ends. Call it after `open`."""
        try:
            with self._streaming:
                await self._send_backlog()
                async with open_tasks() as tasks:
                    if self._presence:
                        tasks.start_soon(self._send_presence, self._presence)
                    reason = await self._send_live()
                    if not self.has_ended:
                        self._write_queue.put_now(notification_line(Reset(self.name, reason)))
                    self.end()
        finally:
            self.end()

    async def catch_up(self) -> None:
        """The reply barrier: wait until all that the session has published is queued."""
        if self._subscription:
            goal = math.inf if self._subscription.ending else self._subscription.head
            await self._queued.wait_for(lambda queued: queued >= goal)

    def stop_counting(self) -> None:
        """Let the host idle out. A client that has only stopped writing still gets events."""
        self._left.set()
        if self._ticket:
            self._ticket.release()

    def end(self) -> None:
        """End the attachment. Nothing more of it is queued after this returns."""
        self._streaming.cancel()
        self._queued.publish(math.inf)
        self.stop_counting()
        if self._subscription:
            self._subscription.end("detached")

    async def _admit(self, call: Attach) -> None:
        wait = trio.lowlevel.checkpoint if call.when == "now" else self._wait_for_start
        try:
            self._ticket = await self._fence.admit(wait)
        except FenceRaised:
            raise closing() from None
        if self._left.is_set():  # The client stopped writing while it waited.
            self._ticket.release()

    async def _wait_for_start(self) -> None:
        with trio.move_on_after(START_SECONDS):
            if (error := (await self._session.start.wait()).error) is not None:
                raise Refusal("start_failed", f"the session did not start: {error}", cause=error)
            return
        raise Refusal("not_ready", "the session is still starting")

    def _reply(self, subscribed: SubscribedToLog) -> Attached:
        start = subscribed.start
        return Attached(
            self.name,
            subscribed.info,
            subscribed.ready,
            start.after,
            start.snapshot,
            start.refused,
        )

    async def _put(self, lines: bytes, through_seq: float) -> None:
        await self._write_queue.make_room(len(lines))
        if not self.has_ended:  # The task may have been woken just before `end` cancelled it.
            self._write_queue.put_now(lines)
            self._queued.publish(max(through_seq, self._queued.value))

    async def _send_backlog(self) -> None:
        backlog, self._backlog = iter(self._backlog), []
        while batch := list(islice(backlog, _BACKLOG_BATCH)):
            await self._put(b"".join(event_line(self.name, *event) for event in batch), _NO_SEQ)
        await self._put(notification_line(Synchronized(self.name, self._cutoff)), self._cutoff)

    async def _send_live(self) -> ResetReason:
        """Send events until the subscription ends, and return the reason for the reset."""
        assert self._subscription
        while items := await self._subscription.take():
            lines, seq = self._lines(items)
            await self._put(b"".join(lines), seq)
            if len(lines) < len(items):
                return "omitted"
        return "slow_consumer" if self._subscription.ending == "slow_consumer" else "session_closed"

    def _lines(self, items: list[Item]) -> tuple[list[bytes], int]:
        """The lines up to any event that is too large to send, and the last seq among them."""
        lines, seq = [], _NO_SEQ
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

    async def _send_presence(self, host_state: Latest[HostState]) -> None:
        last_sent = None

        def is_news(state: HostState) -> bool:
            return state.attached != last_sent

        while True:
            last_sent = (await host_state.wait_for(is_news)).attached
            await self._put(notification_line(Presence(self.name, last_sent)), _NO_SEQ)
            await trio.sleep(PRESENCE_SECONDS)
