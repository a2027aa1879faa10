"""`craze logs`: print the transcript of a running or an ended session."""

import sys
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import dropwhile
from typing import Annotated

import trio
from cyclopts import Parameter

from craze.cli.output.json_lines import json_line
from craze.cli.signals import cancel_on_signal
from craze.cli.stderr import say
from craze.client.waiting import refuse_if_waiting
from craze.errors import Failure, UsageError
from craze.fleet.entry_ids import EntryLocator, parse_locator
from craze.fleet.run_transcript import EntryChange, is_settled
from craze.fleet.sessions import KnownSession, read_fleet
from craze.fleet.transcript_feed import TranscriptFeed
from craze.store.turn_results import ResultStore
from craze.system.stdio import write_stdout
from craze.system.terminal_text import row_text, strip_controls
from craze.system.units import counted
from protocol.codec import to_json
from protocol.control.snapshot import Entry
from protocol.control.tools import Output, Tool

_LABELS = {"assistant": "agent", "thought": "think"}
_MARGIN = len("agent  ")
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
    read = partial(
        _TranscriptReader, session, locator.subagent if locator else "", json=json, follow=follow
    )
    if locator:
        await _print_from(reader := read(), locator, lines)
    elif lines is not None:
        reader = await _print_last(read, lines)
    else:
        reader = read()
        while reader.has_more:
            await write_stdout("".join(await reader.lines()))
    if reader.feed.damaged_lines:
        say(f"passed over {counted(reader.feed.damaged_lines, 'damaged line')}", "craze logs")
    if follow:
        async with cancel_on_signal():
            while reader.feed.is_running or reader.has_more:
                await trio.sleep(0 if reader.has_more else POLL_SECONDS)
                await write_stdout("".join(await reader.lines()))


class _TranscriptReader:
    """Reads through a transcript once, a batch of lines at a time."""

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
        self.skips_to: EntryLocator | None = None
        """The entry to start at, until it has been reached."""
        self._printer = TranscriptPrinter(session.id, subagent, json=json)
        self._session, self._subagent, self.follow = session, subagent, follow

    async def lines(self) -> list[str]:
        changes = await self.feed.changes()
        if self.feed.is_empty:
            refuse_if_waiting(self._session.id)
            raise Failure(f"session {self._session.short} has ended, and left no journal")
        self.has_more = self.feed.is_behind
        if wanted := self.skips_to:
            key = wanted.incarnation, wanted.entry_id
            changes = [*dropwhile(lambda each: (each.incarnation, each.entry.id) != key, changes)]
            self.skips_to = None if changes else wanted
        will_go_on = self.has_more or (self.follow and self.feed.is_running)
        if not (self.has_more or self.feed.is_running or self.skips_to or self._subagent):
            changes = [*changes, *_left_in_queue(self._session)]
        return self._printer.lines(changes, is_last=not will_go_on)


def _left_in_queue(session: KnownSession) -> list[EntryChange]:
    """Make a note for each prompt that a killed host left in its queue.

    Those prompts are in no journal until the session is loaded again.
    """
    try:
        waiting = ResultStore(session.id).prompts().waiting
    except Failure as failure:
        say(str(failure), "craze logs")
        return []
    notes = (
        (each, Entry(f"0.{n}", "note", each.line, at=each.row.queued_at))
        for n, each in enumerate(waiting)
    )
    return [EntryChange(each.incarnation, note, None) for each, note in notes]


async def _print_from(reader: _TranscriptReader, locator: EntryLocator, count: int | None) -> None:
    """Print `count` lines, or all, from the entry that the locator names."""
    reader.skips_to = locator
    while reader.has_more:
        shown = (await reader.lines())[:count]
        await write_stdout("".join(shown))
        count = None if count is None else count - len(shown)
        if count == 0 and not (reader.skips_to or reader.follow):
            return
    if reader.skips_to:
        raise Failure("that session has no such entry")


async def _print_last(read: Callable[[int], _TranscriptReader], count: int) -> _TranscriptReader:
    """Print the last `count` lines.

    It reads a longer and longer tail of the journals, until that holds enough lines.
    """
    last_bytes = _FIRST_TAIL_BYTES
    while True:
        reader, last = read(last_bytes), deque[str](maxlen=min(count + 1, sys.maxsize))
        while reader.has_more:
            last += await reader.lines()
        if len(last) > count:
            last.popleft()  # The first line read may lack its start.
        elif reader.feed.is_partial:
            last_bytes *= 4
            continue
        await write_stdout("".join(last))
        return reader


class TranscriptPrinter:
    """Turns changes of a transcript into lines. No line is taken back, so they suit a pipe."""

    def __init__(self, session_id: str, subagent: str, *, json: bool) -> None:
        self._session_id, self._subagent, self._json = session_id, subagent, json
        self._streaming: EntryChange | None = None

    def lines(self, changes: Sequence[EntryChange], *, is_last: bool) -> list[str]:
        """Return the lines that these changes add.

        An entry that is still streaming is held back. If it was broken off, it is printed as far as
        it came, once a later entry or `is_last` shows that no more can come.
        """
        held, pending = self._streaming, list(changes)
        if held and (pending or is_last) and _entry_key(held) not in map(_entry_key, pending):
            pending.insert(0, replace(held, before=held.entry))
        lines = []
        for change in pending:
            can_grow = change.entry.streaming and change is pending[-1] and not is_last
            lines += self._lines_of(change, can_grow)
            self._streaming = change if can_grow else None
        return lines

    def _lines_of(self, change: EntryChange, can_grow: bool) -> list[str]:
        if not self._json:
            return _plain(change, can_grow)
        locator = EntryLocator(self._session_id, *_entry_key(change), self._subagent)
        return [] if can_grow else [json_line({**to_json(change.entry), "locator": str(locator)})]


def _entry_key(change: EntryChange) -> tuple[str, str]:
    return change.incarnation, change.entry.id


def _plain(change: EntryChange, can_grow: bool) -> list[str]:
    """Return the plain lines that a change adds. An unfinished line waits for its end."""
    entry, before = change.entry, change.before
    if entry.tool:
        return _tool_lines(entry, entry.tool) if before is None or is_settled(entry) else []
    shown = len(_text_lines(before, whole=False)) if before else 0
    return _text_lines(entry, whole=not can_grow)[shown:]


def _text_lines(entry: Entry, *, whole: bool) -> list[str]:
    plan = entry.plan
    text = "\n".join(filter(None, (plan.name, plan.overview, plan.plan))) if plan else entry.text
    text = strip_controls(text if whole else text[: text.rfind("\n") + 1]).strip("\n")
    return _labelled(_LABELS.get(entry.kind, entry.kind), text.split("\n") if text else [])


def _tool_lines(entry: Entry, tool: Tool) -> list[str]:
    output = tool.output or Output()
    exit_code = f", exit {output.exit_code}" if output.exit_code else ""
    title = row_text(tool.title or tool.name or tool.tool_name, 1000)
    lines = [row_text(f"{title} [{tool.status}{exit_code}]", 1100) if tool.status else title]
    if is_settled(entry):
        lines += [row_text(f"{each.path} +{each.added} -{each.removed}") for each in tool.diffs]
        texts = filter(None, (output.stdout, output.stderr, output.content))
        text = strip_controls(
            "\n".join(each.strip("\n") for each in texts) or tool.content_text
        ).strip("\n")
        lines += [f"│ {line}" for line in text.split("\n") if text]
    return _labelled("tool", lines)


def _labelled(label: str, lines: list[str]) -> list[str]:
    """Put the label before the first line, and indent the others to match."""
    margins = [row_text(label, _MARGIN - 1).ljust(_MARGIN), *[" " * _MARGIN] * len(lines)]
    return [(margin + line).rstrip() + "\n" for margin, line in zip(margins, lines, strict=False)]
