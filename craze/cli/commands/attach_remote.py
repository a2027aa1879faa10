"""`craze attach --machine`: the interface here, over a session there."""

from craze.cli.flags.launch import ScreenFlags
from craze.cli.terminal.interface import check_screen, run_interface
from craze.client import find
from craze.client.host_starter import DetachedStarter
from craze.client.machines.machine import Machine
from craze.client.machines.remote_sessions import RemoteLauncher, RemoteLocator
from craze.errors import Failure, UsageError
from craze.tui.options import OpenFirst


async def attach_remote(machine: Machine, session: str | None, screen: ScreenFlags) -> int:
    """This directory means nothing there, so without an id it takes the only session."""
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
