"""`craze delete`: stop sessions and hide them.

`restore` and `purge` choose their sessions, and report on them, with the functions here.
"""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from craze.cli.output.json_lines import json_line
from craze.cli.several_sessions import Ids, Labels, check_ids_or_labels, collect_failures
from craze.cli.stderr import say
from craze.client.auto_purge import purge_expired_if_due
from craze.errors import Failure
from craze.fleet.deletion import (
    OnRefused,
    deepest_first,
    delete_sessions,
    with_descendants,
)
from craze.fleet.selection import labelled
from craze.fleet.sessions import Fleet, KnownSession, read_fleet
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text

Children = Annotated[bool, Parameter(help="Their descendants too.")]
JsonLines = Annotated[bool, Parameter(help="Print a line of JSON for each session.")]


async def delete(
    *ids: Ids, label: Labels = (), children: Children = False, json: JsonLines = False
) -> None:
    async def on_deleted(session: KnownSession, is_new: bool) -> None:
        await print_outcome(session, "deleted" if is_new else "already deleted", json)

    fleet = read_fleet()
    with collect_failures("craze delete") as failures:
        sessions = choose_sessions(
            fleet, ids, label, failures.append, children=children, deleted=False
        )
        await delete_sessions(fleet, sessions, on_deleted, failures.append)
    purge_expired_if_due()


def choose_sessions(
    fleet: Fleet,
    ids: Sequence[str],
    labels: Sequence[str],
    on_refused: OnRefused,
    *,
    children: bool,
    deleted: bool | None,
) -> list[KnownSession]:
    """Find the sessions that the ids or labels name, children before their parents.

    A label matches only deleted sessions if `deleted` is True, only the others if it is False, and
    both if it is None.
    """
    check_ids_or_labels(ids, labels)
    if children or labels:
        fleet.add_all_journaled()
    named = []
    for each in ids:
        try:
            named.append(fleet.find(each, deleted=deleted))
        except Failure as failure:
            on_refused(failure)
    if labels:
        found = filter(None, map(fleet.get, labelled(fleet, labels)))
        if not (named := [each for each in found if deleted in (None, each.is_deleted)]):
            say("no sessions match")
    return with_descendants(fleet, named) if children else deepest_first(fleet, named)


async def print_outcome(
    session: KnownSession, outcome: str, json: bool, removed: Sequence[str] | None = None
) -> None:
    """Print one line on what happened to a session."""
    if json:
        document = {"id": session.id, "name": session.title, "status": outcome.replace(" ", "_")}
        await write_stdout(
            json_line(document if removed is None else {**document, "removed": removed})
        )
    else:
        title = f" ({row_text(session.title, 48)})" if session.title else ""
        what = f": {', '.join(removed)}" if removed else ""
        await write_stdout(row_text(f"{outcome} {session.short}{title}{what}", 1000) + "\n")
