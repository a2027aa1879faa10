"""The line on a terminal's stderr that shows how long a command has waited, and for what."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import trio

from actors import open_tasks
from craze.cli.output.live_block import can_redraw
from craze.system.processes import is_foreground
from craze.system.stdio import STDERR, write_all
from craze.system.terminal_text import row_text
from craze.system.units import duration

_TICK_SECONDS = 0.25
_ERASE = "\r\x1b[K"
_ERASE_SECONDS = 0.5


@asynccontextmanager
async def live_line(activity: Callable[[], str]) -> AsyncIterator["LiveLine"]:
    """Show the time waited and the `activity` on one line of a terminal, until the block ends."""
    line = LiveLine(activity)
    try:
        async with open_tasks() as tasks:
            if can_redraw():
                tasks.start_soon(line.keep_drawn)
            yield line
    finally:
        with trio.move_on_after(_ERASE_SECONDS, shield=True), suppress(OSError):
            await line.show("")


class LiveLine:
    def __init__(self, activity: Callable[[], str]) -> None:
        self._activity = activity
        self._shown = ""

    async def keep_drawn(self) -> None:
        start = trio.current_time()
        with suppress(OSError):  # The terminal has gone, or is not ours.
            while True:
                await trio.sleep(_TICK_SECONDS)
                elapsed = int(trio.current_time() - start)
                text = f"{duration(elapsed) if elapsed else '0s'} · {self._activity()}"
                await self.show(row_text(text, (os.get_terminal_size(STDERR).columns or 80) - 1))

    async def show(self, text: str) -> None:
        """Replace the line. A background job draws nothing, to spare the shell's prompt."""
        if text != self._shown and is_foreground(STDERR):
            self._shown = text
            await write_all(STDERR, _ERASE + text)
