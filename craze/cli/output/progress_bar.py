"""A progress bar on stderr. It appears only if the job is slow, and is erased at its end."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from craze.cli.output.live_block import LiveBlock, can_redraw
from craze.cli.stderr import say

DELAY_SECONDS = 0.5
_CELLS = 24


@contextmanager
def progress_bar(label: str, prefix: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes the bytes done and their total.

    A total of 0 means that the job waits for another craze. If stderr is no terminal, one line is
    printed in place of the bar.
    """
    began, shown = time.monotonic(), False
    block, can_draw = LiveBlock(), can_redraw()

    def update(done: int, total: int) -> None:
        nonlocal shown
        if time.monotonic() - began < DELAY_SECONDS:
            return
        waiting = f"{label}: waiting for another craze"
        if can_draw:
            block.draw(f"{label} {bar(done, total)}" if total else waiting)
        elif not shown:
            say(f"{label} {total / 1e6:,.0f} MB" if total else waiting, prefix)
        shown = True

    try:
        yield update
    finally:
        block.draw("")


def bar(done: int, total: int) -> str:
    filled = _CELLS * done // total
    cells = "█" * filled + "░" * (_CELLS - filled)
    return f"{cells} {done / total:4.0%} of {total / 1e6:,.0f} MB"
