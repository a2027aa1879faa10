"""`craze diff`: what a session changed, from its checkpoints."""

import sys
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.waiting import SessionId
from craze.cli.report import say
from craze.cli.subjects import find_subject
from craze.errors import UsageError
from craze.system.stdio import write_stdout
from craze.system.terminal_text import inert
from craze.workspace.checkpoints.patches import make_patch
from craze.workspace.wording import turn_line


async def diff(
    session: SessionId,
    /,
    *,
    turn: Annotated[int | None, Parameter(help="Only this turn's changes.", metavar="N")] = None,
    stat: Annotated[bool, Parameter(help="List the files and the turns, with no patch.")] = False,
) -> None:
    if turn is not None and turn < 1:
        raise UsageError("--turn counts from 1")
    is_for_a_person = stat or sys.stdout.isatty()
    session_id = find_subject(session).session_id
    patch = await make_patch(session_id, turn or 0, stat=stat, binary=not is_for_a_person)
    if is_for_a_person:
        turns = [f"{turn_line(each)}\n" for each in patch.turns] if stat and not turn else []
        await write_stdout(inert("".join([patch.text.decode("utf-8", "replace"), *turns])))
    else:  # Byte for byte, so that `git apply` can take it.
        await write_stdout(patch.text)
    for remark in filter(None, ("" if patch.text else "no changes", patch.notice)):
        say(remark, "craze diff")
