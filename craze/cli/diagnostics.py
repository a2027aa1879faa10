"""Where a session's log goes when it runs in a command's own process."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Take: TypeAlias = Callable[[str], None]


class _Forwarder(logging.Handler):
    def __init__(self, warning: Take, chatter: Take) -> None:
        super().__init__()
        self._warning, self._chatter = warning, chatter

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._warning(self.format(record))
        else:
            self._chatter(record.getMessage())


@contextmanager
def diagnostics_to(warning: Take, chatter: Take = lambda _: None) -> Iterator[None]:
    """`warning` gets what the user should know, and `chatter` such as the agent's stderr."""
    handler = _Forwarder(warning, chatter)
    logging.getLogger("craze").setLevel(logging.INFO)
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
