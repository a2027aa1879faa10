"""x"""

from craze.cli.commands.delete import Children, JsonLines, chosen, report
from craze.cli.several_sessions import Ids, Labels, collect_failures
from craze.fleet.deletion import (
    restore_session,
)
from craze.fleet.sessions import read_fleet


async def restore(
    *ids: Ids, label: Labels = (), children: Children = False, json: JsonLines = False
) -> None:
    with collect_failures("craze restore") as failures:
        found = chosen(read_fleet(), ids, label, failures.append, children=children, deleted=True)
        for session in reversed(found):
            outcome = "restored" if await restore_session(session) else "not deleted"
            await report(session, outcome, json)
