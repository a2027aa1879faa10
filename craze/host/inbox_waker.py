"""The inbox waker: it prompts an idle session with the messages that have been sent to it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

import trio

from actors import ActorGone, Fence, FenceRaised, Latest, Ref, Started, open_tasks
from craze.agents.interface import AgentLaunch
from craze.errors import Failure
from craze.host.messages import ClearWake, HostMessage, HostState, RequestWake
from craze.session.actor import SessionHandle
from craze.session.messages import ReadRow
from craze.store.message_rules import MESSAGES_FILE, USER, InboxMessage, Sender, described_sender
from craze.store.paths import craze_dir
from craze.system.ids import short_id
from craze.system.terminal_text import strip_controls
from craze.system.units import counted
from protocol.control.commands import Prompt
from protocol.control.errors import Refusal
from protocol.control.session_info import SessionRow
from protocol.errors import ExpectedError
from protocol.text import KIB, truncate_bytes

PAUSE_SECONDS = 0.1
_MAX_QUOTED = 10
_QUOTED_BYTES = 2 * KIB

log = logging.getLogger(__name__)


def wake_prompt(messages: Sequence[InboxMessage], *, sandboxed: bool = False) -> str:
    """The prompt for a wake. Bodies are quoted, so that none passes for the user's own words."""
    count = counted(len(messages), "new message")
    closing = "`craze msg inbox --ack` prints your unread messages whole, and marks them read."
    if sandboxed:
        closing = "You cannot send messages from your sandbox, so give any answer here."
    shown = messages[:_MAX_QUOTED]
    quoted = [_quoted(each, "" if sandboxed else _reply_hint(each)) for each in shown]
    return "\n\n".join([f"[craze] {count}.", *quoted, closing])


def _reply_hint(message: InboxMessage) -> str:
    if message.no_reply:
        return "; no reply is wanted"
    if message.reply_to:
        return f"; reply to {message.reply_to}"
    if (is_session := Sender(message.sender_id).is_session) or message.sender_name == USER:
        address = short_id(message.sender_id) if is_session else USER
        return f"; to reply: craze msg send {address} TEXT"
    return ""


def _quoted(message: InboxMessage, reply: str) -> str:
    body = "\n".join(f"> {line}" for line in strip_controls(message.body).splitlines())
    return f"From {described_sender(message)}{reply}\n{truncate_bytes(body, _QUOTED_BYTES)}"


class InboxWaker:
    def __init__(
        self,
        launch: AgentLaunch,
        host: Ref[HostMessage],
        host_state: Latest[HostState],
        session: SessionHandle,
        fence: Fence,
    ) -> None:
        self._launch, self._session_id = launch, launch.craze_session_id
        self._host, self._host_state, self._session, self._fence = host, host_state, session, fence

    async def run(self, started: Started[None]) -> None:
        started(None)
        with suppress(ActorGone):  # The host is stopping. The messages wait for the next one.
            async with open_tasks() as tasks:
                if self._launch.resume and await self._has_earlier_messages():
                    tasks.start_soon(self._request_wake_after_first_turn)
                while True:
                    await self._host_state.wait_for(lambda state: state.wake_pending)
                    await self._try_to_wake()

    async def _has_earlier_messages(self) -> bool:
        """Whether messages came for a loaded session that no earlier host prompted it with."""
        try:
            if not (craze_dir() / MESSAGES_FILE).exists():
                return False
            from craze.store.messages import take_over_wakes

            return await trio.to_thread.run_sync(take_over_wakes, self._session_id)
        except (Failure, OSError, ImportError) as error:
            log.warning("cannot look for the session's messages: %s", error)
            return False

    async def _request_wake_after_first_turn(self) -> None:
        """Whoever loaded the session goes first, and may only want to look at it."""
        with suppress(Refusal, ActorGone):  # The host is stopping.
            await self._wait_for_row(lambda row: row.last_turn is not None)
            await self._host.ask(RequestWake)

    async def _try_to_wake(self) -> None:
        try:
            await self._wait_for_row(_is_idle)
            # A pending wake counts as work. Clear it only while holding a fence ticket, or the
            # host could idle out in between.
            with await self._fence.admit():
                await self._host.ask(ClearWake)
                await self._wake()
        except FenceRaised:  # The wake is still pending, and the fence may come down again.
            await trio.sleep(PAUSE_SECONDS)
        except (ExpectedError, ImportError) as error:  # The messages wait for the next request.
            log.warning("cannot wake the session for its messages: %s", error)
            await self._host.ask(ClearWake)

    async def _wake(self) -> None:
        from craze.store import messages  # Most hosts never need SQLite.

        if unread := await trio.to_thread.run_sync(messages.begin_wake, self._session_id):
            try:
                text = wake_prompt(unread, sandboxed=self._launch.sandbox is not None)
                await self._session.call(Prompt("queue", text))
                last_seq = unread[-1].seq
                await trio.to_thread.run_sync(messages.confirm_wake, self._session_id, last_seq)
                await self._wait_for_row(_is_idle)
            finally:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(messages.end_wake, self._session_id)

    async def _wait_for_row(self, holds: Callable[[SessionRow], bool]) -> None:
        while True:
            seen = self._session.changes.value
            row, _ = await self._session.ref.ask(ReadRow)
            if holds(row):
                return
            await trio.sleep(PAUSE_SECONDS)
            await self._session.changes.wait_past(seen)


def _is_idle(row: SessionRow) -> bool:
    """Whether a wake may begin. In an interrupted session, it would replace the turn to recover."""
    is_held = row.foreign_turn or row.pending_asks or row.hold
    return row.activity in ("idle", "error") and not is_held
