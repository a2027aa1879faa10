"""`craze attach`: open the TUI on a running session, here or on another machine."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Annotated

from cyclopts import Parameter

from craze.cli.any_machine import MachineFlag
from craze.cli.find_session import find_session
from craze.cli.flags.checks import flag_name, workspace_path
from craze.cli.flags.launch import NO_SCREEN_FLAGS, ScreenFlags
from craze.cli.flags.machine import chosen_machine
from craze.cli.open_tui import check_screen, run_interface
from craze.cli.stderr import say, say_line
from craze.client import find
from craze.client.host_starter import DetachedStarter
from craze.client.machines.machine import Machine
from craze.client.machines.remote_sessions import RemoteLauncher, RemoteLocator
from craze.client.transport import Unreachable, socket_dialer
from craze.client.tui_launcher import Launcher
from craze.errors import Failure, UsageError
from craze.store.index import read_index
from craze.store.registry import HostEntry
from craze.system.ids import short_id
from craze.system.terminal_text import row_text
from craze.tui.options import OpenFirst

_Id = Annotated[
    str | None,
    Parameter(name="ID", help="A whole or short id (default: this directory's session)."),
]
_SessionFlag = Annotated[str | None, Parameter(help="The same as ID.", metavar="ID")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class _LaunchFlags:
    """Flags that start a session. The parser accepts them so that the refusal can say why."""

    continue_: Annotated[bool, Parameter(name=["--continue", "-c"], show=False)] = False
    resume: Annotated[bool, Parameter(name=["--resume", "-r"], show=False)] = False
    provider: Annotated[str | None, Parameter(show=False)] = None
    model: Annotated[str | None, Parameter(show=False)] = None

    def refuse(self) -> None:
        for field in fields(self):
            if getattr(self, field.name) not in (None, False):
                flag = flag_name(field.name)
                raise UsageError(f"{flag} does not apply: attach joins a running session")


async def attach(
    wanted: _Id = None,
    /,
    *,
    session: _SessionFlag = None,
    machine: MachineFlag = None,
    screen: ScreenFlags = NO_SCREEN_FLAGS,
    launch: _LaunchFlags | None = None,
) -> int:
    if launch:
        launch.refuse()
    if wanted is not None:
        if session is not None:
            raise UsageError("give the id once: by itself, or after --session")
        session = find.checked_id(wanted)
    if machine is not None and not (there := chosen_machine(machine)).is_local:
        return await attach_remote(there, session, screen)
    if session is not None:
        try:
            entry = find.find_running(find.checked_id(session, "--session"))
        except find.NoSession:
            raise _has_ended(find_session(session).session_id) from None
    else:
        workspace, running = workspace_path(None), find.running_sessions()
        if len(here := find.in_workspace(running, workspace)) != 1:
            return _list_candidates(workspace, here, running)
        entry = here[0]
    check_screen(screen)
    await _check_reachable(entry)
    launcher = Launcher(
        starter=DetachedStarter(), detached=True, workspace=entry.workspace, named=entry
    )
    return await run_interface(launcher, OpenFirst(), screen, viewer=True)


def _has_ended(session_id: str) -> Failure:
    short = short_id(session_id)
    return Failure(
        f"session {short} has ended: `craze logs {short}` shows it, and `craze --resume` in its "
        f"directory or `craze send {short} <prompt>` loads it"
    )


def _list_candidates(
    workspace: str, here: Sequence[HostEntry], running: Sequence[HostEntry]
) -> int:
    """List the sessions that the user may have meant, and return the exit code."""
    count = f"{len(here)} running craze sessions" if here else "no running craze session"
    say(f"{count} in {workspace}{':' if here else ''}")
    if listed := here or running:
        titles = _titles()
        width = max(len(entry.workspace) for entry in listed)
        for entry in listed:
            title = row_text(titles.get(entry.craze_session_id, ""))
            say_line(f"  {find.id_of(entry)}  {entry.workspace:<{width}}  {title}".rstrip())
        say_line("attach to one with: craze attach --session <id>")
    return UsageError.exit_code if here else Failure.exit_code


def _titles() -> dict[str, str]:
    """Read the saved sessions' titles, by id."""
    with suppress(Failure):  # The list is still useful without titles.
        return {row.craze_id: row.title for row in reversed(read_index())}
    return {}


async def _check_reachable(entry: HostEntry) -> None:
    try:
        async with socket_dialer(entry.socket)():
            return
    except Unreachable as error:
        raise Failure(f"session {find.id_of(entry)} is unreachable: {error}") from None


async def attach_remote(machine: Machine, session: str | None, screen: ScreenFlags) -> int:
    """Open the TUI on a session of another machine.

    The current directory means nothing there, so without an id that machine must have only one
    session.
    """
    wanted = None if session is None else find.checked_id(session, "--session")
    running = await RemoteLocator(machine).running()
    if wanted:
        running = [find.resolve(running, wanted)]
    if not running:
        raise Failure(f"no running craze session on {machine.name}")
    if len(running) > 1:
        listed = ", ".join(map(find.described, running))
        raise UsageError(
            f"{len(running)} sessions on {machine.name}; pass --session <id>: {listed}"
        )
    check_screen(screen)
    launcher = RemoteLauncher(
        machine=machine,
        starter=DetachedStarter(),
        detached=True,
        workspace=running[0].workspace,
        named=running[0],
    )
    return await run_interface(launcher, OpenFirst(), screen, viewer=True)
