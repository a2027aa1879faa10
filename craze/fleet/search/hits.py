"""A search's hits: their snippets, and their positions in a transcript. No I/O."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import ClassVar

from craze.fleet.entry_ids import parse_locator
from craze.fleet.search.passages import folded, text_of
from protocol.codec import member
from protocol.control.snapshot import Entry
from protocol.frozen import frozen
from protocol.text import ELLIPSIS
from protocol.times import Time

SNIPPET_CHARS = 240
_LEAD_CHARS = 40


@frozen
class Match:
    """A match's range within a snippet, in code points, with `end` excluded."""

    start: int
    end: int


@frozen(kw_only=True)
class TranscriptHit:
    SNAKE_CASE: ClassVar[bool] = True
    session_id: str
    session_name: str
    repo_path: str
    repo_name: str
    cwd: str
    agent: str
    agent_session_id: str
    subagent: str = ""
    kind: str
    timestamp: Time = ""
    snippet: str
    matches: tuple[Match, ...]
    locator: str
    running: bool = member(False, always=True)
    loadable: bool = member(False, always=True)


def snippet_of(text: str, needle: str) -> tuple[str, tuple[Match, ...]]:
    """Cut the text around the first match of `needle`, which must be case-folded.

    Return that snippet and the matches in it. With no match, both are empty.
    """
    spans = _spans(text, needle)
    if (first := next(spans, None)) is None:
        return "", ()
    room = SNIPPET_CHARS - 2 * len(ELLIPSIS)
    start = max(0, first[0] - max(0, min(_LEAD_CHARS, room - (first[1] - first[0]))))
    end = min(len(text), start + room)
    lead = ELLIPSIS if start > 0 else ""
    trail = ELLIPSIS if end < len(text) else ""
    shift, matches = len(lead) - start, []
    span: tuple[int, int] | None = first
    while span and span[0] < end:
        matches.append(Match(span[0] + shift, min(span[1], end) + shift))
        span = next(spans, None)
    return lead + text[start:end] + trail, tuple(matches)


def bracketed(hit: TranscriptHit) -> str:
    """Return the hit's snippet, with each match in square brackets."""
    text = hit.snippet
    for match in reversed(hit.matches):
        text = f"{text[: match.start]}[{text[match.start : match.end]}]{text[match.end :]}"
    return text


def position_of(hit: TranscriptHit, entries: Sequence[Entry], incarnation: str) -> int | None:
    """Find the index of the hit's entry.

    A load renumbers the entries, so after one the entry is found by its text.
    """
    locator = parse_locator(hit.locator)
    if locator and (locator.incarnation, locator.subagent) == (incarnation, ""):
        positions = (
            position for position, entry in enumerate(entries) if entry.id == locator.entry_id
        )
        if (position := next(positions, None)) is not None:
            return position
    texts = [(n, text_of(entry)) for n, entry in enumerate(entries) if entry.kind != "thought"]
    matched = [hit.snippet[match.start : match.end] for match in hit.matches[:1]]
    for clue in (hit.snippet.strip(ELLIPSIS), *matched):
        if found := [position for position, text in texts if clue in text]:
            return found[-1]
    return None


def _spans(text: str, needle: str) -> Iterator[tuple[int, int]]:
    """Give each match's range in `text`.

    Case folding can lengthen a letter, as `ß` to `ss`, so positions in the folded text are mapped
    back.
    """
    haystack = folded(text)
    position = haystack.find(needle)
    is_aligned = position < 0 or len(haystack) == len(text)
    ends = [] if is_aligned else list(accumulate(len(folded(letter)) for letter in text))
    covered = 0
    while position >= 0:
        start, end = position, position + len(needle)
        position = haystack.find(needle, end)
        if ends:
            start, end = bisect_right(ends, start), bisect_left(ends, end) + 1
        if start >= covered:
            covered = end
            yield start, end
