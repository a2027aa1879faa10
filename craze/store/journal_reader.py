"""Reading the journal of any run, finished, live or cut short."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from craze.errors import Failure
from craze.store.journal_lines import EVENT_CODEC, FORMAT, EventLine, Header, Line
from craze.store.paths import journal_dir
from craze.system.files import os_error_text
from craze.system.ids import is_session_id
from protocol.codec import DecodeError, decode, from_json
from protocol.frozen import frozen


class UnreadableJournal(Failure):
    """The file cannot be opened, is damaged before its last line, or has a newer format."""


@frozen(kw_only=True)
class _Versions:
    format: int
    event_codec: int = EVENT_CODEC


@frozen(kw_only=True)
class _QueueRow:
    id: str
    text: str = ""


@frozen(kw_only=True)
class _QueueEvent:
    queue: _QueueRow
    queue_change: str
    queue_pos: int = 0


def find_journal(workspace: str | Path, incarnation: str) -> Path | None:
    """The file of one run."""
    if not is_session_id(incarnation):
        return None
    return next(journal_dir(workspace).glob(f"*_{incarnation}.jsonl"), None)


def read_journal(path: Path, *, containing: bytes = b"") -> Iterator[Line]:
    """The header, then each line that has `containing` in it. A torn last line is passed over."""
    number = 0
    try:
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                try:
                    if number == 1:
                        yield _header(path, text)
                    elif containing in text and text.strip():
                        yield decode(Line, text)
                except DecodeError:
                    if text.endswith(b"\n"):
                        raise
    except OSError as error:
        raise UnreadableJournal(f"cannot read the journal {path}: {os_error_text(error)}") from None
    except DecodeError as error:
        raise UnreadableJournal(f"cannot read the journal {path}:{number}: {error}") from None


def unrun_prompts(workspace: str | Path, incarnation: str) -> list[str]:
    """The prompts that were still queued when a run ended, in order. Never raises.

    An index row's `incarnation` names the session's previous run until the next one records itself.
    """
    queue: list[_QueueRow] = []
    with suppress(OSError, UnreadableJournal, DecodeError):
        path = find_journal(workspace, incarnation)
        for line in read_journal(path, containing=b'"queueChange"') if path else ():
            if isinstance(line, EventLine) and line.event_type == "queue":
                queue = _changed(queue, from_json(_QueueEvent, line.event))
        return [row.text for row in queue]
    return []  # Past the damage, any of them may have run.


def _header(path: Path, text: bytes) -> Header:
    versions = decode(_Versions, text)
    if versions.format > FORMAT or versions.event_codec > EVENT_CODEC:
        raise UnreadableJournal(f"the journal {path} was written by a newer craze")
    return decode(Header, text)


def _changed(queue: list[_QueueRow], event: _QueueEvent) -> list[_QueueRow]:
    others = [row for row in queue if row.id != event.queue.id]
    match event.queue_change:
        case "sent" | "removed":
            return others
        case "edited":
            return [event.queue if row.id == event.queue.id else row for row in queue]
        case _:
            return [*others[: event.queue_pos], event.queue, *others[event.queue_pos :]]
