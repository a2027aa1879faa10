"""`craze cancel`: end the turn that a session is working on. Its queued prompts still run."""

import math

from craze.cli.flags.machine import MachineFlag, chosen_locator
from craze.cli.flags.waiting import SessionId
from craze.cli.session_command import open_follow_context, print_out
from craze.client.find import checked_id
from craze.client.follow.wait_cancel_stop import cancel_turn, withdraw_unstarted
from craze.client.waiting import NotStarted
from craze.system.terminal_text import row_text


async def cancel(session: SessionId, /, *, machine: MachineFlag = None) -> None:
    async with open_follow_context(chosen_locator(machine), math.inf) as context:
        try:
            turn = await cancel_turn(context, checked_id(session))
            said = "nothing to cancel" if turn is None else row_text(f"cancelled {turn}")
        except NotStarted as waiting:
            await withdraw_unstarted(context, waiting)
            said = f"cancelled the start of {context.followed.short}"
        await print_out(context, said + "\n")
