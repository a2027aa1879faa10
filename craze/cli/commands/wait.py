"""`craze wait`: follow one turn of a running session, and print its result."""

from functools import partial
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.machine import MachineFlag, chosen_locator
from craze.cli.flags.waiting import (
    NO_CHECK_FLAGS,
    NO_RESULT_FLAGS,
    CheckFlags,
    ResultFlags,
    SessionId,
)
from craze.cli.session_command import open_follow_context, print_result
from craze.client.find import checked_id
from craze.client.follow.handles import Handle, parse_handle
from craze.client.follow.wait_cancel_stop import wait_for_result
from craze.errors import UsageError

From = Annotated[
    str | None,
    Parameter(name="--from", help="Follow, and own, this turn or prompt.", metavar="HANDLE"),
]


async def wait(
    session: SessionId,
    /,
    *,
    handle: From = None,
    result: ResultFlags = NO_RESULT_FLAGS,
    checking: CheckFlags = NO_CHECK_FLAGS,
    machine: MachineFlag = None,
) -> int:
    wanted, target, characters = checked_id(session), _checked(handle), result.characters()
    async with open_follow_context(
        chosen_locator(machine), result.seconds(), json=result.json
    ) as context:
        context.check = checking.wanted()
        outcome = partial(wait_for_result, context, wanted, target)
        return await print_result(
            context, outcome, characters, json=result.json, prefix="craze wait"
        )


def _checked(text: str | None) -> Handle | None:
    try:
        return None if text is None else parse_handle(text)
    except ValueError:
        raise UsageError("--from must be a handle, as a result's next: line gives it") from None
