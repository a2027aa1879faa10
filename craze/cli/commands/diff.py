"""`craze diff`: show a worktree's own work, or what a session's turns changed."""

import codecs
import sys
from dataclasses import replace
from functools import partial
from typing import Annotated

from cyclopts import Parameter

from craze.cli.find_session import find_session
from craze.cli.flags.waiting import SessionId
from craze.cli.output.json_lines import Json, json_line
from craze.cli.session_command import failures_as_json
from craze.cli.stderr import say
from craze.client.find import NoSession
from craze.errors import UsageError
from craze.store.copies import copied_sessions
from craze.store.read_marks import mark_read
from craze.system.stdio import write_stdout
from craze.system.terminal_text import spell_escapes, strip_controls
from craze.tasks.session_diff import read_diff, write_diff
from craze.workspace.rewind_text import turn_line
from protocol.control.workspace import ShowDiff


async def diff(
    session: SessionId,
    /,
    *,
    turn: Annotated[int | None, Parameter(help="Only this turn's changes.", metavar="N")] = None,
    stat: Annotated[bool, Parameter(help="List the files and the turns, with no patch.")] = False,
    json: Json = False,
) -> None:
    if turn is not None and turn < 1:
        raise UsageError("--turn counts from 1")
    async with failures_as_json(json):
        session_id, call = await _up_to_date_id(session), ShowDiff(turn or 0, stat)
        mark_read(session_id, turn=call.turn)
        await (_print_json if json else _print_patch)(session_id, call)


async def _print_json(session_id: str, call: ShowDiff) -> None:
    typed, _ = await read_diff(session_id, call.turn)
    if call.stat:
        typed = replace(typed, files=tuple(replace(file, hunks=()) for file in typed.files))
    await write_stdout(json_line(typed))


async def _print_patch(session_id: str, call: ShowDiff) -> None:
    if call.stat or sys.stdout.isatty():
        decoder = codecs.getincrementaldecoder("utf-8")("replace")

        async def show(piece: bytes) -> None:
            await write_stdout(strip_controls(spell_escapes(decoder.decode(piece))))

        patch = await write_diff(session_id, call, show)
    else:  # A pipe gets the exact bytes, so that `git apply` can take them.
        patch = await write_diff(session_id, call, write_stdout, binary=True)
    if call.stat and not call.turn:
        await write_stdout(strip_controls("".join(f"{turn_line(each)}\n" for each in patch.turns)))
    for remark in filter(None, ("no changes" if patch.is_empty else "", patch.notice)):
        say(remark, "craze diff")


async def _up_to_date_id(wanted: str) -> str:
    """The session's id. If it runs on another machine, its work is brought home first."""
    try:
        return find_session(wanted).session_id
    except NoSession:
        if not copied_sessions():
            raise
    from craze.fleet.sessions import read_fleet  # A session of this machine needs no SQLite.
    from craze.tasks.bring_home import up_to_date

    return (await up_to_date(read_fleet().find(wanted), partial(say, prefix="craze diff"))).id
