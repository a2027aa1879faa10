"""`craze logs`: the transcript of a running or an ended session."""

import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import dropwhile
from typing import Annotated

import trio
from cyclopts import Parameter

from craze.cli.commands.logs.text import Printer
from craze.cli.signals import cancel_on_signal
from craze.cli.stderr import say
from craze.errors import Failure, UsageError
from craze.fleet.entry_ids import Locator, parse_locator
from craze.fleet.run_transcript import Change
from craze.fleet.sessions import KnownSession, read_fleet
from craze.fleet.transcripts import TranscriptFeed
from craze.store.turn_results import ResultStore
from craze.system.stdio import write_stdout
from craze.system.units import counted
from protocol.control.snapshot import Entry

POLL_SECONDS = 0.2
_FIRST_TAIL_BYTES = 64 * 1024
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
    read = partial(_Reading, session, locator.subagent if locator else "", json=json, follow=follow)
    if locator:
        await _print_from(reading := read(), locator, lines)
    elif lines is not None:
        reading = await _print_last(read, lines)
    else:
        reading = read()
        while reading.has_more:
            await write_stdout("".join(await reading.lines()))
    if reading.feed.damaged_lines:
        say(f"passed over {counted(reading.feed.damaged_lines, 'damaged line')}", "craze logs")
    if follow:
        async with cancel_on_signal():
            while reading.feed.is_running or reading.has_more:
                await trio.sleep(0 if reading.has_more else POLL_SECONDS)
                await write_stdout("".join(await reading.lines()))


class _Reading:
    """One pass over a transcript, a batch of lines at a time."""

    def __init__(
        self,
        session: KnownSession,
        subagent: str,
        last_bytes: int | None = None,
        *,
        json: bool,
        follow: bool,
    ) -> None:
        self.feed = TranscriptFeed(session, subagent, last_bytes=last_bytes, cuts_replies=not json)
        self.has_more = True
        self.skips_to: Locator | None = None
        self._printer = Printer(session.id, subagent, json=json)
        self._session, self._subagent, self.follow = session, subagent, follow

    async def lines(self) -> list[str]:
        changes = await self.feed.changes()
        if self.feed.is_empty:
            raise Failure(f"session {self._session.short} has ended, and left no journal")
        self.has_more = self.feed.is_behind
        if wanted := self.skips_to:
            place = wanted.incarnation, wanted.entry_id
            changes = [*dropwhile(lambda each: (each.incarnation, each.entry.id) != place, changes)]
            self.skips_to = None if changes else wanted
        will_go_on = self.has_more or (self.follow and self.feed.is_running)
        if not (self.has_more or self.feed.is_running or self.skips_to or self._subagent):
            changes = [*changes, *_left_in_queue(self._session)]
        return self._printer.lines(changes, is_last=not will_go_on)


def _left_in_queue(session: KnownSession) -> list[Change]:
    """A killed host's queue is in no journal until the session is loaded again."""
    try:
        waiting = ResultStore(session.id).prompts().waiting
    except Failure as failure:
        say(str(failure), "craze logs")
        return []
    notes = (
        (each, Entry(f"0.{n}", "note", each.line, at=each.row.queued_at))
        for n, each in enumerate(waiting)
    )
    return [Change(each.incarnation, note, None) for each, note in notes]


async def _print_from(reading: _Reading, locator: Locator, count: int | None) -> None:
    reading.skips_to = locator
    while reading.has_more:
        shown = (await reading.lines())[:count]
        await write_stdout("".join(shown))
        count = None if count is None else count - len(shown)
        if count == 0 and not (reading.skips_to or reading.follow):
            return
    if reading.skips_to:
        raise Failure("that session has no such entry")


async def _print_last(read: Callable[[int], _Reading], count: int) -> _Reading:
    """Read ever more of the journals' end, until that has enough lines."""
    last_bytes = _FIRST_TAIL_BYTES
    while True:
        reading, last = read(last_bytes), deque[str](maxlen=min(count + 1, sys.maxsize))
        while reading.has_more:
            last += await reading.lines()
        if len(last) > count:
            last.popleft()  # The very first may be only the end of a line.
        elif reading.feed.is_partial:
            last_bytes *= 4
            continue
        await write_stdout("".join(last))
        return reading
