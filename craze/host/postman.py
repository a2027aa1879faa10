"""The postman: once its bell has rung and the session is idle, it prompts with the new messages."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import trio

from actors import Fence, FenceRaised, Started
from craze.errors import Failure
from craze.host.services import Services
from craze.session.messages import Perform, ReadRow
from craze.system.ids import short_id
from craze.system.terminal_text import inert
from protocol.control.commands import Prompt
from protocol.control.errors import Refusal
from protocol.text import KIB, marked_head

if TYPE_CHECKING:
    from craze.store.message_rules import Message

PAUSE_SECONDS = 0.1
_QUOTED = 10
_QUOTED_BYTES = 2 * KIB

log = logging.getLogger(__name__)


def wake_prompt(messages: Sequence["Message"]) -> str:
    """Bodies are quoted, so that none can pass for the user's words or for a slash command."""
    count = "1 new message" if len(messages) == 1 else f"{len(messages)} new messages"
    closing = "`craze msg inbox --ack` prints your unread messages whole, and marks them read."
    return "\n\n".join([f"[craze] {count}.", *map(_quoted, messages[:_QUOTED]), closing])


def _quoted(message: "Message") -> str:
    from craze.store.message_rules import USER, Sender, described_sender

    reply = ""
    if message.no_reply or message.reply_to:
        reply = "; no reply is wanted" if message.no_reply else f"; reply to {message.reply_to}"
    elif (is_session := Sender(message.sender_id).is_session) or message.sender_name == USER:
        address = short_id(message.sender_id) if is_session else USER
        reply = f"; to reply: craze msg send {address} TEXT"
    body = "\n".join(f"> {line}" for line in inert(message.body).splitlines())
    return f"From {described_sender(message)}{reply}\n{marked_head(body, _QUOTED_BYTES)}"


async def run_postman(started: Started[None], host: Services, commands: Fence) -> None:
    """The idle watcher counts a ringing bell as work, and the bell stops only under a ticket."""
    started(None)
    while await host.doorbell.wait_for(bool):
        try:
            await _wait_until_idle(host)
            with await commands.admit():
                host.doorbell.publish(False)
                await _wake(host)
        except FenceRaised:
            await trio.sleep(PAUSE_SECONDS)
        except (Failure, Refusal, ImportError) as error:  # The messages wait for the next ring.
            host.doorbell.publish(False)
            log.warning("cannot wake the session for its messages: %s", error)


async def _wake(host: Services) -> None:
    from craze.store import messages  # Most hosts never need SQLite.

    session_id = host.info.session_id
    if owing := await trio.to_thread.run_sync(messages.begin_wake, session_id):
        try:
            await host.session.ref.ask(Perform, Prompt("queue", wake_prompt(owing)), "")
            await trio.to_thread.run_sync(messages.confirm_wake, session_id, owing[-1].seq)
            await _wait_until_idle(host)
        finally:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(messages.end_wake, session_id)


async def _wait_until_idle(host: Services) -> None:
    while True:
        seen = host.session.changes.value
        row, _ = await host.session.ref.ask(ReadRow)
        if row.activity in ("idle", "error") and not (row.foreign_turn or row.pending_asks):
            return
        await trio.sleep(PAUSE_SECONDS)
        await host.session.changes.wait_past(seen)
