"""`craze` with no command: open the TUI on a new or a saved session."""

import os
from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.checks import exclusive
from craze.cli.flags.launch import (
    NO_SCREEN_FLAGS,
    NO_SESSION_FLAGS,
    NO_WORKTREE_FLAGS,
    Continue,
    ScreenFlags,
    SessionFlags,
    WorktreeFlags,
)

Resume = Annotated[
    bool, Parameter(name=["--resume", "-r"], help="Pick one of this directory's sessions.")
]
NoHostStatus = Annotated[bool, Parameter(help="Report nothing to herdr or roost.")]


async def craze(
    *,
    continue_: Continue = False,
    resume: Resume = False,
    session: SessionFlags = NO_SESSION_FLAGS,
    tree: WorktreeFlags = NO_WORKTREE_FLAGS,
    screen: ScreenFlags = NO_SCREEN_FLAGS,
    no_host_status: NoHostStatus = False,
) -> int:
    # Imported here, because this module is loaded for `--help` and usage errors too.
    from craze.cli.open_tui import check_screen, open_launcher, run_interface
    from craze.cli.resolved_flags import resolve_flags
    from craze.cli.signals import fail_on_signal
    from craze.tui.multiplexers.reporter import reporting_targets
    from craze.tui.options import FirstScreen, OpenFirst, PickProvider, PickSaved

    exclusive(continue_=continue_, resume=resume, worktree=tree.worktree is not None)
    resolved = resolve_flags(session)
    resolved = replace(resolved, spec=tree.onto(resolved.spec))
    check_screen(screen)
    first_screen: FirstScreen = PickProvider()
    if resume:
        first_screen = PickSaved()
    elif continue_ or resolved.choice.explicit:
        first_screen = OpenFirst()
    host_status = resolved.config.host_status and not no_host_status
    targets = reporting_targets(os.environ) if host_status else []
    async with (
        fail_on_signal(),
        open_launcher(
            resolved, continue_=continue_, resume=resume, reporting_to=targets
        ) as launcher,
    ):
        return await run_interface(launcher, first_screen, screen, host_status=host_status)
