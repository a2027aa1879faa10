"""`craze wait`: follow the turn of one session or of several, and print each result."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from craze.cli.any_machine import MachineFlag
from craze.cli.flags.checks import exclusive
from craze.cli.flags.machine import chosen_locator
from craze.cli.flags.waiting import NO_CHECK_FLAGS, NO_RESULT_FLAGS, CheckFlags, ResultFlags
from craze.cli.output.live_line import live_line
from craze.cli.session_command import (
    failure_json,
    open_follow_context,
    print_known_result,
    print_out,
    print_result,
)
from craze.cli.several_sessions import Ids, Labels, check_ids_or_labels, sessions_labelled
from craze.cli.stderr import say
from craze.client.find import checked_id
from craze.client.follow.context import FollowContext
from craze.client.follow.handles import Handle, parse_handle
from craze.client.follow.results import Result
from craze.client.follow.wait_cancel_stop import wait_for_result
from craze.client.follow.wait_for_many import wait_for_many, whole_ids
from craze.errors import Failure, UsageError
from craze.system.terminal_text import row_text
from craze.system.units import listed

_PREFIX = "craze wait"
From = Annotated[
    str | None,
    Parameter(name="--from", help="Follow, and own, this turn or prompt.", metavar="HANDLE"),
]


async def wait(
    *ids: Ids,
    label: Labels = (),
    any_: Annotated[bool, Parameter(name="--any", help="End at the first result.")] = False,
    all_: Annotated[bool, Parameter(name="--all", help="Wait for each (the default).")] = False,
    handle: From = None,
    result: ResultFlags = NO_RESULT_FLAGS,
    checking: CheckFlags = NO_CHECK_FLAGS,
    machine: MachineFlag = None,
) -> int:
    check_ids_or_labels(ids, label)
    exclusive(any_=any_, all_=all_)
    wanted, target, characters = [*map(checked_id, ids)], _checked(handle), result.characters()
    if target and len(wanted) != 1:
        raise UsageError("--from names a turn of one session: give one id")
    async with open_follow_context(
        chosen_locator(machine), result.seconds(), json=result.json
    ) as context:
        context.check = checking.wanted()
        if target or (len(wanted) == 1 and not (any_ or all_)):
            outcome = partial(wait_for_result, context, wanted[0], target)
            return await print_result(
                context, outcome, characters, json=result.json, prefix=_PREFIX
            )
        sessions = await whole_ids(context, wanted or await _labelled(label, machine))
        return await _print_each(context, sessions, result, first_only=any_)


async def _print_each(
    shared: FollowContext, sessions: Sequence[str], flags: ResultFlags, *, first_only: bool
) -> int:
    """Print the results as they come, and return the highest of their exit codes."""
    codes: list[int] = []

    async def report(context: FollowContext, outcome: Result | Failure) -> None:
        await line.show("")
        if isinstance(outcome, Failure):
            if flags.json:
                await print_out(context, failure_json(outcome, context.followed.session))
            say(f"{context.followed.short}: {outcome}", _PREFIX)
            codes.append(outcome.exit_code)
            return
        if not flags.json:
            gap = "\n" if codes else ""
            await print_out(context, f"{gap}==> {row_text(outcome.short)} <==\n")
        characters = flags.characters()
        codes.append(
            await print_known_result(context, outcome, characters, json=flags.json, prefix=_PREFIX)
        )

    async with live_line(lambda: f"{len(codes)} of {len(sessions)} have ended") as line:
        await wait_for_many(shared, sessions, report, first_only=first_only)
    return max(codes)


async def _labelled(labels: Sequence[str], machine: str | None) -> list[str]:
    if not (found := await sessions_labelled(labels, machine, saved_too=True)):
        raise Failure(f"no session is labelled {listed(labels)}")
    return found


def _checked(text: str | None) -> Handle | None:
    try:
        return None if text is None else parse_handle(text)
    except ValueError:
        raise UsageError("--from must be a handle, as a result's next: line gives it") from None
