"""Sending a direct message: it is stored first, and then its receiver is woken, if allowed."""

from contextlib import suppress
from dataclasses import replace

import trio

from craze.agents.known_keys import without_keys
from craze.client.hub import reopen_session
from craze.client.hub_finder import local_hub_dialer
from craze.client.locator import HostAddress, LocalLocator, NotRunning
from craze.client.session import SessionOver, open_session
from craze.client.transport import Unreachable
from craze.errors import Failure
from craze.store.config import load_config
from craze.store.copies import copy_of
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
    """Whether the receiver's host was told, and will prompt the session once it is idle."""
    reason: str = ""
    """Why the receiver was not woken, if that was asked for."""


async def send_message(
    receiver: str, draft: MessageDraft, *, wake: bool = True, load: bool = True
) -> SentMessage:
    """Store a message for the session with the whole id `receiver`, and wake that session.

    With `load`, a session that has ended is loaded to be woken. Raises `Failure` only if nothing
    was stored.
    """
    limits, wake = load_config().messages, wake and receiver != USER
    draft = replace(draft, body=await trio.to_thread.run_sync(without_keys, draft.body))
    delivery = await trio.to_thread.run_sync(deliver, receiver, draft, limits, wake)
    if not delivery.wakes:
        return SentMessage(delivery.message, wakes=False, reason=delivery.held)
    if reason := await _wake(receiver, draft, load):
        return SentMessage(delivery.message, wakes=False, reason=reason)
    return SentMessage(delivery.message, wakes=True)


async def _wake(receiver: str, draft: MessageDraft, load: bool) -> str | None:
    """Wake the receiver, or return why that failed. If its host is stopping, try the next one."""
    with trio.move_on_after(WAKE_SECONDS):
        while True:
            try:
                await _tell_to_check_inbox(await _locate(receiver, draft, load))
                return None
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
    if copy := copy_of(receiver):
        raise Failure(f"it runs on {copy.machine}, which has its own inbox; craze send reaches it")
    locator = LocalLocator(str)
    try:
        return await locator.find(receiver)
    except NotRunning:
        if not load:
            raise
    if draft.sender.is_session and await trio.to_thread.run_sync(_was_stopped, receiver):
        raise Failure("it was stopped, and only a person's message or prompt loads it again")
    # The receiver must not get the sender's environment. An empty one asks for the login shell's.
    await reopen_session(local_hub_dialer(), receiver, environment={})
    return await locator.find(receiver)


async def _tell_to_check_inbox(address: HostAddress) -> None:
    async with open_session(address.dialer, "cli") as session:
        if not session.row.capabilities.inbox:
            raise Failure("its host cannot be woken by a message")
        await session.call(CheckInbox())


def _was_stopped(session_id: str) -> bool:
    """Whether the session was stopped on request, and did not idle out or crash.

    Another session may not load it again, or two agents could keep each other running.
    """
    row = saved_row(session_id)
    with suppress(Failure):
        path = row and find_journal(row.cwd, row.incarnation)
        return any(
            isinstance(line, DiagNote) and line.fields.get("cause") == "session.stop"
            for line in (read_journal(path, containing=b'"host_stop"') if path else ())
        )
    return False
