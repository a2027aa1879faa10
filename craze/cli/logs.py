"""`craze logs`: the transcript of a running or an ended session."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import trio
from cyclopts import Parameter

from craze.cli.json_output import json_line
from craze.cli.logs_text import lines_of
from craze.cli.report import say
from craze.cli.signals import cancel_on_signal
from craze.errors import Failure, UsageError
from craze.fleet.locators import Locator, parse_locator
from craze.fleet.sessions import read_fleet
from craze.fleet.transcripts import Change, TranscriptFeed
from craze.system.stdio import write_stdout
from craze.workspace.wording import counted
from protocol.codec import to_json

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
    feed = TranscriptFeed(session, locator.subagent if locator else "")
    printer = _Printer(session.id, locator.subagent if locator else "", json)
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


class _Printer:
    def __init__(self, session_id: str, subagent: str, json: bool) -> None:
        self._session_id, self._subagent, self._json = session_id, subagent, json
        self._streaming: dict[tuple[str, str], Change] = {}

    def lines(self, changes: Sequence[Change], *, is_last: bool) -> list[str]:
        """At the last, a reply that was broken off is printed as far as it came."""
        for change in changes:
            self._streaming.pop((change.incarnation, change.entry.id), None)
        runs = {change.incarnation: None for change in changes}
        # A run that has a successor was killed, and adds nothing to its last reply.
        over = set(list(runs)[:-1])
        lines = []
        for change in (*self._take_streaming(is_last), *changes):
            is_final = is_last or change.incarnation in over
            lines += self._of(change, is_final)
            if change.entry.streaming and not is_final:
                self._streaming[change.incarnation, change.entry.id] = change
        return lines

    def _take_streaming(self, is_last: bool) -> list[Change]:
        return [replace(each, before=each.entry) for each in self._streaming.values() if is_last]

    def _of(self, change: Change, is_final: bool) -> list[str]:
        entry = change.entry
        if not self._json:
            return lines_of(change, is_last=is_final)
        if entry.streaming and not is_final:
            return []
        locator = Locator(self._session_id, change.incarnation, entry.id, self._subagent)
        return [json_line({**to_json(entry), "locator": str(locator)})]
