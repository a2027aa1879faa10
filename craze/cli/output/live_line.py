"""One line on a terminal's stderr that shows a wait going on, and is gone when it ends."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import trio

from actors import open_tasks
from craze.system.stdio import STDERR, write_all
from craze.system.terminal_text import row_text
from craze.system.units import duration

_TICK_SECONDS = 0.25
_ERASE = "\r\x1b[K"
_ERASE_SECONDS = 0.5


@asynccontextmanager
async def live_line(activity: Callable[[], str]) -> AsyncIterator[None]:
    line = _Line(activity)
    try:
        async with open_tasks() as tasks:
            if os.isatty(STDERR) and os.environ.get("TERM") != "dumb":
                tasks.start_soon(line.keep_drawn)
            yield
    finally:
        with trio.move_on_after(_ERASE_SECONDS, shield=True), suppress(OSError):
            await line.show("")


class _Line:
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
        """A background job must not write over the shell's prompt."""
        if text != self._shown and os.tcgetpgrp(STDERR) == os.getpgrp():
            self._shown = text
            await write_all(STDERR, _ERASE + text)
