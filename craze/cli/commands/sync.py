"""`craze sync`: bring the target's new commits into a session's worktree."""

from functools import partial

from craze.cli.finishing import Interrupted, Message, checked_message, print_work_result
from craze.cli.flags.waiting import SessionId
from craze.cli.output.json_lines import Json
from craze.cli.session_command import failures_as_json
from craze.cli.signals import fail_on_signal
from craze.cli.stderr import say
from craze.fleet.sessions import read_fleet
from craze.tasks import sync as syncing


async def sync(session: SessionId, /, *, message: Message = None, json: Json = False) -> int:
    async with failures_as_json(json):
        text, found = checked_message(message), read_fleet().find(session)
        async with fail_on_signal(Interrupted()):
            result = await syncing.sync(found, partial(say, prefix=found.short), message=text)
            return await print_work_result(result, json=json)
