"""The TUI's entry point: sets up the real terminal and signals, and runs the main loop."""

import gc
import os
import signal
from collections.abc import AsyncIterator
from importlib import import_module

import trio

from actors import open_supervisor, open_tasks
from craze.client.tui_launcher import Launcher
from craze.store.attachments import sweep_attachments
from craze.store.config import Config, load_config
from craze.tui.keymap import Keymap
from craze.tui.main_loop import final_result, run_screens
from craze.tui.multiplexers.reporter import open_reporter
from craze.tui.options import TuiOptions, TuiResult
from craze.tui.screens import ScreenManager
from craze.tui.session_switcher import SessionSwitcher
from craze.tui.terminal.tty import Terminal, TerminalOptions
from craze.tui.themes import DEFAULT, Theme, find_theme

_CLOSING = (signal.SIGHUP, signal.SIGTERM, signal.SIGINT)
_WARM_UP_AFTER_SECONDS = 0.2


async def run_tui(options: TuiOptions, launcher: Launcher) -> TuiResult:
    """Run the TUI, and restore the terminal before returning.

    A signal or a closed terminal ends only the TUI. A detached session keeps running.
    """
    config = load_config()
    theme = find_theme(config.theme if options.theme is None else options.theme) or Theme(DEFAULT)
    screens = ScreenManager(Keymap(config.keys), theme)
    environ = os.environ if options.host_status and config.host_status else dict[str, str]()
    with trio.open_signal_receiver(*_CLOSING) as signals:
        async with open_supervisor() as supervisor, open_reporter(environ) as reporter:
            switcher = SessionSwitcher(screens, launcher, supervisor, options.viewer, reporter)
            result = await _on_terminal(switcher, options, config, signals)
    failures = (f"host status: {name}: {why}" for name, why in reporter.failures.items())
    return TuiResult(result.exit_code, (*result.lines, *failures))


async def _on_terminal(
    switcher: SessionSwitcher, options: TuiOptions, config: Config, signals: AsyncIterator[int]
) -> TuiResult:
    async def close_on_signal() -> None:
        async for number in signals:
            if number != signal.SIGINT or not terminal.is_suspended:  # Else the editor got it.
                view.cancel()

    screens, view = switcher.screens, trio.CancelScope()
    allowed = TerminalOptions(
        options.mouse, options.background and config.background, config.terminal_title
    )
    with Terminal(allowed, screens.handle, view.cancel) as terminal:
        screens.display = terminal
        async with open_tasks() as tasks:
            for job in (close_on_signal, terminal.read, screens.redraw_loop, _warm_up):
                tasks.start_soon(job)
            with view:
                return await run_screens(
                    switcher, options.first_screen, (*config.problems, *screens.keys.problems)
                )
    return final_result(switcher)


async def _warm_up() -> None:
    """Load the Markdown and highlighting modules in a thread, just after the first frame.

    Otherwise the first reply would load them, and keys would stall meanwhile.
    """
    await trio.sleep(_WARM_UP_AFTER_SECONDS)
    for module in ("craze.tui.text.markdown", "pygments.lexers", "pygments.lexer"):
        await trio.to_thread.run_sync(import_module, module)
    gc.freeze()  # A full collection would otherwise walk every module, in the middle of a turn.
    await trio.to_thread.run_sync(sweep_attachments)
