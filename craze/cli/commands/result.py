"""`craze result`: print a turn's result, of a running or an ended session. It never waits."""

import math
from functools import partial
from typing import Annotated

import trio
from cyclopts import Parameter

from craze.cli.any_machine import MachineFlag
from craze.cli.flags.machine import chosen_locator
from craze.cli.flags.waiting import ResultFlags, SessionId
from craze.cli.output.json_lines import Json
from craze.cli.session_command import open_follow_context, print_result
from craze.client.find import checked_id
from craze.client.follow.context import FollowContext, FollowFailed
from craze.client.follow.results import Result, bare_result, result_from_stored
from craze.client.follow.wait_cancel_stop import read_result
from craze.errors import Failure, UsageError
from protocol.control.results import ResultQuery

Turn = Annotated[int | None, Parameter(help="This turn's, and not the newest.", metavar="N")]
MaxMessage = Annotated[
    int | None, Parameter(help="Print at most this many characters of the reply.", metavar="N")
]


async def result(
    session: SessionId,
    /,
    *,
    turn: Turn = None,
    max_message: MaxMessage = None,
    json: Json = False,
    machine: MachineFlag = None,
) -> int:
    if turn is not None and not 0 < turn < 2**63:
        raise UsageError("--turn must be a turn's number, from 1")
    wanted, characters = checked_id(session), ResultFlags(max_message=max_message).characters()
    async with open_follow_context(chosen_locator(machine), math.inf, json=json) as context:
        outcome = partial(_find, context, wanted, turn or 0)
        return await print_result(context, outcome, characters, json=json, prefix="craze result")


async def _find(context: FollowContext, wanted: str, number: int) -> Result:
    is_local, found = not context.locator.flags, None
    try:
        found = await read_result(context, wanted, number)
    except FollowFailed:
        if context.address or not is_local:  # The records may still know the session.
            raise
    if found is None and is_local:
        found = await _from_records(context, wanted, number)
    if found is None and (number or context.live is None):
        what = f"of turn {number}" if number else "stored"
        raise Failure(f"session {context.followed.short} has no result {what}")
    return found or bare_result(context.followed, "idle")


async def _from_records(context: FollowContext, wanted: str, number: int) -> Result | None:
    """Read the result from this machine's stored results and journals."""
    from craze.fleet.results import recorded_result
    from craze.fleet.sessions import read_fleet

    fleet = read_fleet()
    session = fleet.find(wanted)
    context.note_session(session.id)
    find = partial(recorded_result, fleet, session, ResultQuery(number=number))
    found = await trio.to_thread.run_sync(find, abandon_on_cancel=True)
    return result_from_stored(context.followed, found) if found else None
