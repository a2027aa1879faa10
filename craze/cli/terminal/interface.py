"""Handing the terminal to the TUI, and saying afterwards what it had to say."""

import os

from craze.cli.flags.launch import ScreenFlags
from craze.cli.stderr import say, say_line
from craze.cli.usage import listed
from craze.client.launcher import Launcher
from craze.errors import UsageError
from craze.tui.options import FirstScreen, TuiOptions
from craze.tui.themes import NAMES, find_theme


def check_screen(screen: ScreenFlags) -> None:
    if screen.theme and screen.theme.strip() and find_theme(screen.theme) is None:
        raise UsageError(f"--theme must be {listed(NAMES)}")
    if not (os.isatty(0) and os.isatty(1)):
        raise UsageError("refusing to start TUI on a non-tty")


async def run_interface(
    launcher: Launcher,
    opening: FirstScreen,
    screen: ScreenFlags,
    *,
    host_status: bool = False,
    viewer: bool = False,
) -> int:
    from craze.tui.run import run_tui  # The slowest import, so a host is started before it.

    options = TuiOptions(
        first_screen=opening,
        workspace=launcher.workspace,
        theme=screen.theme,
        mouse=not screen.no_mouse,
        background=not screen.no_background,
        host_status=host_status,
        viewer=viewer,
    )
    try:
        result = await run_tui(options, launcher)
    finally:
        for note in launcher.notes:
            say(note)
    for line in result.lines:
        say_line(line)
    return result.exit_code
