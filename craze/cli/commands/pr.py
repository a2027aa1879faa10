"""`craze pr`: push a session's work, and open or update its pull request."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from craze.cli.finishing import Interrupted, print_work_result
from craze.cli.flags.waiting import SessionId
from craze.cli.output.json_lines import Json
from craze.cli.session_command import failures_as_json
from craze.cli.signals import fail_on_signal
from craze.cli.stderr import say
from craze.fleet.sessions import read_fleet
from craze.tasks.pull_request import open_pull_request


async def pr(
    session: SessionId,
    /,
    *,
    draft: Annotated[bool, Parameter(help="Open it as a draft.")] = False,
    json: Json = False,
) -> int:
    async with failures_as_json(json):
        found = read_fleet().find(session)
        async with fail_on_signal(Interrupted()):
            result = await open_pull_request(found, partial(say, prefix=found.short), draft=draft)
            return await print_work_result(result, json=json)
