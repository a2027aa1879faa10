"""The postman: once its bell has rung and the session is idle, it prompts with the new messages."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

import trio

from actors import Fence, FenceRaised, Started, open_tasks
from craze.errors import Failure
from craze.host.context import HostContext
from craze.session.messages import HandleCall, ReadRow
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
_QUOTED = 10
_QUOTED_BYTES = 2 * KIB

log = logging.getLogger(__name__)


def wake_prompt(messages: Sequence[InboxMessage], *, sandboxed: bool = False) -> str:
    """Bodies are quoted, so that none can pass for the user's words or for a slash command."""
    count = counted(len(messages), "new message")
    closing = "`craze msg inbox --ack` prints your unread messages whole, and marks them read."
    if sandboxed:
        closing = "craze's commands do not work in your sandbox, so give any answer here."
    quoted = [_quoted(each, "" if sandboxed else _reply_hint(each)) for each in messages[:_QUOTED]]
    return "\n\n".join([f"[craze] {count}.", *quoted, closing])


def _reply_hint(message: InboxMessage) -> str:
    if message.no_reply or message.reply_to:
        return "; no reply is wanted" if message.no_reply else f"; reply to {message.reply_to}"
    if (is_session := Sender(message.sender_id).is_session) or message.sender_name == USER:
        address = short_id(message.sender_id) if is_session else USER
        return f"; to reply: craze msg send {address} TEXT"
    return ""


def _quoted(message: InboxMessage, reply: str) -> str:
    body = "\n".join(f"> {line}" for line in strip_controls(message.body).splitlines())
    return f"From {described_sender(message)}{reply}\n{truncate_bytes(body, _QUOTED_BYTES)}"


async def run_inbox_waker(
    started: Started[None], host: HostContext, commands: Fence, is_loaded: bool
) -> None:
    started(None)
    async with open_tasks() as tasks:
        if is_loaded and await _is_wake_owed(host):
            tasks.start_soon(_ring_after_first_turn, host)
        await _answer_bell(host, commands)


async def _is_wake_owed(host: HostContext) -> bool:
    try:
        if not (craze_dir() / MESSAGES_FILE).exists():
            return False
        from craze.store.messages import take_over_wakes

        return await trio.to_thread.run_sync(take_over_wakes, host.info.session_id)
    except (Failure, OSError, ImportError) as error:
        log.warning("cannot look for the session's messages: %s", error)
        return False


async def _ring_after_first_turn(host: HostContext) -> None:
    """Not at once: whoever loaded the session goes first, and may only want to look."""
    with suppress(Refusal):  # The session is closing.
        await _wait_until(host, lambda row: row.last_turn is not None)
        host.doorbell.publish(True)


async def _answer_bell(host: HostContext, commands: Fence) -> None:
    """The idle watcher counts a ringing bell as work, and the bell stops only under a ticket."""
    while await host.doorbell.wait_for(bool):
        try:
            await _wait_until(host, _is_idle)
            with await commands.admit():
                host.doorbell.publish(False)
                await _wake(host)
        except FenceRaised:
            await trio.sleep(PAUSE_SECONDS)
        except (ExpectedError, ImportError) as error:  # The messages wait for the next ring.
            host.doorbell.publish(False)
            log.warning("cannot wake the session for its messages: %s", error)


async def _wake(host: HostContext) -> None:
    from craze.store import messages  # Most hosts never need SQLite.

    session_id = host.info.session_id
    if owing := await trio.to_thread.run_sync(messages.begin_wake, session_id):
        try:
            text = wake_prompt(owing, sandboxed=host.files.are_sandboxed)
            await host.session.ref.ask(HandleCall, Prompt("queue", text), "")
            await trio.to_thread.run_sync(messages.confirm_wake, session_id, owing[-1].seq)
            await _wait_until(host, _is_idle)
        finally:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(messages.end_wake, session_id)


def _is_idle(row: SessionRow) -> bool:
    return row.activity in ("idle", "error") and not (row.foreign_turn or row.pending_asks)


async def _wait_until(host: HostContext, holds: Callable[[SessionRow], bool]) -> None:
    while True:
        seen = host.session.changes.value
        row, _ = await host.session.ref.ask(ReadRow)
        if holds(row):
            return
        await trio.sleep(PAUSE_SECONDS)
        await host.session.changes.wait_past(seen)
