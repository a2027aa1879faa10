"""Naming several sessions: by their ids, or by a label."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from cyclopts import Parameter

from craze.cli.stderr import say
from craze.errors import Failure, UsageError

Ids = Annotated[str, Parameter(name="ID", help="Sessions' ids, titles or worktree names.")]
Labels = Annotated[
    tuple[str, ...],
    Parameter(
        name="--label", help="All with this label, in place of ids. Repeatable.", metavar="L"
    ),
]


def check_ids_or_labels(ids: Sequence[str], labels: Sequence[str]) -> None:
    if not (ids or labels):
        raise UsageError("ID is missing")
    if ids and labels:
        raise UsageError("give ids or --label, not both")


@contextmanager
def collect_failures(prefix: str) -> Iterator[list[Failure]]:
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
