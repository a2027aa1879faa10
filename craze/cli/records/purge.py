"""`craze purge`: remove sessions for good."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from craze.cli.records.delete import Children, Ids, JsonLines, chosen, report
from craze.cli.report import say
from craze.errors import UsageError
from craze.fleet.deletion import refuse_unless_removable
from craze.fleet.purging import purge_sessions
from craze.fleet.sessions import read_fleet
from craze.store.callers import own_session_id, require_no_limit

_say = partial(say, prefix="craze purge")


async def purge(
    *ids: Ids,
    deleted: Annotated[bool, Parameter(help="Every deleted session, in place of ids.")] = False,
    children: Children = False,
    force: Annotated[bool, Parameter(help="Also lose uncommitted and unmerged work.")] = False,
    json: JsonLines = False,
) -> None:
    if deleted and (ids or children):
        raise UsageError("--deleted takes neither ids nor --children")
    require_no_limit("purge")
    fleet = read_fleet()
    if deleted:
        fleet.add_all_journaled()
        if not (ids := tuple(id for id, each in fleet.sessions.items() if each.is_deleted)):
            return _say("no deleted sessions")
    sessions = chosen(fleet, ids, children, deleted=None)
    refuse_unless_removable(fleet, sessions, own_session_id())
    await purge_sessions(
        sessions,
        lambda session, removed: report(session, "purged", json, removed),
        _say,
        force=force,
    )
