"""For a command that is given several sessions, does what it can, and names the rest."""

from collections.abc import Iterator
from contextlib import contextmanager

from craze.cli.stderr import say
from craze.errors import Failure


@contextmanager
def refusals(prefix: str) -> Iterator[list[Failure]]:
    """Each failure that the block adds gets a line. The last ends the command."""
    failures: list[Failure] = []
    try:
        yield failures
    except BaseException:
        for failure in failures:
            say(str(failure), prefix)
        raise
    for failure in failures[:-1]:
        say(str(failure), prefix)
    if failures:
        raise failures[-1]
