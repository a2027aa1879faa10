"""A progress bar on stderr. It appears only if the job is slow, and is erased at its end."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from craze.cli.stderr import say
from craze.system.processes import is_foreground

DELAY_SECONDS = 0.5
_STDERR = 2
_CELLS = 24
_ERASE = "\r\x1b[K"


@contextmanager
def progress_bar(label: str, prefix: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function that takes the bytes done and their total.

    A total of 0 means that the job waits for another craze. If stderr is no terminal, one line is
    printed in place of the bar.
    """
    began, shown = time.monotonic(), False
    can_draw = os.isatty(_STDERR) and os.environ.get("TERM") != "dumb"

    def update(done: int, total: int) -> None:
        nonlocal shown
        if time.monotonic() - began < DELAY_SECONDS:
            return
        waiting = f"{label}: waiting for another craze"
        if can_draw:
            _draw(f"{label} {bar(done, total)}" if total else waiting)
        elif not shown:
            say(f"{label} {total / 1e6:,.0f} MB" if total else waiting, prefix)
        shown = True

    try:
        yield update
    finally:
        if shown and can_draw:
            _draw("")


def bar(done: int, total: int) -> str:
    filled = _CELLS * done // total
    cells = "█" * filled + "░" * (_CELLS - filled)
    return f"{cells} {done / total:4.0%} of {total / 1e6:,.0f} MB"


def _draw(text: str) -> None:
    with suppress(OSError):
        if is_foreground(_STDERR):  # A background job leaves the prompt alone.
            width = (os.get_terminal_size(_STDERR).columns or 80) - 1
            print(_ERASE + text[:width], end="", file=sys.stderr, flush=True)
