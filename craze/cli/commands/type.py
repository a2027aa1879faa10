"""`craze type`: add text to the turn under way if the agent allows that, or else queue it."""

import math
from contextlib import suppress

from craze.cli.any_machine import MachineFlag
from craze.cli.flags.machine import chosen_locator
from craze.cli.flags.prompt_source import read_prompt
from craze.cli.flags.waiting import NO_PROMPT_FLAGS, PromptFlags, SessionId, Words
from craze.cli.output.json_lines import Json, json_line
from craze.cli.session_command import open_follow_context, print_out, print_receipt
from craze.client.find import checked_id
from craze.client.follow.context import FollowContext, TimedOutOrInterrupted
from craze.client.follow.send import send_only
from craze.client.locator import NotRunning
from craze.client.session import SessionOver
from craze.client.transport import Unreachable
from craze.errors import Failure
from craze.system.terminal_text import row_text
from protocol.control.commands import Prompt
from protocol.control.errors import Refusal


async def type_text(
    session: SessionId,
    /,
    *words: Words,
    source: PromptFlags = NO_PROMPT_FLAGS,
    json: Json = False,
    machine: MachineFlag = None,
) -> None:
    wanted = checked_id(session)
    async with open_follow_context(chosen_locator(machine), math.inf, json=json) as context:
        text = await read_prompt(words, source, context.deadline, "craze type")
        if await _interject(context, wanted, text):
            followed = context.followed
            named = {"session": followed.session, "short": followed.short}
            document = {"status": "interjected", **named, "provider": followed.provider}
            plain = row_text(f"interjected in session {followed.short}") + "\n"
            await print_out(context, json_line(document) if json else plain)
        else:
            await print_receipt(context, await send_only(context, wanted, text), json=json)


async def _interject(context: FollowContext, wanted: str, text: str) -> bool:
    """Try to add the text to the turn under way.

    Return False only if it surely did not arrive, so that it is never sent twice.
    """
    try:
        with suppress(NotRunning, Unreachable, SessionOver):
            async with (
                context.deadline.enforce(),
                context.connect(await context.locator.find(wanted)) as live,
            ):
                if live.session.row.capabilities.interject:
                    await live.session.call(Prompt("interject", text))
                    return True
    except TimedOutOrInterrupted as cut_short:
        raise Failure(f"{cut_short}; the text may have reached the session") from None
    except Refusal as refusal:
        if not (refusal.nothing_ran or refusal.reason in ("unsupported", "not_in_turn")):
            raise
    return False
