"""Single calls to a running session's host. They do not count as an attached client."""

from typing import TypeVar

import trio

from craze.client.roster.watcher import read_row
from craze.client.session import open_session
from craze.client.transport import Unreachable, socket_dialer
from craze.fleet.sessions import KnownSession
from craze.store.registry import HostEntry
from craze.system.ids import short_id
from protocol.control.calls import Call
from protocol.control.hub import RosterRow

R = TypeVar("R")
ANSWER_SECONDS = 10


async def ask_host(host: HostEntry, call: Call[R], seconds: int = ANSWER_SECONDS) -> R:
    """Connect, make one call, and return its reply. Raises `Failure` or `Refusal`."""
    with trio.move_on_after(seconds):
        async with open_session(socket_dialer(host.socket), "cli") as session:
            return await session.call(call)
    short = short_id(host.craze_session_id)
    raise Unreachable(f"session {short} gave no answer in {seconds} s")


async def is_in_a_turn(session: KnownSession) -> bool:
    row = await roster_row(session)
    return bool(row and row.session and row.session.activity == "working")


async def roster_row(session: KnownSession) -> RosterRow | None:
    """Read the row that the hub would list for a session, or None if it is not running."""
    if (host := session.host) is None:
        return None
    return await read_row(host, socket_dialer(host.socket), "cli", ANSWER_SECONDS)
