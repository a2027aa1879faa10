"""`craze review`: comment on a session's work, and send it the comments."""

import os
import re
import textwrap
from typing import Annotated

from cyclopts import Parameter

from craze.cli.flags.waiting import SessionId
from craze.cli.output.json_lines import Json, json_line
from craze.cli.session_command import failures_as_json, open_follow_context, print_out
from craze.client.follow.text import plain_receipt
from craze.errors import UsageError
from craze.fleet.sessions import KnownSession, read_fleet
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text, strip_controls
from craze.system.units import counted
from craze.tasks.bring_home import up_to_date
from craze.tasks.comment_places import PlacedComment
from craze.tasks.comments import (
    add_comment_at,
    list_comments,
    remarks_on,
    remove_comments,
    send_comments,
)
from craze.tasks.remote_commands import locator_of
from protocol.frozen import frozen

_ACTIONS = "add PATH:LINE[-LINE] TEXT, list, rm NUMBER..., or send"
_PLACE = re.compile(r"(.+):([0-9]{1,9})(?:-([0-9]{1,9}))?", re.DOTALL)
_SEND_SECONDS = 120


@frozen
class RemovedComments:
    removed: tuple[int, ...]


async def review(
    session: SessionId,
    /,
    *words: Annotated[str, Parameter(name="ACTION", help=f"One of: {_ACTIONS}.")],
    old: Annotated[bool, Parameter(help="With add: removed lines, by their old numbers.")] = False,
    json: Json = False,
) -> None:
    if old and words[:1] != ("add",):
        raise UsageError("--old goes with add")
    async with failures_as_json(json):
        await _carry_out(session, words, old=old, json=json)


async def _carry_out(session: str, words: tuple[str, ...], *, old: bool, json: bool) -> None:
    match words:
        case ["add", place, *text] if text:
            path, first, last = _parse_place(place)
            comment = await add_comment_at(
                await _found(session), path, "old" if old else "new", first, last, " ".join(text)
            )
            await write_stdout(json_line(comment) if json else f"{_heading(comment)}\n")
        case [] if os.isatty(0) and os.isatty(1) and not json:
            from craze.tui.run import run_review  # The other actions do without this slow import.

            await run_review(read_fleet().find(session).id)
        case ["list"] | []:
            await _list(await _found(session), json=json)
        case ["rm", *numbers] if numbers and all(re.fullmatch(r"#?[0-9]{1,9}", n) for n in numbers):
            ids = tuple(sorted({int(number.removeprefix("#")) for number in numbers}))
            await remove_comments(await _found(session), ids)
            said = f"removed {counted(len(ids), 'comment')}\n"
            await write_stdout(json_line(RemovedComments(ids)) if json else said)
        case ["send"]:
            await _send(await _found(session), json=json)
        case _:
            raise UsageError(f"after the session, give one of: {_ACTIONS}")


async def _found(wanted: str) -> KnownSession:
    return await up_to_date(read_fleet().find(wanted))


def _parse_place(place: str) -> tuple[str, int, int]:
    if (found := _PLACE.fullmatch(place)) is None:
        raise UsageError("a comment's place is PATH:LINE or PATH:LINE-LINE")
    first, last = int(found[2]), int(found[3] or found[2])
    if not 1 <= first <= last:
        raise UsageError("lines count from 1, and a range goes from the first to the last")
    return found[1], first, last


async def _list(session: KnownSession, *, json: bool) -> None:
    comments = await list_comments(session)
    if json:
        await write_stdout("".join(map(json_line, comments)))
    else:
        await write_stdout("\n".join(map(_described, comments)) or "no comments\n")


async def _send(session: KnownSession, *, json: bool) -> None:
    async with open_follow_context(locator_of(session), _SEND_SECONDS) as context:
        done = await send_comments(session, context)
        receipt = plain_receipt(done.receipt, context.followed)
        await print_out(context, json_line(done) if json else f"{done.line}\n{receipt}")


def _heading(comment: PlacedComment) -> str:
    return " · ".join((f"#{comment.id} {row_text(comment.place(), 4096)}", *remarks_on(comment)))


def _described(comment: PlacedComment) -> str:
    excerpt = textwrap.indent(comment.excerpt, "  │ ", lambda _: True)
    text = textwrap.indent(comment.text, "  ")
    return strip_controls(f"{_heading(comment)}\n{excerpt}\n{text}\n")
