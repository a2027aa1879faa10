"""`craze update`: change a session's title, labels, star, parent or permissions."""

from dataclasses import replace
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.checks import checked_title, exclusive
from craze.cli.flags.waiting import SessionId
from craze.cli.output.json_lines import Json, json_line
from craze.errors import Failure, UsageError
from craze.fleet.details import details_of
from craze.fleet.sessions import Fleet, read_fleet
from craze.fleet.update import SessionChanges, update_session
from craze.store.metadata_rules import checked_labels
from craze.system.stdio import write_stdout
from protocol.control.launch import Permissions

_Labels = tuple[str, ...]
_Permissions = Annotated[
    Permissions | None, Parameter(help="What it may do from now on.", metavar="NAME")
]


async def update(
    session: SessionId,
    /,
    *,
    title: Annotated[str | None, Parameter(help="Give it this title.", metavar="TEXT")] = None,
    add_label: Annotated[_Labels, Parameter(help="Repeatable.", metavar="LABEL")] = (),
    remove_label: Annotated[_Labels, Parameter(help="Repeatable.", metavar="LABEL")] = (),
    star: Annotated[bool, Parameter(help="Star it. The index never drops it.")] = False,
    no_star: Annotated[bool, Parameter(name=["--no-star", "--unstar"], help="Undo that.")] = False,
    parent: Annotated[str | None, Parameter(help="Make it a child of this.", metavar="ID")] = None,
    no_parent: Annotated[bool, Parameter(help="Make it nobody's child.")] = False,
    permissions: _Permissions = None,
    json: Json = False,
) -> None:
    exclusive(star=star, no_star=no_star)
    exclusive(parent=parent is not None, no_parent=no_parent)
    changes = SessionChanges(
        add_labels=checked_labels(add_label),
        remove_labels=checked_labels(remove_label),
        starred=star if star or no_star else None,
        parent="" if no_parent else parent,
        title=None if title is None else checked_title(title),
        permissions=permissions,
    )
    if changes == SessionChanges():
        raise UsageError("nothing to change; see craze update --help")
    fleet = read_fleet()
    found = fleet.find(session)
    await update_session(found, replace(changes, parent=_parent_id(fleet, changes.parent)))
    if json:
        fleet = read_fleet()
        await write_stdout(json_line(await details_of(fleet, fleet.find(found.id))))
    else:
        await write_stdout(f"updated {found.short}\n")


def _parent_id(fleet: Fleet, wanted: str | None) -> str | None:
    if not wanted:
        return wanted
    if (parent := fleet.find(wanted)).is_deleted:
        raise Failure(f"session {parent.short} is deleted, so it cannot be a parent")
    return parent.id
