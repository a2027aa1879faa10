"""`craze fork`: start a session from a copy of another's files and conversation."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from craze.cli.commands.new import Title, checked_title, create
from craze.cli.find_session import find_session
from craze.cli.flags.checks import exclusive
from craze.cli.flags.launch import NO_START_FLAGS, StartFlags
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
from craze.cli.session_command import open_follow_context, print_result, print_start
from craze.cli.stderr import say
from craze.client.follow.send import NewTask, start_and_follow, start_only
from craze.client.fork_prompt import fork_prompt
from craze.errors import Failure, UsageError
from craze.fleet.fork import can_be_copied, conversation_of
from craze.store.index_selection import missing_directory_text
from craze.store.paths import display_path
from craze.system.ids import short_id
from craze.system.terminal_text import clean_title
from protocol.control.inheritance import inherit
from protocol.control.launch import LaunchSpec

_PREFIX = "craze fork"

Name = Annotated[str | None, Parameter(help="The name of the fork's worktree.", metavar="NAME")]
InPlace = Annotated[bool, Parameter(help="Work in the old session's directory, not in a copy.")]


async def fork(
    session: SessionId,
    /,
    *words: Words,
    wait: Wait = False,
    worktree: Name = None,
    in_place: InPlace = False,
    title: Title = None,
    start: StartFlags = NO_START_FLAGS,
    source: PromptFlags = NO_PROMPT_FLAGS,
    result: ResultFlags = NO_RESULT_FLAGS,
    checking: CheckFlags = NO_CHECK_FLAGS,
) -> int:
    exclusive(worktree=worktree is not None, in_place=in_place)
    check, characters, json = checking.wanted(), result.characters(), result.json
    if not wait and (characters or result.timeout is not None):
        raise UsageError("--timeout and --max-message need --wait")
    spec = replace(start.spec(), unattended=wait, worktree=worktree)
    async with open_follow_context(chosen_locator(None), result.seconds(), json=json) as context:
        has_task = words or source != NO_PROMPT_FLAGS
        task = await read_prompt(words, source, context.deadline, _PREFIX) if has_task else ""
        new, text = await _prepare(session, spec, checked_title(title), task, in_place=in_place)
        context.check = check
        if wait:
            outcome = partial(start_and_follow, context, new, text)
            return await print_result(context, outcome, characters, json=json, prefix=_PREFIX)
        if check:
            return await print_start(context, await start_only(context, new, text), json=json)
    return await create(new.directory, new.spec, new.title, text, as_json=json, keep_default=True)


async def _prepare(
    wanted: str, given: LaunchSpec, title: str, task: str, *, in_place: bool
) -> tuple[NewTask, str]:
    """Work out the session to start, and its first prompt."""
    old = find_session(wanted)
    short, where = short_id(old.session_id), display_path(old.workspace)
    if old.row is None:
        raise Failure(f"session {short} has no conversation to fork yet")
    if not Path(old.workspace).is_dir():  # noqa: ASYNC240
        raise Failure(missing_directory_text(where, old.session_id))
    spec = inherit("fork", old.row.saved_launch, given)
    if not in_place:
        if not await can_be_copied(old.workspace):
            raise Failure(
                f"a fork's copy is a git worktree, and {where} has no commit to start one from; "
                "with --in-place both sessions work there"
            )
        spec = replace(spec, worktree=spec.worktree or "", carry_changes=True)
    if not (entries := await conversation_of(old.row, old.host)):
        say(f"session {short} kept no journal, so its fork gets only its files", _PREFIX)
    title = title or clean_title(f"Fork of {old.row.title or short}")
    text = fork_prompt(entries, task, copied_from="" if in_place else old.workspace)
    return NewTask(old.workspace, spec, title), text
