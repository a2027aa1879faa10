"""`craze asks`: list the permissions, questions and plans that wait for an answer."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from cyclopts import Parameter

from craze.cli.any_machine import MachineFlag
from craze.cli.flags.checks import exclusive
from craze.cli.flags.machine import chosen_locator, chosen_machine, every_machine
from craze.cli.output.json_lines import Json, json_line
from craze.cli.stderr import say
from craze.client.find import checked_id
from craze.client.locator import NotRunning
from craze.client.session import RemoteSession
from craze.client.transport import Unreachable
from craze.errors import Failure
from craze.fleet.asks.inbox import Inbox, asks_of, connect_briefly, read_inbox
from craze.fleet.asks.text import ask_as_json, plain_ask
from craze.system.ids import short_id
from craze.system.stdio import write_stdout


async def asks(
    session: Annotated[
        str | None, Parameter(name="ID", help="Only this session's asks, and uncut.")
    ] = None,
    /,
    *,
    json: Json = False,
    machine: MachineFlag = None,
    all_machines: Annotated[bool, Parameter(help="List here and on each of [machines].")] = False,
) -> int:
    exclusive(machine=machine is not None, all_machines=all_machines)
    exclusive(session=session is not None, all_machines=all_machines)
    if session is not None:
        inbox = await _inbox_of(checked_id(session), machine)
    else:
        machines = every_machine("craze asks") if all_machines else [chosen_machine(machine)]
        inbox = await read_inbox(machines)
    for gap in inbox.gaps:
        say(gap.message, "craze asks")
    if json:
        listed = [ask_as_json(ask) for ask in inbox.asks]
        await write_stdout(json_line({"asks": listed, "errors": list(inbox.gaps)}))
    elif inbox.asks or not inbox.gaps:
        shown = [plain_ask(ask, time.time(), whole=session is not None) for ask in inbox.asks]
        await write_stdout("\n".join(shown) or "no open asks\n")
    return int(not all_machines and any(not gap.session_id for gap in inbox.gaps))


async def _inbox_of(wanted: str, machine: str | None) -> Inbox:
    """Read one session's open asks. A session that has ended has none."""
    try:
        async with connect_by_id(wanted, machine) as host:
            return Inbox(await asks_of(chosen_machine(machine), host))
    except _Ended:
        return Inbox()


class _Ended(Failure):
    """The session has no host."""


@asynccontextmanager
async def connect_by_id(wanted: str, machine: str | None) -> AsyncIterator[RemoteSession]:
    """Connect briefly to the session that `wanted` names. Raises `Failure`."""
    try:
        located = await chosen_locator(machine).find(wanted)
    except NotRunning as saved:
        raise _Ended(f"session {short_id(saved.session_id)} has ended, and its asks too") from None
    try:
        async with connect_briefly(chosen_machine(machine), located.dialer) as host:
            yield host
    except Unreachable as error:
        raise Failure(f"cannot reach session {short_id(located.session_id)}: {error}") from None
