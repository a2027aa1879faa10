"""What every client does to a session in the same way, whichever machine it is on."""

from contextlib import suppress
from functools import partial

import trio

from actors import Latest
from craze.client.follow.context import Deadline, FollowContext
from craze.client.follow.wait_cancel_stop import stop_session
from craze.client.locator import LocalLocator, SessionLocator
from craze.client.machines.machine import Machine
from craze.client.machines.remote_sessions import RemoteLocator
from craze.client.machines.transfer import send_request
from craze.errors import Failure
from craze.store.callers import own_session_id
from craze.store.read_marks import mark_read
from protocol.transfer import MarkRead

_MARK_SECONDS = 5


def locator_for(machine: Machine) -> SessionLocator:
    return LocalLocator(str) if machine.is_local else RemoteLocator(machine)


async def stop_on(machine: Machine, session_id: str) -> None:
    """Do as `craze stop` on that machine, which also calls off a start, a landing or a recovery."""
    locator = locator_for(machine)
    if machine.is_local:
        await stop_session(FollowContext(locator, Deadline(Latest(0))), session_id)
    else:
        await locator.withdraw(session_id)


async def mark_read_on(
    machine: Machine, session_id: str, *, turn: int = 0, has_host: bool = True
) -> None:
    """Do as `mark_read` on that machine, which keeps its own sessions' marks. It never raises."""
    if machine.is_local:
        with trio.CancelScope(shield=True):  # The user may leave in the same moment.
            mark = partial(mark_read, session_id, turn=turn, has_host=has_host)
            await trio.to_thread.run_sync(mark)
    elif not own_session_id():
        with trio.move_on_after(_MARK_SECONDS), suppress(Failure):
            await send_request(machine, MarkRead(session_id, turn))
