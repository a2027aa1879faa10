"""Pushing a session's row as it changes, so that the hub need not poll."""

from contextlib import suppress

import trio

from craze.host.context import HostContext
from craze.server.write_queue import WriteQueue, notification_line
from protocol.control.errors import Refusal
from protocol.control.notifications import RowChanged
from protocol.control.session_info import SessionRow

PAUSE_SECONDS = 0.1


async def push_rows(host: HostContext, outbox: WriteQueue, told: SessionRow) -> None:
    """Only the latest row is ever sent, so a watcher that stops reading costs nothing."""
    with suppress(Refusal):  # The session is closing, and the connection with it.
        while True:
            seen = host.session.changes.value
            (row,) = (await host.listing()).sessions
            if row != told:
                told = row
                outbox.put_now(notification_line(RowChanged(row)))
                await outbox.flush()
            await trio.sleep(PAUSE_SECONDS)
            await host.session.changes.wait_past(seen)
