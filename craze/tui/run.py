"""The TUI's entry point: sets up the real terminal and signals, and runs the main loop."""

import gc
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module

import trio

from actors import open_supervisor, open_tasks
from craze.client.tui_launcher import Launcher
from craze.store.attachments import sweep_attachments
from craze.store.config import load_config
from craze.tui.actions.runner import ActionRunner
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
    has_background = options.background and config.background
    allowed = TerminalOptions(options.mouse, has_background, config.terminal_title)
    problems = (*config.problems, *screens.keys.problems)
    with trio.open_signal_receiver(*_CLOSING) as signals:
        async with open_supervisor() as supervisor, open_reporter(environ) as reporter:
            switcher = SessionSwitcher(screens, launcher, supervisor, options.viewer, reporter)
            result = None
            async with _on_terminal(screens, allowed, signals):
                result = await run_screens(switcher, options.first_screen, problems)
            result = result or final_result(switcher)
    failures = (f"host status: {name}: {why}" for name, why in reporter.failures.items())
    return TuiResult(result.exit_code, (*result.lines, *failures))


async def run_review(session_id: str) -> None:
    """Run the review screen by itself, for `craze review ID`. Raises `Failure`."""
    from craze.tui.review.opening import open_review

    config = load_config()
    screens = ScreenManager(Keymap(config.keys), find_theme(config.theme) or Theme(DEFAULT))
    actions = ActionRunner(screens)
    allowed = TerminalOptions(True, config.background, config.terminal_title)
    with trio.open_signal_receiver(*_CLOSING) as signals:
        async with _on_terminal(screens, allowed, signals), actions.opened():
            await open_review(actions, session_id)
            while not await actions.may_quit():
                await open_review(actions, session_id)


@asynccontextmanager
async def _on_terminal(
    screens: ScreenManager, allowed: TerminalOptions, signals: AsyncIterator[int]
) -> AsyncIterator[None]:
    """Draw `screens` on the terminal for a block. A signal or a closed terminal cancels it."""

    async def close_on_signal() -> None:
        async for number in signals:
            if number != signal.SIGINT or not terminal.is_suspended:  # Else the editor got it.
                view.cancel()

    view = trio.CancelScope()
    with Terminal(allowed, screens.handle, view.cancel) as terminal:
        screens.display = terminal
        async with open_tasks() as tasks:
            for job in (close_on_signal, terminal.read, screens.redraw_loop, _warm_up):
                tasks.start_soon(job)
            with view:
                yield


async def _warm_up() -> None:
    """Load the Markdown and highlighting modules in a thread, just after the first frame.

    Otherwise the first reply would load them, and keys would stall meanwhile.
    """
    await trio.sleep(_WARM_UP_AFTER_SECONDS)
    for module in ("craze.tui.text.markdown", "pygments.lexers", "pygments.lexer"):
        await trio.to_thread.run_sync(import_module, module)
    gc.freeze()  # A full collection would otherwise walk every module, in the middle of a turn.
    await trio.to_thread.run_sync(sweep_attachments)
