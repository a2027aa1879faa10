"""The real TUI without a terminal: steps go in, and frames come out."""

import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

import trio

from actors import Latest, open_supervisor, open_tasks
from craze.client.launcher import Launcher
from craze.errors import Failure
from craze.tui.display import ScreenManager
from craze.tui.frames import Frame
from craze.tui.key_script import Resize, Sleep, Step, WaitStep
from craze.tui.keymap import Keymap
from craze.tui.multiplexers.reporter import Reporter
from craze.tui.navigation import navigate
from craze.tui.options import Opening, TuiResult
from craze.tui.session_switcher import SessionSwitcher
from craze.tui.text.spans import TextSpan
from craze.tui.themes import Theme


class Stuck(Failure):
    """A wait ran out of time."""

    exit_code = 3


class HeadlessTui:
    """A display that keeps what it is given, and plays steps into the stage."""

    def __init__(self, visits: SessionSwitcher, size: tuple[int, int], patience: float) -> None:
        self.visits, self.stage, self.size = visits, visits.stage, size
        self.copied: list[str] = []
        self.result: TuiResult | None = None
        """Set once the TUI has quit."""
        self.on_frame: Callable[[Frame], None] = lambda _: None
        self._patience = patience
        self._frames = Latest(Frame())

    def draw(self, frame: Frame, theme: Theme) -> None:
        if frame.lines != self._frames.value.lines:
            self.on_frame(frame)
        self._frames.publish(frame)

    async def copy(self, text: str) -> None:
        self.copied.append(text)
        self.stage.touch()

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        yield

    async def first_screen(self) -> None:
        """So that even the shortest wait has a screen to fail on."""
        await self._frames.wait_for(
            lambda _: self.visits.current or self.stage.dialog or self.result
        )

    async def play(self, steps: Iterable[Step]) -> Frame:
        """Raises `Stuck`. Steps after the TUI has quit are dropped."""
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
                    self.stage.draw()
                case _:
                    self.stage.take([step])
                    await trio.lowlevel.checkpoint()
        self.stage.draw()
        return self.stage.frame

    async def wait(self, wait: WaitStep) -> None:
        self.stage.draw()
        with trio.move_on_after(self._patience):
            await self._frames.wait_for(lambda frame: self.result or self._holds(wait, frame))
            return self.stage.draw()  # The state can be ahead of the frame that a click lands on.
        raise Stuck(f"timed out at {wait}")

    def _holds(self, wait: WaitStep, frame: Frame) -> bool:
        seat = self.visits.current.seat if self.visits.current else None
        match wait.until:
            case "text" | "gone":
                return (wait.text in frame.text) == (wait.until == "text")
            case "copied":
                return bool(self.copied)
            case "started":
                return seat.view.phase in ("ready", "failed") if seat else bool(self.stage.dialog)
            case "card":
                return bool(seat and seat.view.card)
            case "working":
                return bool(seat and seat.view.model.running)
        return bool(seat and seat.is_idle)


@asynccontextmanager
async def open_headless(
    launcher: Launcher,
    opening: Opening,
    theme: Theme,
    size: tuple[int, int],
    *,
    patience: float = 10,
    keys: Keymap | None = None,
    clock: Callable[[], float] = time.time,
) -> AsyncIterator[HeadlessTui]:
    async def run() -> None:
        headless.result = await navigate(visits, opening, stage.keys.problems)
        stage.draw()

    stage = ScreenManager(keys or Keymap(), theme, clock)
    async with open_supervisor() as supervisor, open_tasks() as tasks:
        visits = SessionSwitcher(
            stage, launcher, supervisor, is_viewer=False, reporter=Reporter({})
        )
        stage.display = headless = HeadlessTui(visits, size, patience)
        tasks.start_soon(run)
        tasks.start_soon(stage.keep_painted)
        yield headless


def in_colour(frame: Frame, theme: Theme) -> str:
    """The frame with true-colour escape sequences."""
    return "\n".join("".join(_coloured(span, theme) for span in line) for line in frame.lines)


def _coloured(span: TextSpan, theme: Theme) -> str:
    style = span.style
    effects = {1: style.bold, 3: style.italic, 4: style.underline, 9: style.strike}
    codes = [*(code for code, on in effects.items() if on), 38, 2, *theme.rgb(style.fg)]
    codes += [48, 2, *theme.rgb(style.bg)] if style.bg else []
    return f"\x1b[{';'.join(map(str, codes))}m{span.text}\x1b[0m" if span.text else ""
