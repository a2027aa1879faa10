"""What the commands that act on several sessions share: ids or labels, and their failures."""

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
    """Yield a list for the block to add failures to, so that it can go on after each.

    At the end the last failure is raised, and the others are printed.
    """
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
