"""`craze new`: start a session in the background, reopen one, or hand one a task and wait."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Annotated, TypeAlias

from cyclopts import Parameter

from craze.cli.flags.checks import exclusive
from craze.cli.flags.launch import NO_START_FLAGS, NO_WORKTREE_FLAGS, StartFlags, WorktreeFlags
from craze.cli.flags.machine import MachineFlag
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
from craze.errors import UsageError
from craze.system.terminal_text import clean_title
from protocol.control.launch import LaunchSpec

_TASK_FLAGS = ("--timeout", "--max-message", "--prompt-file", "--remove-prompt-file")
_NOT_SETTINGS = ("a prompt", "--wait", "--unattended", *_TASK_FLAGS, "--check", "--check-rounds")
_ONLY_UNATTENDED = (*_TASK_FLAGS, "--plan", "--ask")

_Flags: TypeAlias = StartFlags | WorktreeFlags | PromptFlags | ResultFlags | CheckFlags
Title = Annotated[str | None, Parameter(help="The session's title.", metavar="TEXT")]
Events = Annotated[
    tuple[str, ...],
    Parameter(help="Forward these events to the parent session: ci.", metavar="CLASS"),
]
Directory = Annotated[
    str | None,
    Parameter(name=["--dir", "-C"], help="Where the agent works (default: here).", metavar="DIR"),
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
    follow_events: Events = (),
    machine: MachineFlag = None,
) -> int | None:
    given = _given(source, start, tree, result, checking, wait=wait, dir=directory, title=title)
    given += ["--unattended"] if unattended else []
    given += ["--follow-events"] if follow_events else []
    if load is not None:
        _check_load(load, ["a prompt", *given] if words else given)
        from craze.cli.commands.new_through_hub import reopen

        return await reopen(load.strip(), as_json=result.json, machine_name=machine)
    spec, cleaned = _following(tree.onto(start.spec()), follow_events), checked_title(title)
    exclusive(wait=wait, unattended=unattended)
    misplaced = [flag for flag in _ONLY_UNATTENDED if flag in given]
    if misplaced and not (wait or unattended):
        raise UsageError(f"{misplaced[0]} needs --wait")
    if wait or unattended or checking.wanted():
        from craze.cli.commands.new_waiting import start_task

        spec = replace(spec, unattended=wait or unattended)
        return await start_task(
            directory, spec, cleaned, words, source, result, checking, machine, wait=wait
        )
    from craze.cli.commands.new_through_hub import create
    from craze.cli.problems import say_problems

    say_problems()
    return await create(
        directory, spec, cleaned, " ".join(words), as_json=result.json, machine_name=machine
    )


def _given(*groups: _Flags, **single: object) -> list[str]:
    values = {each.name: getattr(group, each.name) for group in groups for each in fields(group)}
    return [
        "--" + name.replace("_", "-")
        for name, value in (values | single).items()
        if value is not None and value is not False and name != "json"
    ]


def _following(spec: LaunchSpec, classes: tuple[str, ...]) -> LaunchSpec:
    if not classes:
        return spec
    from craze.store.ci_records import checked_events

    spec = replace(spec, follow_events=checked_events(classes))
    if not spec.parent:
        raise UsageError("--follow-events needs a parent: run it inside a session")
    return spec


def _check_load(wanted: str, given: Sequence[str]) -> None:
    if not wanted.strip():
        raise UsageError("--load needs a session's id")
    if given:
        is_setting = given[0] not in _NOT_SETTINGS
        why = "a reopened session keeps its own" if is_setting else "craze send gives it a prompt"
        raise UsageError(f"--load does not take {given[0]}: {why}")


def checked_title(title: str | None) -> str:
    cleaned = clean_title(title or "")
    if title is not None and not cleaned:
        raise UsageError("--title needs some visible text")
    return cleaned
