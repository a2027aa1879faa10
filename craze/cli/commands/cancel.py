"""`craze cancel`: end the turn that a session is working on. Its queued prompts still run."""

import math

from craze.cli.any_machine import MachineFlag
from craze.cli.flags.machine import chosen_locator
from craze.cli.flags.waiting import SessionId
from craze.cli.output.json_lines import Json, json_line
from craze.cli.session_command import SessionOutcome, open_follow_context, print_out
from craze.client.find import checked_id
from craze.client.follow.wait_cancel_stop import cancel_turn, withdraw_unstarted
from craze.client.waiting import NotStarted
from craze.system.terminal_text import row_text


async def cancel(session: SessionId, /, *, json: Json = False, machine: MachineFlag = None) -> None:
    async with open_follow_context(chosen_locator(machine), math.inf, json=json) as context:
        try:
            turn = await cancel_turn(context, checked_id(session))
            status = "idle" if turn is None else "cancelled"
            said = "nothing to cancel" if turn is None else row_text(f"cancelled {turn}")
        except NotStarted as waiting:
            await withdraw_unstarted(context, waiting)
            status, turn = "cancelled", None
            said = f"cancelled the start of {context.followed.short}"
        done = SessionOutcome(status, context.followed.session, context.followed.short, turn or "")
        await print_out(context, json_line(done) if json else said + "\n")
