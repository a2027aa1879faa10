"""Tells the session when a cancel has gone unanswered for too long."""

import trio

from actors import Latest, Ref, Started
from craze.session.messages import CancelOverdue, SessionMessage

CANCEL_SECONDS = 10


async def watch_cancels(started: Started[Latest[str | None]], session: Ref[SessionMessage]) -> None:
    """The session publishes each turn that it cancels. Only the latest can still be running."""
    cancelled = Latest[str | None](None)
    started(cancelled)
    while True:
        turn = await cancelled.wait_past(None)
        cancelled.publish(None)
        with trio.move_on_after(CANCEL_SECONDS):
            await cancelled.wait_past(None)
            continue
        await session.tell(CancelOverdue(turn or ""))
