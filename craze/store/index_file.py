"""`sessions.jsonl` as a file: reading some or all of its lines, appending, and compacting.

A save appends a line, which replaces the earlier lines of its row. The file is compacted each time
it has grown by a quarter, so the average save costs the same at any size. A lookup searches the
bytes and decodes only the lines that match, so there is no second index to fall out of date.

`sessions.state` records the file's size and times as craze last left it. If they differ, an editor,
an older craze or a killed writer has been there, and the whole file is checked before the next
write. Lines that cannot be read are set aside in `sessions.bad`.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from craze.errors import Failure
from craze.store.index_rules import IndexRow
from craze.store.paths import display_path, index_path
from craze.system.files import (
    decode_text,
    os_error_text,
    read_bytes,
    remove_temporaries,
    replace_file,
)
from craze.system.terminal_text import clean_title
from protocol import json_text
from protocol.codec import DecodeError, decode, encode, from_json, to_json, wire_name
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen
from protocol.text import KIB
from protocol.times import parse_time

Stamp: TypeAlias = tuple[int, ...]

_LAUNCH_MEMBERS = {wire_name(LaunchSpec, each) for each in fields(LaunchSpec)}
_GROWTH = 1.25
_FIRST_TAIL = 16 * KIB
_NOTE = b"# "


class UnreadableIndex(Failure):
    """The file itself cannot be read."""


class IndexLine(NamedTuple):
    row: IndexRow
    text: bytes


class BadLine(NamedTuple):
    number: int
    text: bytes
    cause: str


@dataclass
class ParsedIndex:
    """The good and the bad lines in file order, without those that a later line replaces."""

    lines: list[IndexLine] = field(default_factory=list)
    bad: list[BadLine] = field(default_factory=list)

    @property
    def rows(self) -> list[IndexRow]:
        return [line.row for line in self.lines]


@frozen
class IndexState:
    """The content of `sessions.state`."""

    stamp: Stamp
    compacted: int
    """The file's size after its last compaction."""

    @property
    def is_overgrown(self) -> bool:
        return _size(self.stamp) > self.compacted * _GROWTH


def index_stamp() -> Stamp:
    """The file's size, inode and times, which show cheaply that it changed.

    Empty if it is missing.
    """
    try:
        status = index_path().stat()
    except (OSError, Failure):
        return ()
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def read_state() -> IndexState | None:
    with suppress(OSError, DecodeError):
        return decode(IndexState, read_bytes(_state_path(), KIB))
    return None


def read_lines() -> list[bytes]:
    """The file's lines in UTF-8, however it was saved. Raises `UnreadableIndex`."""
    return _split(_read())


def parse(texts: Sequence[bytes]) -> ParsedIndex:
    parsed, later = ParsedIndex(), set[tuple[str, str, str]]()
    for number, text in reversed(list(enumerate(texts, 1))):
        if not text.strip():
            continue
        try:
            row = _decode(text)
        except ValueError as error:
            parsed.bad.append(BadLine(number, text, str(error)))
            continue
        if row.slot not in later:
            parsed.lines.append(IndexLine(row, text))
            later |= {row.slot, (*row.key, "")}
    parsed.lines.reverse()
    parsed.bad.reverse()
    return parsed


def containing(texts: Sequence[bytes], needles: Collection[bytes]) -> list[bytes]:
    """The lines that have any of `needles` in them, in order."""
    found = {
        position for needle in needles for position, text in enumerate(texts) if needle in text
    }
    return [texts[position] for position in sorted(found)]


def tails() -> Iterator[list[bytes]]:
    """Yield ever longer tails of the file as lines, and last the whole file.

    The file must be one that craze has checked, and so be in UTF-8.
    """
    length = _FIRST_TAIL
    while (start := _size(index_stamp()) - length) > 0:
        with index_path().open("rb") as file:
            file.seek(start)
            yield file.read().splitlines()[1:]
        length *= 4
    yield read_lines()


def append(rows: Sequence[IndexRow], earlier: Sequence[IndexLine], state: IndexState) -> IndexState:
    """Append rows to the file that `state` describes. The caller holds the lock.

    `earlier` are the session's existing lines, whose unknown launch settings are carried over.
    """
    data = b"".join(json_text.dumps(_members(row, earlier)) + b"\n" for row in rows)
    _append_durably(index_path(), data)
    return replace(state, stamp=index_stamp())


def compact(without: Collection[str] = ()) -> tuple[IndexState, list[IndexRow]]:
    """Rewrite the file without replaced lines, bad lines, or the sessions in `without`.

    Bad lines are set aside. The caller holds the lock.
    """
    stamp, data = index_stamp(), _read()
    parsed = parse(_split(data))
    kept = [line for line in parsed.lines if line.row.id not in without]
    target = Path(os.path.realpath(index_path()))
    for path in (target, _state_path(), _aside_path()):
        remove_temporaries(path)
    if (wanted := b"".join(line.text + b"\n" for line in kept)) != data:
        if index_stamp() != stamp:
            raise Failure("the session index is being edited — try again")
        _set_aside(parsed.bad)
        replace_file(target, wanted)
        stamp = index_stamp()
    return IndexState(stamp, len(wanted)), [line.row for line in kept]


def save_state(state: IndexState) -> None:
    with suppress(OSError):  # Without it, the next writer checks the whole file.
        replace_file(_state_path(), encode(state) + b"\n", durable=False)


def set_aside_notice() -> str:
    """A line for the user about the lines in `sessions.bad`, or `""` if there are none."""
    notes = [text[len(_NOTE) :] for text in _aside_lines() if text.startswith(_NOTE)]
    if not notes:
        return ""
    more = f" and {len(notes) - 1} more" if notes[1:] else ""
    where = display_path(_aside_path())
    return f"a bad line of the session index ({decode_text(notes[-1])}){more} is kept in {where}"


def named_in_set_aside(session_ids: Collection[str]) -> set[str]:
    """Those of `session_ids` that appear in `sessions.bad`."""
    text = b"\n".join(_aside_lines())
    return {each for each in session_ids if each.encode() in text}


def forget_set_aside(needles: Collection[bytes]) -> None:
    """Drop the lines of `sessions.bad` that have any of `needles`. The caller holds the lock."""
    kept: list[bytes] = []
    for text in (texts := _aside_lines()):
        if not any(needle in text for needle in needles):
            kept.append(text)
        elif kept and kept[-1].startswith(_NOTE):
            kept.pop()
    if kept != texts:
        replace_file(_aside_path(), b"".join(text + b"\n" for text in kept))


def _read() -> bytes:
    try:
        return read_bytes(path := index_path())
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise UnreadableIndex(
            f"cannot read the session index {path}: {os_error_text(error)}"
        ) from None


def _split(data: bytes) -> list[bytes]:
    """Split the file into lines. A file that starts with `{` is UTF-8, and needs no decoding."""
    return (data if data.startswith(b"{") else decode_text(data).encode()).splitlines()


def _decode(text: bytes) -> IndexRow:
    """Decode and check one line. The `ValueError` says what is wrong with it."""
    cause = "not valid JSON"
    try:
        row = from_json(IndexRow, _without_bad_created_at(_loads(text)))
        cause = "updatedAt is not a time"
        parse_time(row.updated_at)
        if row.session_id and row.provider and row.cwd:
            return (
                row if (title := clean_title(row.title)) == row.title else replace(row, title=title)
            )
        cause = "sessionId, provider and cwd must not be empty"
    except DecodeError as error:
        cause = str(error)
    except ValueError:
        pass
    raise ValueError(cause)


def _loads(text: bytes) -> Any:
    return json_text.loads(text.decode("utf-8", "replace").encode())


def _without_bad_created_at(members: Any) -> Any:
    try:
        parse_time(members["createdAt"])
    except (TypeError, ValueError, KeyError):
        return {**members, "createdAt": ""} if isinstance(members, dict) else members
    return members


def _members(row: IndexRow, earlier: Sequence[IndexLine]) -> object:
    """The row as JSON, with the launch settings that a later release saved and we do not know."""
    members = to_json(row)
    for line in earlier if row.launch is not None else ():
        saved = _loads(line.text).get("launch") or {}
        members["launch"] |= {name: saved[name] for name in saved if name not in _LAUNCH_MEMBERS}
    return members


def _set_aside(bad: Sequence[BadLine]) -> None:
    """Add bad lines to `sessions.bad`, except those that a killed writer has already added."""
    name, there = index_path().name, set(_aside_lines())
    entries = [
        b"%b%b\n%b\n" % (_NOTE, f"{name}:{line.number}: {line.cause}".encode(), line.text)
        for line in bad
        if line.text not in there
    ]
    if bad:  # A missing state makes the next repair recover their sessions, even after a kill.
        _state_path().unlink(missing_ok=True)
    if entries:
        before = b"".join(text + b"\n" for text in _aside_lines())
        replace_file(_aside_path(), before + b"".join(entries))


def _aside_lines() -> list[bytes]:
    try:
        return read_bytes(_aside_path()).splitlines()
    except (FileNotFoundError, NotADirectoryError):
        return []


def _append_durably(path: Path, data: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        end = os.fstat(descriptor).st_size
        try:
            while data:  # On a full disk, one write is short and the next one fails.
                data = data[os.write(descriptor, data) :]
        except OSError:
            os.ftruncate(descriptor, end)
            raise
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _size(stamp: Stamp) -> int:
    return stamp[0] if stamp else 0


def _state_path() -> Path:
    return index_path().with_suffix(".state")


def _aside_path() -> Path:
    return index_path().with_suffix(".bad")
