"""Reads the open asks of all sessions. Nothing here attaches, so no session counts as watched."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import trio

from actors import fan_out
from craze.client.find import running_sessions
from craze.client.hub import ask_hub
from craze.client.machines.machine import Machine
from craze.client.roster.row_status import moment
from craze.client.session import RemoteSession, open_session
from craze.client.transport import Dialer, Unreachable
from craze.store.registry import is_host_alive
from craze.system.ids import short_id
from protocol.control.asks import AskRecord
from protocol.control.errors import Refusal
from protocol.control.hub import ListRoster
from protocol.control.queries import GetAsk, ListAsks
from protocol.control.session_info import SessionRow
from protocol.errors import ExpectedError
from protocol.frozen import frozen

LOCAL_SECONDS = 10
REMOTE_SECONDS = 15
_AT_ONCE = 8  # sshd turns away a burst of more than ten logins.


@frozen
class ListedAsk:
    machine: Machine
    session: SessionRow
    record: AskRecord


@frozen
class ReadFailure:
    """A machine or a session that could not be read, and so may hide an ask."""

    machine: str
    session_id: str
    message: str


@frozen
class Inbox:
    asks: Sequence[ListedAsk] = ()
    """The open asks, oldest first."""
    gaps: Sequence[ReadFailure] = ()


async def read_inbox(machines: Sequence[Machine]) -> Inbox:
    """Read the asks of these machines. A machine or a host that fails hides only its own."""
    return _joined(await fan_out(_of_machine, machines, limit=len(machines)))


async def asks_of(machine: Machine, session: RemoteSession) -> list[ListedAsk]:
    summaries = (await session.call(ListAsks())).asks
    records = [(await session.call(GetAsk(each.id))).ask for each in summaries]
    return [ListedAsk(machine, session.row, each) for each in records if each.status == "open"]


@asynccontextmanager
async def connect_briefly(machine: Machine, dialer: Dialer) -> AsyncIterator[RemoteSession]:
    """Connect to a host for the block. Raises `Unreachable` if the block takes too long."""
    seconds = LOCAL_SECONDS if machine.is_local else REMOTE_SECONDS
    with trio.move_on_after(seconds):
        async with open_session(dialer, "cli") as session:
            yield session
            return
    raise Unreachable(f"no answer in {seconds} s")


async def _of_machine(machine: Machine) -> Inbox:
    try:
        with machine.named_in_errors():
            hosts = await _hosts_to_ask(machine)
    except ExpectedError as error:
        return Inbox(gaps=[ReadFailure(machine.name, "", str(error))])
    return _joined(await fan_out(partial(_of_host, machine), hosts, limit=_AT_ONCE))


async def _hosts_to_ask(machine: Machine) -> list[tuple[str, str]]:
    """List the host id and session id of each session that may have an ask.

    Each connection to another machine is an SSH login, so its roster narrows the list first.
    """
    if machine.is_local:
        return [(e.host_id, e.craze_session_id) for e in running_sessions() if not e.stopping]
    with trio.move_on_after(REMOTE_SECONDS):
        return [
            (row.host_id, row.session_id)
            for row in (await ask_hub(machine.hub_dialer(), ListRoster())).sessions
            if row.status == "unreachable" or (row.session and row.session.pending_asks)
        ]
    raise Unreachable(f"no answer in {REMOTE_SECONDS} s")


async def _of_host(machine: Machine, ids: tuple[str, str]) -> Inbox:
    host_id, session_id = ids
    try:
        async with connect_briefly(machine, machine.session_dialer(host_id)) as session:
            return Inbox(await asks_of(machine, session))
    except ExpectedError as error:
        is_closing = isinstance(error, Refusal) and error.reason == "closing"
        if is_closing or (machine.is_local and not is_host_alive(host_id)):
            return Inbox()  # Its asks ended with it.
        where = "" if machine.is_local else f" on {machine.name}"
        message = f"cannot reach session {short_id(session_id)}{where}: {error}"
        return Inbox(gaps=[ReadFailure(machine.name, session_id, message)])


def _joined(parts: Sequence[Inbox]) -> Inbox:
    asks = [ask for part in parts for ask in part.asks]
    asks.sort(key=lambda ask: moment(ask.record.opened_at) or 0)
    return Inbox(asks, [gap for part in parts for gap in part.gaps])
