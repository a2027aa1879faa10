"""`craze stop`: end a session. It stays in the index."""

import math

from craze.cli.delegation.errands import open_errand, print_out
from craze.cli.flags.machine import MachineFlag
from craze.cli.flags.waiting import SessionId
from craze.cli.places import chosen_place
from craze.client.find import checked_id
from craze.client.follow.visiting import stop_session
from craze.system.terminal_text import row_text


async def stop(session: SessionId, /, *, machine: MachineFlag = None) -> None:
    async with open_errand(chosen_place(machine), math.inf) as errand:
        await stop_session(errand, checked_id(session))
        await print_out(errand, row_text(f"stopped {errand.subject.short}") + "\n")
