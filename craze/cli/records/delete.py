"""`craze delete` and `craze restore`: hide sessions, and bring them back."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from craze.cli.output.json_lines import json_line
from craze.errors import UsageError
from craze.fleet.deletion import (
    deepest_first,
    delete_session,
    refuse_unless_removable,
    restore_session,
    with_descendants,
)
from craze.fleet.sessions import Fleet, Session, read_fleet
from craze.store.callers import own_session_id
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text

Ids = Annotated[str, Parameter(name="ID", help="Sessions' ids, as `craze ps` shows them.")]
Children = Annotated[bool, Parameter(help="Their descendants too.")]
JsonLines = Annotated[bool, Parameter(help="Print a line of JSON for each session.")]


async def delete(*ids: Ids, children: Children = False, json: JsonLines = False) -> None:
    fleet = read_fleet()
    sessions = chosen(fleet, ids, children)
    refuse_unless_removable(fleet, sessions, own_session_id())
    for session in sessions:
        outcome = "deleted" if await delete_session(session) else "already deleted"
        await report(session, outcome, json)


async def restore(*ids: Ids, children: Children = False, json: JsonLines = False) -> None:
    for session in reversed(chosen(read_fleet(), ids, children, deleted=True)):
        await report(session, "restored" if await restore_session(session) else "not deleted", json)


def chosen(
    fleet: Fleet, ids: Sequence[str], children: bool, *, deleted: bool | None = False
) -> list[Session]:
    """Children before their parents. One id that is wrong refuses them all."""
    if not ids:
        raise UsageError("ID is missing")
    named = [fleet.find(each, deleted=deleted) for each in ids]
    if not children:
        return deepest_first(fleet, named)
    fleet.add_all_journaled()
    return with_descendants(fleet, named)


async def report(
    session: Session, outcome: str, json: bool, removed: Sequence[str] | None = None
) -> None:
    if json:
        told = {"id": session.id, "name": session.title, "status": outcome.replace(" ", "_")}
        await write_stdout(json_line(told if removed is None else {**told, "removed": removed}))
    else:
        title = f" ({row_text(session.title, 48)})" if session.title else ""
        what = f": {', '.join(removed)}" if removed else ""
        await write_stdout(row_text(f"{outcome} {session.short}{title}{what}", 1000) + "\n")
