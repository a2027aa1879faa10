"""Rebuilding, from their journals, the rows of sessions that the index has lost.

The first release kept only 500 rows, and saved none while the file had a bad line.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from craze.store.copies import copied_sessions
from craze.store.index_rules import IndexRow, merged, retitled
from craze.store.journal_lines import (
    DiagNote,
    EventLine,
    JournalHeader,
    JournalLine,
    PromptNote,
    SessionNote,
)
from craze.store.journal_reader import UnreadableJournal, read_journal
from craze.store.paths import SCRATCH, cache_path
from craze.store.registry import live_hosts
from craze.store.runs import all_journals, read_runs
from protocol.codec import DecodeError, decode, from_json
from protocol.control.events import MetaEvent
from protocol.control.launch import LaunchSpec
from protocol.control.rights import mode_limit
from protocol.patterns import lazy_pattern
from protocol.times import format_time

# A message's text cannot match these, since inside a JSON string the quotes would be escaped.
_RELEVANT = lazy_pattern(rb'"type":"(session|prompt|diag)"|"eventType":"(meta|turn)"')


def lost_rows(saved: Collection[str]) -> list[IndexRow]:
    """Rows for the sessions that have journals and are not `saved`, running, deleted or elsewhere.

    Raises `Failure`.
    """
    known = {*saved, *(host.craze_session_id for host in live_hosts()), *copied_sessions()}
    journals = {each: paths for each, paths in all_journals().items() if each not in known}
    rows = [row for each, paths in journals.items() if (row := _row_from(each, paths))]
    if not rows:
        return []
    from craze.store.session_metadata import read_all_metadata  # Most homes never need SQLite here.

    deleted = {each for each, metadata in read_all_metadata().items() if metadata.deleted_at}
    return [row for row in rows if row.id not in deleted]


def _row_from(session_id: str, paths: Sequence[Path]) -> IndexRow | None:
    """Rebuild one session's row.

    None if it never had one, because `craze prompt` ran it or it was given no prompt.
    """
    with suppress(OSError, UnreadableJournal):
        paths = [run.path for run in read_runs(paths)]
        lines = [line for path in paths for line in _relevant_lines(path)]
        headers = [line for line in lines if isinstance(line, JournalHeader)]
        own_ids = [line.provider_session_id for line in lines if isinstance(line, SessionNote)]
        prompts = [*filter(None, map(_prompt_in, lines))]
        if not (own_ids and own_ids[-1] and prompts and any(map(_shows_a_host, lines))):
            return None
        launch = _launch_from(headers)
        update = IndexRow(
            session_id=own_ids[-1],
            provider=launch.provider,
            cwd=headers[-1].cwd,
            title=prompts[0],
            craze_id=session_id,
            updated_at=format_time(paths[-1].stat().st_mtime),
            launch=launch,
            worktree=launch.worktree or "",
            incarnation=headers[-1].incarnation,
        )
        row = replace(merged([], update, "prompt"), created_at=headers[0].ts)
        for line in lines:
            row = _with_settings(row, line)
        return row if row.provider and row.cwd else None
    return None


def _prompt_in(line: JournalLine) -> str:
    """The prompt that a journal line holds, if any.

    A turn has its event at once, and its note only when the agent gets the prompt.
    """
    match line:
        case PromptNote(text=text) | EventLine(event={"turn": {"text": str(text)}}):
            return text
    return ""


def _launch_from(headers: Sequence[JournalHeader]) -> LaunchSpec:
    """The most cautious launch settings that fit the journals.

    The session comes back read-only, since only the index knew whether its permissions were
    tightened after its last run. If the journal has no launch settings, it gets a sandbox provided
    that any session on this machine ever had one.
    """
    last = headers[-1]
    return replace(
        last.launch or LaunchSpec(sandbox=cache_path(SCRATCH).exists() or None),
        provider=last.provider,
        mode=mode_limit(last.mode),
        unattended=not headers[0].interactive,
    ).with_permissions("read-only")


def _relevant_lines(path: Path) -> Iterator[JournalLine]:
    yield from islice(read_journal(path), 1)
    with path.open("rb") as file:
        for text in filter(_RELEVANT.search, file):
            with suppress(DecodeError):
                yield decode(JournalLine, text)


def _shows_a_host(line: JournalLine) -> bool:
    """Whether a line proves that a host ran the session, and not `craze prompt`.

    Only a host has clients, so only its turns name a client's command as their `cause`.
    """
    match line:
        case JournalHeader():
            return line.interactive
        case DiagNote():
            return line.kind == "host_stop"
        case EventLine(event_type="turn", event={"cause": _}):
            return True
    return False


def _with_settings(row: IndexRow, line: JournalLine) -> IndexRow:
    """Apply to `row` the mode, model and title that a line reports."""
    if not (isinstance(line, EventLine) and line.event_type == "meta"):
        return row
    with suppress(DecodeError):
        event = from_json(MetaEvent, line.event)
        if state := event.state:
            was = row.saved_launch
            mode = mode_limit(state.mode) if state.mode else was.mode
            row = replace(row, launch=replace(was, mode=mode, model=state.model or was.model))
            row = retitled(row, state.title or "", "agent" if event.text else "user")
    return row
