"""`craze sessions`: open the TUI on the session list, with no agent started."""

import os
from dataclasses import replace

from craze.cli.commands.default import NoHostStatus
from craze.cli.flags.launch import NO_SCREEN_FLAGS, NO_SESSION_FLAGS, ScreenFlags, SessionFlags
from craze.cli.open_tui import check_screen, open_launcher, run_interface
from craze.cli.resolved_flags import resolve_flags
from craze.cli.signals import fail_on_signal
from craze.errors import Failure
from craze.tui.options import OpenList


async def sessions(
    *,
    session: SessionFlags = NO_SESSION_FLAGS,
    screen: ScreenFlags = NO_SCREEN_FLAGS,
    no_host_status: NoHostStatus = False,
) -> int:
    from craze.tui.multiplexers.reporter import reporting_targets

    resolved = resolve_flags(session)
    check_screen(screen)
    if not resolved.config.detach:
        raise Failure("there is no session list with detach = false; craze ps prints the sessions")
    host_status = resolved.config.host_status and not no_host_status
    targets = reporting_targets(os.environ) if host_status else []
    async with (
        fail_on_signal(),
        open_launcher(resolved, list_first=True, reporting_to=targets) as launcher,
    ):
        if not resolved.choice.explicit:
            launcher.spec = replace(launcher.spec, provider=launcher.ready_provider())
        return await run_interface(launcher, OpenList(), screen, host_status=host_status)
