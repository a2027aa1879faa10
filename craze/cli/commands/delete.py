"""`craze delete` and `craze restore`: hide sessions, and bring them back."""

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
    async def on_deleted(session: KnownSession, is_news: bool) -> None:
        await report(session, "deleted" if is_news else "already deleted", json)

    fleet = read_fleet()
    with collect_failures("craze delete") as failures:
        sessions = chosen(fleet, ids, label, failures.append, children=children, deleted=False)
        await delete_sessions(fleet, sessions, on_deleted, failures.append)
    purge_expired_if_due()


def chosen(
    fleet: Fleet,
    ids: Sequence[str],
    labels: Sequence[str],
    on_refused: OnRefused,
    *,
    children: bool,
    deleted: bool | None,
) -> list[KnownSession]:
    """Children before their parents. Unless it is None, `deleted` says which a label means."""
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


async def report(
    session: KnownSession, outcome: str, json: bool, removed: Sequence[str] | None = None
) -> None:
    if json:
        told = {"id": session.id, "name": session.title, "status": outcome.replace(" ", "_")}
        await write_stdout(json_line(told if removed is None else {**told, "removed": removed}))
    else:
        title = f" ({row_text(session.title, 48)})" if session.title else ""
        what = f": {', '.join(removed)}" if removed else ""
        await write_stdout(row_text(f"{outcome} {session.short}{title}{what}", 1000) + "\n")
