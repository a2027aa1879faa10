"""Prints craze's own lines on stderr, and forwards the log of a session in this process."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

from craze.system.terminal_text import strip_controls

OnLine: TypeAlias = Callable[[str], None]


def say(text: str, prefix: str = "craze") -> None:
    """Print `prefix: text` as one line."""
    say_line(f"{prefix}: {text}")


def say_line(line: str) -> None:
    """Print one line, without control codes, since it may quote an agent.

    A closed terminal is no error.
    """
    first, *rest = strip_controls(line).splitlines() or [""]
    with suppress(OSError):
        parts = (first, *filter(None, map(str.strip, rest)))
        print(*parts, sep=" · ", file=sys.stderr, flush=True)


def say_timed(line: str) -> None:
    """Print one line after the time of day, for a command that serves until it is stopped."""
    say_line(f"{time.strftime('%H:%M:%S')} {line}")


class _Forwarder(logging.Handler):
    def __init__(self, warning: OnLine, chatter: OnLine) -> None:
        super().__init__()
        self._warning, self._chatter = warning, chatter

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._warning(self.format(record))
        else:
            self._chatter(record.getMessage())


@contextmanager
def diagnostics_to(warning: OnLine, chatter: OnLine = lambda _: None) -> Iterator[None]:
    """Forward the log while the block runs.

    `warning` gets what the user should know, and `chatter` gets the rest, such as the agent's
    stderr.
    """
    handler = _Forwarder(warning, chatter)
    logging.getLogger("craze").setLevel(logging.INFO)
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
