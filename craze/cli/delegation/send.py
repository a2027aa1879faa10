"""`craze send`: give a session its next prompt, loading it again if it has ended."""

from functools import partial

from craze.cli.delegation.errands import open_errand, print_receipt, print_result
from craze.cli.delegation.prompt_source import read_prompt
from craze.cli.flags.machine import MachineFlag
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
from craze.cli.places import chosen_place
from craze.client.find import checked_id
from craze.client.follow.sending import send_and_follow, send_only
from craze.errors import UsageError

_PREFIX = "craze send"


async def send(
    session: SessionId,
    /,
    *words: Words,
    wait: Wait = False,
    source: PromptFlags = NO_PROMPT_FLAGS,
    result: ResultFlags = NO_RESULT_FLAGS,
    checking: CheckFlags = NO_CHECK_FLAGS,
    machine: MachineFlag = None,
) -> int:
    wanted, characters, json = checked_id(session), result.characters(), result.json
    if result.max_message is not None and not wait:
        raise UsageError("--max-message needs --wait")
    check = checking.wanted()
    async with open_errand(chosen_place(machine), result.seconds(), json=json) as errand:
        errand.check = check
        text = await read_prompt(words, source, errand.patience, _PREFIX)
        if wait:
            outcome = partial(send_and_follow, errand, wanted, text)
            return await print_result(errand, outcome, characters, json=json, prefix=_PREFIX)
        return await print_receipt(errand, await send_only(errand, wanted, text), json=json)
