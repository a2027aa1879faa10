"""`craze bridge`: relay stdin and stdout to a host's socket, or to the hub's.

The bridge only copies bytes. The client at the far end of an SSH connection speaks the protocol.
"""

import os
from contextlib import suppress
from typing import Annotated

import trio
from cyclopts import Parameter

from actors import open_tasks
from craze.client import find
from craze.client.hub_finder import NoHubRunning, reach_hub
from craze.errors import Failure, UsageError
from craze.store.ssh_agent import repair_ssh_links
from craze.system.environment import BRIDGE_ENDS_VARIABLE
from craze.system.files import os_errors_as
from craze.system.sockets import can_hang_up, dial, has_hung_up
from craze.system.stdio import STDOUT, read_some, write_stdout

_POLL_SECONDS = 0.5
_READ_BYTES = 256 * 1024

Session = Annotated[
    str | None, Parameter(help="A whole or short id (default: the only session).", metavar="ID")
]


class NoHubToReach(Failure):
    exit_code = 3


async def bridge(
    *,
    session: Session = None,
    hub: Annotated[bool, Parameter(help="Relay to the hub, starting it if need be.")] = False,
    no_start: Annotated[bool, Parameter(help="With --hub: exit 3 if none is running.")] = False,
) -> None:
    if hub and session is not None:
        raise UsageError(
            "--hub and --session cannot be used together: "
            "the hub's session.connect names the session"
        )
    if no_start and not hub:
        raise UsageError("--no-start needs --hub")
    name, path = ("the hub", await _hub_socket(not no_start)) if hub else _session_socket(session)
    repair_ssh_links()
    with os_errors_as(f"{name} is unreachable"):
        stream = await dial(path)
    async with stream, open_tasks() as tasks:
        tasks.start_soon(_send_input, stream)
        await _print_output(stream)


async def _hub_socket(start: bool) -> str:
    try:
        return (await reach_hub(start=start)).socket
    except NoHubRunning as error:
        raise NoHubToReach(str(error)) from None
    except Failure as error:
        raise Failure(f"no hub: {error}") from None


def _session_socket(wanted: str | None) -> tuple[str, str]:
    """Return the session's name for error lines, and the path of its socket."""
    if wanted is not None:
        running = [find.find_running(find.checked_id(wanted, "--session"))]
    elif not (running := find.running_sessions()):
        raise Failure("no session running")
    if len(running) > 1:
        listed = ", ".join(map(find.described, running))
        raise Failure(f"{len(running)} sessions running; pass --session <id>: {listed}")
    return f"session {find.id_of(running[0])}", running[0].socket


async def _send_input(stream: trio.SocketStream) -> None:
    """Copy stdin to the socket, and then watch for stdout's reader to go away."""
    with suppress(trio.BrokenResourceError):  # `_print_output` ends the command.
        while data := await read_some():
            await stream.send_all(data)
        await stream.send_eof()
    if os.environ.get(BRIDGE_ENDS_VARIABLE):
        raise BrokenPipeError
    # A failed write would show that the reader has gone, but a quiet session writes nothing.
    while can_hang_up(STDOUT):
        await trio.sleep(_POLL_SECONDS)
        if has_hung_up(STDOUT):
            raise BrokenPipeError


async def _print_output(stream: trio.SocketStream) -> None:
    try:
        while data := await stream.receive_some(_READ_BYTES):
            await write_stdout(data)
    except trio.BrokenResourceError:
        raise Failure("the connection broke") from None
