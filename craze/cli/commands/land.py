"""`craze land`: put sessions' work on their target branch, one after another."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from craze.cli.finishing import (
    NOT_DONE,
    Interrupted,
    Message,
    checked_message,
    print_work_result,
    say_output,
)
from craze.cli.flags.waiting import CheckFlags
from craze.cli.output.json_lines import json_line
from craze.cli.session_command import failures_as_json
from craze.cli.several_sessions import Ids
from craze.cli.signals import cancel_on_signal, fail_on_signal
from craze.cli.stderr import say
from craze.errors import UsageError
from craze.fleet.sessions import KnownSession, read_fleet
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from craze.tasks import land as landing
from craze.tasks.land import LandOptions
from craze.tasks.trial import try_landing


async def land(
    *ids: Ids,
    into: Annotated[
        str | None,
        Parameter(help="The branch to land on (default: where it started).", metavar="BRANCH"),
    ] = None,
    check: Annotated[
        str | None,
        Parameter(help="Must pass first (default: the session's, or the config's).", metavar="CMD"),
    ] = None,
    no_squash: Annotated[bool, Parameter(help="Keep the session's own commits.")] = False,
    message: Message = None,
    keep: Annotated[bool, Parameter(help="Leave the session running.")] = False,
    dry_run: Annotated[
        bool, Parameter(help="Land nothing: try the sessions together, and name who breaks it.")
    ] = False,
    json: Annotated[bool, Parameter(help="Print a line of JSON for each session.")] = False,
) -> int:
    if not ids:
        raise UsageError("ID is missing")
    if into == "":
        raise UsageError("--into needs a branch")
    wanted = CheckFlags(check=check).wanted()
    options = LandOptions(
        into=into or "",
        check=wanted.command if wanted else "",
        squash=not no_squash,
        message=checked_message(message),
        keep=keep,
    )
    async with failures_as_json(json):
        fleet = read_fleet()
        sessions = {session.id: session for session in map(fleet.find, ids)}.values()
        if dry_run:
            return await _try_together([*sessions], options, json=json)
        code = 0
        async with fail_on_signal(Interrupted()):
            for session in sessions:
                result = await landing.land(session, options, partial(say, prefix=session.short))
                code = max(code, await print_work_result(result, json=json))
        return code


async def _try_together(sessions: list[KnownSession], options: LandOptions, *, json: bool) -> int:
    async with cancel_on_signal():
        result = await try_landing(sessions, options, say)
        if json:
            await write_stdout(json_line(result))
        else:
            say_output("\n".join(each.output for each in result.problems if each.output))
            for note in result.notes:
                say(note)
            await write_stdout("".join(row_text(line, 1000) + "\n" for line in result.lines))
        return NOT_DONE if result.problems else 0
    say("interrupted; nothing was changed")
    return NOT_DONE
