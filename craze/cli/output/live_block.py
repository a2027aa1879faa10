"""Some lines on a terminal's stderr that are redrawn in place, and erased at the end."""

import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import trio

from actors import open_tasks
from craze.cli.stderr import say_line
from craze.system.processes import is_foreground
from craze.system.stdio import STDERR
from craze.system.terminal_text import cut_cells

_TICK_SECONDS = 0.25


def can_redraw() -> bool:
    return os.isatty(STDERR) and os.environ.get("TERM") != "dumb"


class LiveBlock:
    def __init__(self) -> None:
        self._shown: list[str] = []

    def say(self, line: str) -> None:
        """Print a line that stays, above the block."""
        self.draw("")
        say_line(line)

    def draw(self, text: str) -> None:
        """Replace the block. It is cut to the screen, since the cursor cannot go back past that."""
        with suppress(OSError):  # The terminal has gone, or there is none.
            columns, rows = os.get_terminal_size(STDERR)
            lines = [cut_cells(line, (columns or 80) - 1) for line in text.splitlines()]
            lines = lines[: (rows or 24) - 1]
            # A background job leaves the shell's prompt alone.
            if lines != self._shown and is_foreground(STDERR):
                up = f"\x1b[{len(self._shown)}A" if self._shown else ""
                self._shown = lines
                sys.stderr.write(f"\r{up}\x1b[J" + "".join(f"{line}\n" for line in lines))
                sys.stderr.flush()


@asynccontextmanager
async def live_block(text: Callable[[], str]) -> AsyncIterator[LiveBlock]:
    """Keep `text()` on the screen until the block ends. Without a terminal nothing is drawn."""
    block = LiveBlock()

    async def keep_drawn() -> None:
        while True:
            block.draw(text())
            await trio.sleep(_TICK_SECONDS)

    try:
        async with open_tasks() as tasks:
            if can_redraw():
                tasks.start_soon(keep_drawn)
            yield block
    finally:
        block.draw("")
