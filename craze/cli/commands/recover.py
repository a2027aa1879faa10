"""`craze recover`: go on with the sessions that a reboot or a crash cut off."""

from typing import Annotated

from cyclopts import Parameter

from craze.cli.commands.delete import JsonLines, print_outcome
from craze.cli.output.json_lines import json_line
from craze.cli.session_command import SessionOutcome
from craze.cli.several_sessions import Ids, collect_failures
from craze.cli.stderr import say
from craze.errors import Failure, UsageError
from craze.fleet.sessions import KnownSession, described, read_fleet
from craze.system.stdio import write_stdout
from craze.tasks.recover import (
    RecoveryOutcome,
    recover_each,
    resume_deferred_work,
    save_missing_rows,
    sessions_to_recover,
)

_PREFIX = "craze recover"


async def recover(
    *ids: Ids,
    all: Annotated[bool, Parameter(help="Every interrupted session, in place of ids.")] = False,
    json: JsonLines = False,
) -> None:
    async def report(session: KnownSession, outcome: RecoveryOutcome) -> None:
        if json:
            status = outcome.replace(" ", "_")
            await write_stdout(json_line(SessionOutcome(status, session.id, session.short)))
        else:
            await print_outcome(session, outcome, json=False)

    if ids and all:
        raise UsageError("give ids or --all, not both")
    with collect_failures(_PREFIX) as failures:
        save_missing_rows(failures.append)
        fleet = read_fleet()
        sessions = [*{each.id: each for each in map(fleet.find, ids)}.values()]
        sessions = sessions or await sessions_to_recover(fleet)
        if sessions and not (ids or all):
            raise UsageError(f"give --all, or any of {described(sessions)}")
        if not sessions:
            say("no session is interrupted", _PREFIX)
        try:
            await resume_deferred_work()
        except Failure as failure:
            failures.append(failure)
        await recover_each(sessions, report, failures.append, tries_limited=bool(ids))
