"""`craze new` with a task: hand it to a new session, and print its result or its handle."""

from collections.abc import Sequence
from functools import partial

from craze.cli.flags.prompt_source import read_prompt
from craze.cli.flags.waiting import CheckFlags, PromptFlags, ResultFlags
from craze.cli.places import chosen_place
from craze.cli.problems import say_problems
from craze.cli.session_command import open_errand, print_result, print_start
from craze.client.follow.send import NewTask, start_and_follow, start_only
from protocol.control.launch import LaunchSpec

_PREFIX = "craze new"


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
    characters = result.characters()
    async with open_errand(chosen_place(machine), result.seconds(), json=result.json) as errand:
        errand.check = checking.wanted()
        text = await read_prompt(words, source, errand.deadline, _PREFIX)
        say_problems()
        new = NewTask(directory, spec, title)
        if not wait:
            return await print_start(errand, await start_only(errand, new, text), json=result.json)
        outcome = partial(start_and_follow, errand, new, text)
        return await print_result(errand, outcome, characters, json=result.json, prefix=_PREFIX)
