"""Cuts the strings outside the transcripts, so that no single one can fill a snapshot."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from protocol.control.settings import SlashRow, SlashSection
from protocol.control.snapshot import CurrentTurn, OpenAsk, RosterAgent, Settings, TruncatedSections
from protocol.text import KIB, head, size
from protocol.transcript.model import with_truncated_flags

T = TypeVar("T")
Flagged = TypeVar("Flagged", CurrentTurn, OpenAsk, RosterAgent)

STRING_BYTES = 256 * KIB
SLASH_ROWS = 512


def clipped(value: T) -> T:
    """`value` with each string in it cut to 256 KiB. It equals `value` if none was longer."""
    cut: Any = value
    if isinstance(value, str) and size(value) > STRING_BYTES:
        cut = head(value, STRING_BYTES)
    elif isinstance(value, tuple):
        cut = tuple(map(clipped, value))
    elif isinstance(value, Mapping):
        cut = {clipped(key): clipped(item) for key, item in value.items()}
    elif is_dataclass(value) and not isinstance(value, type):
        cut = replace(value, **{name: clipped(item) for name, item in vars(value).items()})
    result: T = cut
    return result


def clipped_and_flagged(item: Flagged) -> Flagged:
    cut = clipped(item)
    return item if cut == item else replace(cut, truncated=True)


def clipped_settings(settings: Settings) -> Settings:
    sections = {f.name: getattr(settings, f.name) for f in fields(TruncatedSections)}
    cut = {name: clipped(section) for name, section in sections.items() if name != "slash"}
    cut["slash"] = settings.slash and _clipped_slash(settings.slash)
    changed = {name: True for name in cut if cut[name] != sections[name]}
    return with_truncated_flags(replace(settings, **cut), changed)


def _clipped_slash(slash: SlashSection) -> SlashSection | None:
    """Cut only a row's prose. A row with any other string too long is dropped, as it is run."""
    rows = (_with_prose_clipped(row) for row in slash.items)
    kept = tuple(row for row in rows if clipped(row) == row)[:SLASH_ROWS]
    return SlashSection(kept) if kept else None


def _with_prose_clipped(row: SlashRow) -> SlashRow:
    if run := row.run:
        run = replace(run, arg_hint=clipped(run.arg_hint), reason=clipped(run.reason))
    return replace(row, description=clipped(row.description), run=run)
