"""Where the warnings of a session go when it runs in a command's own process."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _Forwarder(logging.Handler):
    def __init__(self, take: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._take = take

    def emit(self, record: logging.LogRecord) -> None:
        self._take(self.format(record))


@contextmanager
def diagnostics_to(take: Callable[[str], None]) -> Iterator[None]:
    handler = _Forwarder(take)
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
