"""Hold a script until a test lets it go on, by writing one byte to a FIFO."""

import os
import threading
import time
from functools import cache

from craze.fake_agent import variables


@cache
def _reader(fifo: str) -> int:
    # Never closed, so a byte that comes early waits. Also a writer, so there is no end of file.
    return os.open(fifo, os.O_RDWR | os.O_NONBLOCK)


def wait_for_byte(fifo: str, cancelled: threading.Event | None = None) -> None:
    while not (cancelled and cancelled.is_set()):
        try:
            os.read(_reader(fifo), 1)
            return
        except BlockingIOError:
            time.sleep(0.01)


def step(seconds: float, turn_number: int = 1, cancelled: threading.Event | None = None) -> None:
    """Take one step: as long as `CRAZE_FAKE_GATE` or `CRAZE_FAKE_STEP` says, else `seconds`."""
    if fifo := variables.get("GATE"):
        wait_for_byte(fifo, cancelled)
    else:
        (cancelled or threading.Event()).wait(variables.step_seconds(turn_number, seconds))
