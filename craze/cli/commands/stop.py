"""`craze stop`: end sessions. They stay in the index, and can be loaded again."""

import math

from craze.cli.any_machine import MachineFlag
from craze.cli.flags.machine import chosen_locator
from craze.cli.output.json_lines import Json, json_line
from craze.cli.session_command import SessionOutcome, failure_json, open_follow_context, print_out
from craze.cli.several_sessions import (
    Ids,
    Labels,
    check_ids_or_labels,
    collect_failures,
    sessions_labelled,
)
from craze.cli.stderr import say
from craze.client.find import checked_id
from craze.client.follow.wait_cancel_stop import stop_session
from craze.errors import Failure
from craze.system.terminal_text import row_text

_PREFIX = "craze stop"


async def stop(
    *ids: Ids, label: Labels = (), json: Json = False, machine: MachineFlag = None
) -> None:
    check_ids_or_labels(ids, label)
    wanted = [checked_id(each) for each in dict.fromkeys(ids)]
    if label and not (wanted := await sessions_labelled(label, machine, saved_too=False)):
        say("no running session matches", _PREFIX)
        return
    with collect_failures(_PREFIX) as failures:
        async with open_follow_context(chosen_locator(machine), math.inf, json=json) as context:
            for each in wanted:
                context.live = context.address = None
                try:
                    await stop_session(context, each)
                except Failure as failure:
                    failures.append(failure)
                    if json:
                        await print_out(context, failure_json(failure))
                    if context.deadline.signals.value:
                        break
                else:
                    followed = context.followed
                    done = SessionOutcome("stopped", followed.session, followed.short)
                    said = row_text(f"stopped {done.short}") + "\n"
                    await print_out(context, json_line(done) if json else said)
