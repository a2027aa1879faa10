"""Parsing a transcript's bytes, and finding where its last whole line ends."""

import codecs
from collections.abc import Iterator

from craze.agents.native.transcript.entries import (
    VERSION,
    Entry,
    MessageEntry,
    TranscriptHeader,
    UnknownEntry,
    decode_entry,
)
from craze.llm.api.messages import ToolResult
from protocol import json_text
from protocol.codec import DecodeError, from_json
from protocol.frozen import frozen


class UnreadableTranscript(ValueError):
    """The transcript must be left as it is. The text completes "the transcript PATH …"."""


@frozen
class ParsedTranscript:
    header: TranscriptHeader | None
    entries: list[Entry]
    whole: int
    """How many bytes the whole lines take. The rest is an unfinished write."""
    unanswered: list[str]
    """The ids of the last reply's calls, if the host ended before it saved their results."""


def parse(data: bytes) -> ParsedTranscript:
    header, entries, kept, whole = None, list[Entry](), 0, 0
    for number, value, end in _values(data):
        try:
            if header is None:
                header = _header(value)
            else:
                entries.append(decode_entry(value))
        except DecodeError as error:
            raise UnreadableTranscript(f"is damaged at line {number}: {error}") from None
        if end:
            kept, whole = len(entries), end
    if any(isinstance(entry, UnknownEntry) for entry in entries[max(kept - 1, 0) :]):
        raise UnreadableTranscript("ends with entries from a newer craze: upgrade craze to open it")
    return ParsedTranscript(
        header if whole else None, entries[:kept], whole, _unanswered(entries[:kept])
    )


def _values(data: bytes) -> Iterator[tuple[int, object, int]]:
    """Yield each line's number, value and end offset, which is 0 if it lacks its newline."""
    end, last = 0, len(data.rstrip())
    for number, line in enumerate(data.split(b"\n"), 1):
        end += len(line) + 1
        if not line.strip():
            continue
        try:
            value = json_text.loads(line.removeprefix(codecs.BOM_UTF8))
        except ValueError:
            if end < last:
                raise UnreadableTranscript(f"is damaged at line {number}: not valid JSON") from None
            return
        yield number, value, end if end <= len(data) else 0


def _header(value: object) -> TranscriptHeader:
    match value:
        case {"type": "session", "version": int(version)} if version > VERSION:
            raise UnreadableTranscript("was written by a newer craze: upgrade craze to open it")
        case {"type": "session"}:
            return from_json(TranscriptHeader, value)
    raise DecodeError("it is not a session's header")


def _unanswered(entries: list[Entry]) -> list[str]:
    """The ids of the last calls, if they lack results. Earlier ones must have theirs."""
    asked: list[str] = []
    for entry in entries:
        if isinstance(entry, MessageEntry):
            content = entry.message.content
            if [block.call_id for block in content if isinstance(block, ToolResult)] != asked:
                raise UnreadableTranscript(
                    f"is damaged at entry {entry.id}: calls and results do not pair"
                )
            asked = [call.id for call in entry.message.calls]
    return asked
