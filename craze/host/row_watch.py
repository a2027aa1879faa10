"""Reading the session's row, and following its changes without polling."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import trio

from actors import ActorGone, Latest, move_on_when
from craze.host.messages import HostState
from craze.server.write_queue import WriteQueue, notification_line
from craze.session.actor import SessionHandle
from craze.session.messages import ReadRow
from protocol.control.errors import Refusal
from protocol.control.notifications import RowChanged
from protocol.control.queries import Listing
from protocol.control.session_info import SessionInfo, SessionRow

PAUSE_SECONDS = 0.1


class NextChange:
    """The next change of the session or of the host's state.

    Make it before reading them: a change that happens during the read then ends the wait.
    """

    def __init__(self, session: SessionHandle, host_state: Latest[HostState]) -> None:
        self._session_changed = partial(session.changes.wait_past, session.changes.value)
        self._host_changed = partial(host_state.wait_past, host_state.value)

    async def wait(self) -> None:
        async with move_on_when(self._host_changed):
            await self._session_changed()


async def read_listing(
    info: SessionInfo, session: SessionHandle, host_state: Latest[HostState]
) -> Listing:
    """The answer to `sessions.list`: the session's row, with the number of attached clients."""
    row, head_seq = await session.ref.ask(ReadRow)
    attached = host_state.value.attached if info.capabilities.presence else 0
    return Listing(info.host_id, head_seq, (replace(row, attached=attached),))


async def push_rows(
    info: SessionInfo,
    session: SessionHandle,
    host_state: Latest[HostState],
    write_queue: WriteQueue,
    last_sent: SessionRow,
) -> None:
    """Send the row whenever it changes. At most one is queued, so a stalled client costs little."""
    with suppress(Refusal, ActorGone):  # The session is closing, and the connection with it.
        while True:
            change = NextChange(session, host_state)
            (row,) = (await read_listing(info, session, host_state)).sessions
            if row != last_sent:
                last_sent = row
                write_queue.put_now(notification_line(RowChanged(row)))
                await write_queue.flush()
            await trio.sleep(PAUSE_SECONDS)
            await change.wait()
