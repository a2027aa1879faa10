"""`craze send`: give a session its next prompt, loading it again if it has ended."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from craze.cli.any_machine import MachineFlag
from craze.cli.flags.checks import local_directory
from craze.cli.flags.machine import chosen_locator
from craze.cli.flags.prompt_source import read_prompt
from craze.cli.flags.waiting import (
    NO_CHECK_FLAGS,
    NO_PROMPT_FLAGS,
    NO_RESULT_FLAGS,
    CheckFlags,
    PromptFlags,
    ResultFlags,
    SessionId,
    Wait,
    Words,
)
from craze.cli.session_command import open_follow_context, print_receipt, print_result
from craze.client.find import checked_id
from craze.client.follow.send import send_and_follow, send_only
from craze.errors import UsageError

_PREFIX = "craze send"
MovedTo = Annotated[
    str | None,
    Parameter(name=["--dir", "-C"], help="Where its project has been moved to.", metavar="DIR"),
]


async def send(
    session: SessionId,
    /,
    *words: Words,
    wait: Wait = False,
    directory: MovedTo = None,
    source: PromptFlags = NO_PROMPT_FLAGS,
    result: ResultFlags = NO_RESULT_FLAGS,
    checking: CheckFlags = NO_CHECK_FLAGS,
    machine: MachineFlag = None,
) -> int:
    wanted, characters, json = checked_id(session), result.characters(), result.json
    if result.max_message is not None and not wait:
        raise UsageError("--max-message needs --wait")
    if directory is not None and machine is not None:
        raise UsageError("--dir moves only a session of this machine")
    check, moved_to = checking.wanted(), None if directory is None else local_directory(directory)
    async with open_follow_context(chosen_locator(machine), result.seconds(), json=json) as context:
        context.check = check
        text = await read_prompt(words, source, context.deadline, _PREFIX)
        if moved_to is not None:
            wanted = await _moved(wanted, moved_to)
        if wait:
            outcome = partial(send_and_follow, context, wanted, text)
            return await print_result(context, outcome, characters, json=json, prefix=_PREFIX)
        return await print_receipt(context, await send_only(context, wanted, text), json=json)


async def _moved(wanted: str, directory: str) -> str:
    """Point a session at its project's new directory, and return its whole id."""
    from craze.fleet.move import move_session
    from craze.fleet.sessions import read_fleet

    await move_session(session := read_fleet().find(wanted), directory)
    return session.id
