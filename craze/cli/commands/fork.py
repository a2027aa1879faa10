"""`craze fork`: start a session from a copy of another's files and conversation."""

from dataclasses import replace
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from craze.cli.commands.new import create, placed_call
from craze.cli.flags.checks import checked_title, exclusive
from craze.cli.flags.launch import NO_START_FLAGS, StartFlags, Title
from craze.cli.flags.machine import chosen_locator, chosen_machine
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
from craze.cli.session_command import open_follow_context, print_result, print_start
from craze.cli.stderr import say
from craze.client.follow.hub_task import submit_task
from craze.client.follow.send import start_and_follow, start_only
from craze.errors import UsageError
from craze.fleet.sessions import read_fleet
from craze.tasks.fork import ForkOptions, plan_fork

_PREFIX = "craze fork"

Name = Annotated[str | None, Parameter(help="The name of the fork's worktree.", metavar="NAME")]
InPlace = Annotated[bool, Parameter(help="Work in the old session's directory, not in a copy.")]
Turn = Annotated[
    int | None, Parameter(help="Start from the files and conversation after turn N.", metavar="N")
]


async def fork(
    session: SessionId,
    /,
    *words: Words,
    wait: Wait = False,
    worktree: Name = None,
    in_place: InPlace = False,
    turn: Turn = None,
    title: Title = None,
    start: StartFlags = NO_START_FLAGS,
    source: PromptFlags = NO_PROMPT_FLAGS,
    result: ResultFlags = NO_RESULT_FLAGS,
    checking: CheckFlags = NO_CHECK_FLAGS,
) -> int:
    exclusive(worktree=worktree is not None, in_place=in_place)
    exclusive(turn=turn is not None, in_place=in_place)
    check, characters, json = checking.wanted(), result.characters(), result.json
    if not wait and (characters or result.timeout is not None):
        raise UsageError("--timeout and --max-message need --wait")
    spec = replace(start.spec(), unattended=wait, worktree=worktree)
    async with open_follow_context(chosen_locator(None), result.seconds(), json=json) as context:
        has_task = words or source != NO_PROMPT_FLAGS
        task = await read_prompt(words, source, context.deadline, _PREFIX) if has_task else ""
        options = ForkOptions(
            spec=spec, title=checked_title(title), task=task, in_place=in_place, turn=turn
        )
        plan = await plan_fork(read_fleet().find(session), options)
        for note in plan.notes:
            say(note, _PREFIX)
        new, text = plan.new, plan.prompt
        context.check = check
        if wait:
            outcome = partial(start_and_follow, context, new, text)
            return await print_result(context, outcome, characters, json=json, prefix=_PREFIX)
        if check:
            return await print_start(context, await start_only(context, new, text), json=json)
        if json:  # A receipt, since the JSON of plain `craze new` has other names.
            machine = chosen_machine(None)
            call = await placed_call(machine, new.directory, new.spec, new.title, text)
            receipt = await submit_task(context, machine, replace(call, keep_default=True))
            return await print_start(context, receipt, json=True)
    return await create(new.directory, new.spec, new.title, text, as_json=False, keep_default=True)
