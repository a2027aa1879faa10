"""`craze logs`: the transcript of a running or an ended session."""

from typing import Annotated

import trio
from cyclopts import Parameter

from craze.cli.records.logs_text import Printer
from craze.cli.report import say
from craze.cli.signals import cancel_on_signal
from craze.errors import Failure, UsageError
from craze.fleet.locators import Locator, parse_locator
from craze.fleet.sessions import read_fleet
from craze.fleet.transcripts import Change, TranscriptFeed
from craze.system.stdio import write_stdout
from craze.workspace.wording import counted

POLL_SECONDS = 0.2
_Lines = Annotated[
    int | None,
    Parameter(name=["--lines", "-n"], help="Only the last N; from a locator, N.", metavar="N"),
]


async def logs(
    wanted: Annotated[str, Parameter(name="ID", help="A session's id, or a search's locator.")],
    /,
    *,
    follow: Annotated[
        bool, Parameter(name=["--follow", "-f"], help="Go on printing until the session ends.")
    ] = False,
    lines: _Lines = None,
    json: Annotated[bool, Parameter(help="Print a line of JSON for each entry.")] = False,
) -> None:
    if lines is not None and lines < 0:
        raise UsageError("--lines must not be negative")
    locator = parse_locator(wanted)
    session = read_fleet().find(locator.session_id if locator else wanted)
    subagent = locator.subagent if locator else ""
    feed = TranscriptFeed(session, subagent)
    printer = Printer(session.id, subagent, json=json)
    changes = await feed.changes()
    if feed.is_empty:
        raise Failure(f"session {session.short} has ended, and left no journal")
    follow = follow and feed.is_running
    shown = printer.lines(_from(locator, changes) if locator else changes, is_last=not follow)
    if lines is not None:
        shown = shown[:lines] if locator else shown[max(0, len(shown) - lines) :]
    await write_stdout("".join(shown))
    if feed.damaged_lines:
        say(f"passed over {counted(feed.damaged_lines, 'damaged line')}", "craze logs")
    if follow:
        async with cancel_on_signal():
            while feed.is_running:
                await trio.sleep(POLL_SECONDS)
                changes = await feed.changes()
                await write_stdout("".join(printer.lines(changes, is_last=not feed.is_running)))


def _from(locator: Locator, changes: list[Change]) -> list[Change]:
    for place, change in enumerate(changes):
        if (change.incarnation, change.entry.id) == (locator.incarnation, locator.entry_id):
            return changes[place:]
    raise Failure("that session has no such entry")
