"""The session index file. Writers take a lock and block, so a host calls them in a thread."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from craze.errors import Failure
from craze.store.index_rules import (
    MAX_ROWS,
    IndexRow,
    TitleSource,
    merged,
    newest_first,
    retitled,
    with_row,
)
from craze.store.paths import index_path
from craze.system.directories import make_directories
from craze.system.files import read_text, reason, remove_temporaries, replace_file
from craze.system.ids import uuid7
from craze.system.locks import lock_within
from craze.system.terminal_text import clean_title
from protocol import json_text
from protocol.codec import DecodeError, from_json, to_json, wire_name
from protocol.control.launch import LaunchSpec
from protocol.control.settings import Spend
from protocol.times import format_time, parse_time

_LAUNCH_MEMBERS = {wire_name(LaunchSpec, field) for field in fields(LaunchSpec)}


class UnreadableIndex(Failure):
    """The file cannot be read, or has a bad line. It is never rewritten in that state."""


class UnwritableIndex(Failure):
    """The file or its lock cannot be written."""


class IndexBusy(Failure):
    """Another writer kept the lock for too long."""


class IndexChanged(Failure):
    """A row that was read a moment ago is gone."""


def read_index() -> list[IndexRow]:
    """Every row, newest first."""
    return newest_first(_IndexFile(index_path()).rows)


def index_stamp() -> tuple[int, int, int] | None:
    """A cheap sign of change. A write replaces the file, so the inode helps a coarse clock."""
    try:
        status = index_path().stat()
    except (OSError, Failure):
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def record_session(
    *,
    provider: str,
    session_id: str,
    cwd: str,
    craze_id: str = "",
    title: str = "",
    title_source: TitleSource = "prompt",
    launch: LaunchSpec | None = None,
    incarnation: str = "",
    spent: Spend | None = None,
    now: float | None = None,
    lock_seconds: float = 10.0,
) -> IndexRow:
    """Add or refresh a session's row, and return it. What is left empty keeps its saved value."""
    if not (provider and session_id and cwd):
        raise UnwritableIndex("the session cannot be saved: its agent gave it no id")
    with _locked(lock_seconds) as file:
        news = IndexRow(
            provider=provider,
            session_id=session_id,
            cwd=cwd,
            craze_id=craze_id,
            title=title,
            launch=launch,
            incarnation=incarnation,
            spent=spent,
            worktree=(launch.worktree if launch else "") or "",
            updated_at=format_time(time.time() if now is None else now),
        )
        row = merged(file.rows, news, title_source)
        file.write(with_row(file.rows, row, starred=_starred(file.rows)))
        return row


def ensure_craze_id(row: IndexRow, *, lock_seconds: float = 2.0) -> IndexRow:
    """`row` with a craze id. Loaders that race all get the same one."""
    if row.craze_id:
        return row
    with _locked(lock_seconds) as file:
        current = next((each for each in file.rows if each.key == row.key), None)
        if current is None:
            raise IndexChanged("the session index changed — try again")
        if not current.craze_id:
            current = replace(current, craze_id=uuid7())
            file.write([current if each.slot == row.slot else each for each in file.rows])
        return current


def retitle_session(session_id: str, title: str) -> bool:
    """Pin a title on every row of a session, and say whether it has any."""
    with _locked(10.0) as file:
        if is_saved := any(row.id == session_id for row in file.rows):
            file.write([retitled(r, title, "user") if r.id == session_id else r for r in file.rows])
        return is_saved


def set_launch(session_id: str, launch: LaunchSpec) -> None:
    """Change what a load of a session restores. The caller holds the session's claim."""
    with _locked(10.0) as file:
        file.write([replace(r, launch=launch) if r.id == session_id else r for r in file.rows])


def remove_session(session_id: str) -> None:
    """Drop every row of a session. The caller holds its claim, so no host writes them again."""
    with _locked(10.0) as file:
        file.write([row for row in file.rows if row.id != session_id])


def put_back(rows: Sequence[IndexRow]) -> None:
    """Undo `remove_session`. A row that is there already stays as it is."""
    with _locked(10.0) as file:
        file.write(list({row.slot: row for row in (*rows, *file.rows)}.values()))


def _starred(rows: Sequence[IndexRow]) -> set[str]:
    """Read only once the index is full. While the stars cannot be read, every row has one."""
    if len(rows) < MAX_ROWS:
        return set()
    from craze.store.identities import read_identities

    try:
        return {session for session, identity in read_identities().items() if identity.starred}
    except Failure:
        return {row.id for row in rows}


class _IndexFile:
    """The rows in file order, and the JSON that each came from."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._read: dict[tuple[str, str, str], tuple[IndexRow, dict[str, Any]]] = {}
        for number, line in enumerate(_lines(path), 1):
            if line.strip():
                row, members = _parse(line, f"{path}:{number}")
                self._read.pop((*row.key, ""), None)
                self._read.pop(row.slot, None)
                self._read[row.slot] = row, members
        self.rows = [row for row, _ in self._read.values()]

    def write(self, rows: list[IndexRow]) -> None:
        target = Path(os.path.realpath(self._path))
        remove_temporaries(target)
        replace_file(target, b"".join(json_text.dumps(self._json(row)) + b"\n" for row in rows))

    def _json(self, row: IndexRow) -> object:
        before, members = self._read.get(row.slot, (None, {}))
        if before is row:
            return members
        written = to_json(row)
        if row.launch is not None:
            written["launch"] |= self._newer_launch_members(row)
        return written

    def _newer_launch_members(self, row: IndexRow) -> dict[str, object]:
        """Settings that a later release saved for this session must outlive our rewrite."""
        return {
            name: value
            for before, members in self._read.values()
            if before.slot == (*row.key, "") or before.id == row.id
            for name, value in (members.get("launch") or {}).items()
            if name not in _LAUNCH_MEMBERS
        }


@contextmanager
def _locked(seconds: float) -> Iterator[_IndexFile]:
    path = index_path()
    try:
        make_directories(path.parent)
        lock = lock_within(path.with_name(f"{path.name}.lock"), seconds)
        if lock is None:
            raise IndexBusy("the session index is busy — try again")
        with lock:
            yield _IndexFile(path)
    except OSError as error:
        raise UnwritableIndex(f"cannot write the session index {path}: {reason(error)}") from None


def _lines(path: Path) -> list[str]:
    try:
        return read_text(path).split("\n")  # `splitlines` would also split at U+2028 in a title.
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UnreadableIndex(f"cannot read the session index {path}: {reason(error)}") from None


def _parse(line: str, place: str) -> tuple[IndexRow, dict[str, Any]]:
    cause = "not valid JSON"
    try:
        members = json_text.loads(line.encode())
        row = from_json(IndexRow, _without_bad_created_at(members))
        cause = "updatedAt is not a time"
        parse_time(row.updated_at)
        if row.session_id and row.provider and row.cwd:
            return replace(row, title=clean_title(row.title)), members
        cause = "sessionId, provider and cwd must not be empty"
    except DecodeError as error:
        cause = str(error)
    except ValueError:
        pass
    raise UnreadableIndex(f"cannot read the session index {place}: {cause}")


def _without_bad_created_at(members: Any) -> Any:
    try:
        parse_time(members["createdAt"])
    except (TypeError, ValueError, KeyError):
        return {**members, "createdAt": ""} if isinstance(members, dict) else members
    return members
