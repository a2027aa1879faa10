"""`craze restore`: bring deleted sessions back."""

from craze.cli.commands.delete import Children, JsonLines, choose_sessions, print_outcome
from craze.cli.several_sessions import Ids, Labels, collect_failures
from craze.fleet.deletion import (
    restore_session,
)
from craze.fleet.sessions import read_fleet


async def restore(
    *ids: Ids, label: Labels = (), children: Children = False, json: JsonLines = False
) -> None:
    with collect_failures("craze restore") as failures:
        found = choose_sessions(
            read_fleet(), ids, label, failures.append, children=children, deleted=True
        )
        for session in reversed(found):
            outcome = "restored" if await restore_session(session) else "not deleted"
            await print_outcome(session, outcome, json)
