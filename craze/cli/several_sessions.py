"""What the commands that act on several sessions share: ids or labels, and their failures."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.machine import chosen_machine
from craze.cli.stderr import say
from craze.errors import Failure, UsageError
from craze.store.callers import own_session_id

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


async def sessions_labelled(
    labels: Sequence[str], machine_name: str | None, *, saved_too: bool
) -> list[str]:
    """Return the ids of the running sessions with these labels, apart from the caller's own."""
    if not (machine := chosen_machine(machine_name)).is_local:
        from craze.cli.commands.ps.remote import list_remote

        words = ["--quiet", *(f"--label={label}" for label in labels)]
        words += ["--all"] if saved_too else []
        return (await list_remote(machine, words, json=False)).split()
    from craze.fleet.selection import labelled  # These load SQLite, which ids do not need.
    from craze.fleet.sessions import read_fleet

    fleet, own = read_fleet(), own_session_id()
    found = [each for each in labelled(fleet, labels) if each != own]
    if saved_too:
        return [each.id for each in filter(None, map(fleet.get, found)) if not each.is_deleted]
    waiting = {each for each, start in fleet.waiting.items() if not start.record.withdrawn}
    live = {*fleet.running, *waiting}
    return [each for each in found if each in live]
