"""Sending a direct message: it is stored first, and then its receiver is woken if it may be."""

from contextlib import suppress

import trio

from craze.client.hub import reopen_session
from craze.client.hub_finder import local_hub_dialer
from craze.client.locator import HostAddress, LocalLocator, NotRunning
from craze.client.session import SessionOver, open_session
from craze.client.transport import Unreachable
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.index import saved_row
from craze.store.journal_lines import DiagNote
from craze.store.journal_reader import find_journal, read_journal
from craze.store.message_rules import USER, InboxMessage, MessageDraft
from craze.store.messages import deliver
from protocol.control.errors import Refusal
from protocol.control.queries import CheckInbox
from protocol.frozen import frozen

WAKE_SECONDS = 30
_RETRY_SECONDS = 0.1


@frozen
class SentMessage:
    message: InboxMessage
    wakes: bool
    """The receiver's host has taken note, and will prompt the session once it is idle."""
    reason: str = ""
    """Why a wake that was asked for is not made."""


async def send_message(
    receiver: str, draft: MessageDraft, *, wake: bool = True, load: bool = True
) -> SentMessage:
    """`receiver` is a whole id. With `load`, a session that has ended is loaded to be woken.

    Raises `Failure` only if nothing was stored.
    """
    limits, wake = load_config().messages, wake and receiver != USER
    delivery = await trio.to_thread.run_sync(deliver, receiver, draft, limits, wake)
    if not delivery.wakes:
        return SentMessage(delivery.message, False, delivery.held)
    reason = await _wake(receiver, draft, load)
    return SentMessage(delivery.message, not reason, reason)


async def _wake(receiver: str, draft: MessageDraft, load: bool) -> str:
    """Why the bell could not be rung. A host that is on its way out is waited for."""
    with trio.move_on_after(WAKE_SECONDS):
        while True:
            try:
                return await _ring(await _locate(receiver, draft, load))
            except (Unreachable, SessionOver):
                pass
            except Refusal as refusal:
                if refusal.reason != "closing":
                    return str(refusal)
            except Failure as failure:
                return str(failure)
            await trio.sleep(_RETRY_SECONDS)
    return f"its host did not answer in {WAKE_SECONDS} s"


async def _locate(receiver: str, draft: MessageDraft, load: bool) -> HostAddress:
    place = LocalLocator(str)
    try:
        return await place.find(receiver)
    except NotRunning:
        if not load:
            raise
    if draft.sender.is_session and await trio.to_thread.run_sync(_was_stopped, receiver):
        raise Failure("it was stopped, and only a person's message or prompt loads it again")
    # The sender is a third party. An empty environment asks the hub for the login shell's.
    await reopen_session(local_hub_dialer(), receiver, environment={})
    return await place.find(receiver)


async def _ring(located: HostAddress) -> str:
    async with open_session(located.dialer, "cli") as session:
        if not session.row.capabilities.inbox:
            return "its host cannot be woken by a message"
        await session.call(CheckInbox())
    return ""


def _was_stopped(session_id: str) -> bool:
    """On request, and not by idling out or crashing. Stopping an agent must end its chatter."""
    row = saved_row(session_id)
    with suppress(Failure):
        path = row and find_journal(row.cwd, row.incarnation)
        return any(
            isinstance(line, DiagNote) and line.fields.get("cause") == "session.stop"
            for line in (read_journal(path, containing=b'"host_stop"') if path else ())
        )
    return False
