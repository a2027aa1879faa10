"""The real TUI without a terminal, for `craze frame` and tests: steps go in, frames come out."""

import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

import trio

from actors import Latest, open_supervisor, open_tasks
from craze.client.tui_launcher import Launcher
from craze.errors import Failure
from craze.tui.frame import Frame
from craze.tui.key_script import Resize, Sleep, Step, WaitStep
from craze.tui.keymap import Keymap
from craze.tui.main_loop import run_screens
from craze.tui.multiplexers.reporter import Reporter
from craze.tui.options import FirstScreen, TuiResult
from craze.tui.screens import ScreenManager
from craze.tui.session_switcher import SessionSwitcher
from craze.tui.text.spans import TextSpan
from craze.tui.themes import Theme


class WaitTimedOut(Failure):
    """A script's wait step ran out of time."""

    exit_code = 3


class HeadlessTui:
    """A `Display` that keeps the latest frame in memory, and plays scripted input."""

    def __init__(
        self, switcher: SessionSwitcher, size: tuple[int, int], wait_seconds: float
    ) -> None:
        self.switcher, self.screens, self.size = switcher, switcher.screens, size
        self.copied: list[str] = []
        self.result: TuiResult | None = None
        """Set once the TUI has quit."""
        self.on_frame: Callable[[Frame], None] = lambda _: None
        self._wait_seconds = wait_seconds
        self._frames = Latest(Frame())

    def draw(self, frame: Frame, theme: Theme) -> None:
        if frame.lines != self._frames.value.lines:
            self.on_frame(frame)
        self._frames.publish(frame)

    async def copy(self, text: str) -> None:
        self.copied.append(text)
        self.screens.invalidate()

    @asynccontextmanager
    async def suspended(self) -> AsyncIterator[None]:
        yield

    async def wait_for_first_screen(self) -> None:
        """Wait until something is drawn, so that a wait that times out has a frame to report."""
        await self._frames.wait_for(
            lambda _: self.switcher.current or self.screens.dialog or self.result
        )

    async def play(self, steps: Iterable[Step]) -> Frame:
        """Play `steps`, and return the last frame. Raises `WaitTimedOut`.

        Any steps that remain when the TUI quits are skipped.
        """
        for step in steps:
            if self.result:
                break
            match step:
                case WaitStep():
                    await self.wait(step)
                case Sleep(seconds):
                    await trio.sleep(seconds)
                case Resize(columns, rows):
                    self.size = (columns, rows)
                    self.screens.draw()
                case _:
                    self.screens.handle([step])
                    await trio.lowlevel.checkpoint()
        self.screens.draw()
        return self.screens.frame

    async def wait(self, wait: WaitStep) -> None:
        self.screens.draw()
        with trio.move_on_after(self._wait_seconds):
            await self._frames.wait_for(lambda frame: self.result or self._holds(wait, frame))
            self.screens.draw()  # The state can be ahead of the frame that a click lands on.
            return
        raise WaitTimedOut(f"timed out at {wait}")

    def _holds(self, wait: WaitStep, frame: Frame) -> bool:
        controller = self.switcher.current.controller if self.switcher.current else None
        match wait.until:
            case "text" | "gone":
                return (wait.text in frame.text) == (wait.until == "text")
            case "copied":
                return bool(self.copied)
            case "started":
                return (
                    controller.view.phase in ("ready", "failed")
                    if controller
                    else bool(self.screens.dialog)
                )
            case "card":
                return bool(controller and controller.view.card)
            case "working":
                return bool(controller and controller.view.model.running)
        return bool(controller and controller.is_idle)


@asynccontextmanager
async def open_headless(
    launcher: Launcher,
    first_screen: FirstScreen,
    theme: Theme,
    size: tuple[int, int],
    *,
    wait_seconds: float = 10,
    keys: Keymap | None = None,
    clock: Callable[[], float] = time.time,
) -> AsyncIterator[HeadlessTui]:
    async def run() -> None:
        headless.result = await run_screens(switcher, first_screen, screens.keys.problems)
        screens.draw()

    screens = ScreenManager(keys or Keymap(), theme, clock)
    async with open_supervisor() as supervisor, open_tasks() as tasks:
        switcher = SessionSwitcher(
            screens, launcher, supervisor, is_viewer=False, reporter=Reporter({})
        )
        screens.display = headless = HeadlessTui(switcher, size, wait_seconds)
        tasks.start_soon(run)
        tasks.start_soon(screens.redraw_loop)
        yield headless


def in_colour(frame: Frame, theme: Theme) -> str:
    """Return the frame as text with true-colour escape sequences."""
    return "\n".join("".join(_coloured(span, theme) for span in line) for line in frame.lines)


def _coloured(span: TextSpan, theme: Theme) -> str:
    style = span.style
    effects = {1: style.bold, 3: style.italic, 4: style.underline, 9: style.strike}
    codes = [*(code for code, on in effects.items() if on), 38, 2, *theme.rgb(style.fg)]
    codes += [48, 2, *theme.rgb(style.bg)] if style.bg else []
    return f"\x1b[{';'.join(map(str, codes))}m{span.text}\x1b[0m" if span.text else ""
