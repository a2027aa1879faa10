"""`craze new`: start a session in the background, reopen one, or give one a task and wait.

A session with a task to follow is started by `start_task`. The hub starts or reopens the others,
and all that may have to wait: for other sessions, for a free slot, or to be landed.
"""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import fields, replace
from functools import partial
from typing import Annotated, TypeAlias

from cyclopts import Parameter

from craze.agents.providers import refuse_launch, resolve_provider
from craze.cli.any_machine import MachineFlag
from craze.cli.flags.checks import checked_title, exclusive, flag_name, local_directory
from craze.cli.flags.launch import (
    NO_START_FLAGS,
    NO_WORKTREE_FLAGS,
    Directory,
    StartFlags,
    Title,
    WorktreeFlags,
)
from craze.cli.flags.machine import (
    PoolFlag,
    checked_pool,
    chosen_locator,
    chosen_machine,
    machine_to_start_on,
    say_what_is_not_carried,
)
from craze.cli.flags.prompt_source import read_prompt
from craze.cli.flags.waiting import (
    NO_CHECK_FLAGS,
    NO_PROMPT_FLAGS,
    NO_RESULT_FLAGS,
    CheckFlags,
    PromptFlags,
    ResultFlags,
    Wait,
    Words,
)
from craze.cli.output.json_lines import json_line
from craze.cli.session_command import open_follow_context, print_result, print_start
from craze.cli.signals import fail_on_signal
from craze.cli.stderr import say
from craze.client.find import checked_id
from craze.client.follow.hub_task import follow_submitted, submit_task, wait_again
from craze.client.follow.send import NewTask, start_and_follow, start_only
from craze.client.hub import HubRefusal, create_call, reopen_session
from craze.client.machines.machine import Machine
from craze.client.machines.remote_sessions import RemoteLocator, create_on, placed_on
from craze.client.roster.row_status import list_state
from craze.client.roster.saved import known_providers
from craze.client.trust import start_note
from craze.client.waiting import hold_of_row
from craze.errors import Failure, UsageError
from craze.store.config import load_config
from craze.store.index import index_problem, read_row_to_load
from craze.store.paths import display_path
from craze.system.ids import short_id
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text
from protocol.control.hub import MOST_AFTER, PATH_CHARS, Create, Reopened, RosterRow, TaskTerms
from protocol.control.launch import LaunchSpec
from protocol.errors import ExpectedError

_PREFIX = "craze new"
_TASK_FLAGS = ("--timeout", "--max-message", "--prompt-file", "--remove-prompt-file")
_NOT_SETTINGS = (
    "a prompt",
    "--wait",
    "--unattended",
    *_TASK_FLAGS,
    "--check",
    "--check-rounds",
    "--after",
    "--land",
)
_ONLY_UNATTENDED = (*_TASK_FLAGS, "--plan", "--ask")
_Flags: TypeAlias = StartFlags | WorktreeFlags | PromptFlags | ResultFlags | CheckFlags
Events = Annotated[
    tuple[str, ...],
    Parameter(help="Forward these events to the parent session: ci.", metavar="CLASS"),
]
After = Annotated[
    tuple[str, ...],
    Parameter(help="Start once these sessions have completed.", metavar="ID[,ID]"),
]


async def new(
    *words: Words,
    wait: Wait = False,
    unattended: Annotated[
        bool, Parameter(help="As --wait, but print the id and a handle at once.")
    ] = False,
    directory: Directory = None,
    title: Title = None,
    load: Annotated[str | None, Parameter(help="Reopen a saved session.", metavar="ID")] = None,
    start: StartFlags = NO_START_FLAGS,
    tree: WorktreeFlags = NO_WORKTREE_FLAGS,
    source: PromptFlags = NO_PROMPT_FLAGS,
    result: ResultFlags = NO_RESULT_FLAGS,
    checking: CheckFlags = NO_CHECK_FLAGS,
    after: After = (),
    land: Annotated[bool, Parameter(help="Land its work once its check has passed.")] = False,
    follow_events: Events = (),
    machine: MachineFlag = None,
    pool: PoolFlag = None,
) -> int | None:
    exclusive(machine=machine is not None, pool=pool is not None)
    given = _given(source, start, tree, result, checking, wait=wait, dir=directory, title=title)
    given += _given(unattended=unattended, follow_events=follow_events or None)
    given += _given(after=after or None, land=land, pool=pool or None)
    if load is not None:
        _check_load(load, ["a prompt", *given] if words else given)
        return await reopen(load.strip(), as_json=result.json, machine_name=machine)
    spec = _with_follow_events(tree.onto(start.spec()), follow_events)
    cleaned = checked_title(title)
    exclusive(wait=wait, unattended=unattended)
    misplaced = [flag for flag in _ONLY_UNATTENDED if flag in given]
    if after or land or pool:
        misplaced = [flag for flag in misplaced if "prompt-file" not in flag]
    if misplaced and not (wait or unattended):
        raise UsageError(f"{misplaced[0]} needs --wait")
    if tree.worktree and len(words) != 1 and source == NO_PROMPT_FLAGS:
        _say_name_taken(tree.worktree, words)
    machine = await machine_to_start_on(machine, _PREFIX)
    if land and directory is None and not chosen_machine(machine).is_local:
        spec = replace(spec, worktree=spec.worktree or "")  # This checkout is carried there.
    spec = replace(spec, unattended=wait or unattended, pool=checked_pool(pool))
    is_carried = directory is None and spec.worktree is not None
    if pool or (is_carried and not chosen_machine(machine).is_local):
        await say_what_is_not_carried(local_directory(directory), _PREFIX)
    is_followed = wait or unattended or checking.wanted() is not None
    has_prompt = bool(words) or source != NO_PROMPT_FLAGS
    if after or land or (pool and has_prompt) or (is_followed and (pool or _has_slots(machine))):
        terms = TaskTerms(after=_dependencies(after), check=checking.wanted(), land=land)
        new = NewTask(directory, spec, cleaned)
        return await _hand_to_hub(new, terms, words, source, result, machine, wait=wait)
    if is_followed:
        return await start_task(
            directory, spec, cleaned, words, source, result, checking, machine, wait=wait
        )
    _say_problems()
    return await create(
        directory, spec, cleaned, " ".join(words), as_json=result.json, machine_name=machine
    )


def _say_name_taken(name: str, words: Sequence[str]) -> None:
    """Say that the word after `--worktree` is no part of the prompt, where it may look like one."""
    shown = row_text(name, 64)
    say(
        f"{shown} was taken as the worktree's name, and not as {'part of ' if words else ''}the "
        f"prompt; for that, write: --worktree -- {shown}{' ...' if words else ''}",
        _PREFIX,
    )


def _given(*groups: _Flags, **single: object) -> list[str]:
    """List the flags that were given, apart from `--json`."""
    values = {each.name: getattr(group, each.name) for group in groups for each in fields(group)}
    return [
        flag_name(name)
        for name, value in (values | single).items()
        if value is not None and value is not False and name != "json"
    ]


def _with_follow_events(spec: LaunchSpec, classes: tuple[str, ...]) -> LaunchSpec:
    """Add the events of `--follow-events` to the spec."""
    if not classes:
        return spec
    from craze.store.ci_records import checked_events

    spec = replace(spec, follow_events=checked_events(classes))
    if not spec.parent:
        raise UsageError("--follow-events needs a parent: run it inside a session")
    return spec


def _check_load(wanted: str, given: Sequence[str]) -> None:
    """Refuse `--load` without an id, or with any of the `given` flags."""
    if not wanted.strip():
        raise UsageError("--load needs a session's id")
    if given:
        is_setting = given[0] not in _NOT_SETTINGS
        why = "a reopened session keeps its own" if is_setting else "craze send gives it a prompt"
        raise UsageError(f"--load does not take {given[0]}: {why}")


async def start_task(
    directory: str | None,
    spec: LaunchSpec,
    title: str,
    words: Sequence[str],
    source: PromptFlags,
    result: ResultFlags,
    checking: CheckFlags,
    machine: str | None,
    *,
    wait: bool,
) -> int:
    """Start a session on a prompt. Print its result with `wait`, and otherwise its handle."""
    characters = result.characters()
    async with open_follow_context(
        chosen_locator(machine), result.seconds(), json=result.json
    ) as context:
        context.check = checking.wanted()
        text = await read_prompt(words, source, context.deadline, _PREFIX)
        _say_problems()
        new = NewTask(directory, spec, title)
        if not wait:
            return await print_start(
                context, await start_only(context, new, text), json=result.json
            )
        outcome = partial(start_and_follow, context, new, text)
        return await print_result(context, outcome, characters, json=result.json, prefix=_PREFIX)


def _has_slots(machine_name: str | None) -> bool:
    return load_config().max_working < math.inf and chosen_machine(machine_name).is_local


def _dependencies(given: Sequence[str]) -> tuple[str, ...]:
    names = tuple(checked_id(name.strip(), "--after") for each in given for name in each.split(","))
    if len(names) > MOST_AFTER:
        raise UsageError(f"--after takes at most {MOST_AFTER} sessions")
    return names


async def _hand_to_hub(
    new: NewTask,
    terms: TaskTerms,
    words: Sequence[str],
    source: PromptFlags,
    flags: ResultFlags,
    machine_name: str | None,
    *,
    wait: bool,
) -> int:
    """Have the hub start a task when it is due. Print its result with `wait`, or else a receipt."""
    characters, machine = flags.characters(), chosen_machine(machine_name)
    locator = chosen_locator(machine_name)
    async with open_follow_context(locator, flags.seconds(), json=flags.json) as context:
        text = await read_prompt(words, source, context.deadline, _PREFIX)
        _say_problems()
        call = await placed_call(machine, new.directory, new.spec, new.title, text)
        receipt = await submit_task(context, machine, replace(call, task=terms, keep_default=True))
        if not wait:
            return await print_start(context, receipt, json=flags.json)
        outcome = partial(follow_submitted, context, receipt)
        return await print_result(context, outcome, characters, json=flags.json, prefix=_PREFIX)


async def placed_call(
    machine: Machine, directory: str | None, spec: LaunchSpec, title: str, prompt: str
) -> Create:
    """The call that has the machine's hub start a session in `directory`."""
    call = create_call("", spec, title, prompt if prompt.strip() else "")
    if not machine.is_local:
        with machine.named_in_errors():
            return await placed_on(machine, directory, call)
    _check_provider(spec)
    return replace(call, cwd=local_directory(directory), environment=machine.environment_to_send())


async def create(
    directory: str | None,
    spec: LaunchSpec,
    title: str,
    prompt: str,
    *,
    as_json: bool,
    machine_name: str | None = None,
    keep_default: bool = False,
) -> int:
    """Have the hub start a session, and print its id."""
    async with _reporting_errors(machine_name, as_json) as machine:
        call = await placed_call(machine, directory, spec, title, prompt)
        call = replace(call, keep_default=keep_default)
        created = await create_on(machine, call)
    hold = hold_of_row(created.session)
    lines = _line(hold.state if hold else "started", machine, created.session)
    if created.prompt == "unknown":
        lines += "the prompt may not have reached it\n"
    await write_stdout(json_line(created) if as_json else lines)
    host = created.session.host
    runs_here = machine.is_local and not spec.pool
    if runs_here and (note := await start_note(host.workspace, host.provider)):
        say(note, _PREFIX)
    if created.prompt == "refused":
        raise Failure(f"the session runs on, and refused the prompt: {created.prompt_error}")
    return 0


async def reopen(wanted: str, *, as_json: bool, machine_name: str | None = None) -> int:
    """Have the hub load a saved session, and print its id. One that never started waits again."""
    async with _reporting_errors(machine_name, as_json) as machine:
        if machine.is_local and (row := await wait_again(wanted)):
            again = Reopened(row, joined=False)
            state = list_state(row)
            await write_stdout(json_line(again) if as_json else _line(state, machine, row))
            return 0
        saved_id, environment = await _whole_id(machine, wanted), machine.environment_to_send()
        reopened = await reopen_session(machine.hub_dialer(), saved_id, environment=environment)
    done = "waiting" if hold_of_row(reopened.session) else "reopened"
    line = _line("already running" if reopened.joined else done, machine, reopened.session)
    await write_stdout(json_line(reopened) if as_json else line)
    return 0


@asynccontextmanager
async def _reporting_errors(machine_name: str | None, as_json: bool) -> AsyncIterator[Machine]:
    """Give the block its machine, and turn a signal or a refusal into a `Failure`.

    With `as_json`, any failure but a usage error is also printed as a JSON object.
    """
    try:
        machine = chosen_machine(machine_name)
        interrupted = Failure("interrupted; the session may start all the same: see craze ps")
        with machine.named_in_errors():
            async with fail_on_signal(interrupted):
                yield machine
    except UsageError:
        raise
    except ExpectedError as error:
        if as_json:
            document = (
                error.to_error() if isinstance(error, HubRefusal) else {"message": str(error)}
            )
            with suppress(OSError):  # The line on stderr still says what went wrong.
                await write_stdout(json_line({"error": document}))
        raise Failure(error.advice if isinstance(error, HubRefusal) else str(error)) from None


def _check_provider(spec: LaunchSpec) -> None:
    """Refuse flags that do not suit the provider.

    The hub would refuse them too, but here they count as usage errors.
    """
    if spec.provider:
        refuse_launch(resolve_provider(spec.provider, load_config(), {}).provider, spec, environ={})


async def _whole_id(machine: Machine, wanted: str) -> str:
    if not machine.is_local:
        return await RemoteLocator(machine).whole_id(wanted)
    try:
        return read_row_to_load(wanted, "", known_providers()).id
    except Failure:
        from craze.client.pools.sessions import pool_session

        if copy := pool_session(wanted):
            return copy.session_id
        raise


def _line(what: str, machine: Machine, row: RosterRow) -> str:
    path = row.host.workspace
    where = row_text(display_path(path) if machine.is_local else path, PATH_CHARS)
    on = "" if machine.is_local else f" on {machine.name}"
    return f"{what} {row_text(short_id(row.session_id))} in {where}{on}\n"


def _say_problems() -> None:
    """Print what is wrong in the user's config and index. The host would only log it."""
    for problem in filter(None, (*load_config().problems, index_problem())):
        say(problem)
