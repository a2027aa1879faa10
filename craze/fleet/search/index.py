"""`search.db`: the passages of every journal, under a trigram index. It can always be rebuilt.

A passage's id is its time in milliseconds, or the next free number. So the index gives matches
newest first without sorting them, and a page costs the same however many there are.

To keep the file small, the text is compressed, and the index records which passages have a trigram
but not where. The index therefore only names candidates, whose text is then checked.
"""

import sqlite3
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager

from craze.fleet.search.passages import Passage, folded
from craze.store.database import DamagedDatabase, Database
from craze.store.paths import craze_dir
from craze.system.directories import make_directories
from craze.system.locks import lock_within
from protocol.times import parse_time

_WAIT_SECONDS = 0.2

SEARCH = Database(
    "search.db",
    (
        (),  # An index of these two versions is discarded.
        (),
        (
            # `read_to` is how far the file was indexed, and `resume_at` where a fold can begin.
            """CREATE TABLE runs (
                id INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, inode TEXT NOT NULL,
                modified INTEGER NOT NULL, read_to INTEGER NOT NULL, resume_at INTEGER NOT NULL,
                with_replay INTEGER NOT NULL, session TEXT NOT NULL, incarnation TEXT NOT NULL,
                provider TEXT NOT NULL, workspace TEXT NOT NULL, started_at TEXT NOT NULL,
                damaged INTEGER NOT NULL
            )""",
            "CREATE INDEX runs_by_session ON runs (session)",
            """CREATE TABLE passages (
                id INTEGER PRIMARY KEY, run INTEGER NOT NULL, kind TEXT NOT NULL, at REAL,
                subagent TEXT NOT NULL, name TEXT NOT NULL, entry TEXT NOT NULL, text BLOB NOT NULL
            )""",
            "CREATE UNIQUE INDEX passages_by_name ON passages (run, subagent, name)",
            "CREATE INDEX passages_by_run ON passages (run)",
            # The text is folded first, since SQLite knows the case of fewer letters than Python.
            """CREATE VIRTUAL TABLE trigrams USING fts5 (
                text, content = '', columnsize = 0, detail = none,
                tokenize = 'trigram case_sensitive 1'
            )""",
            "INSERT INTO trigrams (trigrams, rank) VALUES ('hashsize', 16777216)",
            # Until its segments are merged, the trigram index only marks a text as deleted.
            "CREATE TABLE traces (session TEXT PRIMARY KEY)",
        ),
    ),
)


@contextmanager
def lock_index(while_waiting: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Hold the index's lock for the block. It waits however long another process's build takes."""
    make_directories(craze_dir())
    while (lock := lock_within(craze_dir() / f"{SEARCH.name}.lock", _WAIT_SECONDS)) is None:
        while_waiting()
    with lock:
        SEARCH.discard_if_older()
        yield


def unpacked(text: bytes) -> str:
    """Decompress a passage's text. Raises `DamagedDatabase`."""
    try:
        return zlib.decompress(text).decode()
    except (zlib.error, TypeError) as error:
        raise DamagedDatabase(SEARCH.path, error) from None


def put_passages(db: sqlite3.Connection, run: int, passages: Iterable[Passage]) -> None:
    """Add passages. One that is there already, such as a reply that has grown, is updated."""
    number = 0
    timed = [(_time_of(passage), passage) for passage in passages]
    for at, passage in sorted(timed, key=lambda each: each[0] or 0):
        key = run, passage.subagent, f"t{passage.tool_id}" if passage.tool_id else passage.entry_id
        query = "SELECT id, text FROM passages WHERE run = ? AND subagent = ? AND name = ?"
        if old := db.execute(query, key).fetchone():
            _update(db, old[0], unpacked(old[1]), passage.text)
            continue
        number = max(number + 1, int((at or 0) * 1000))
        values = (passage.kind, at, *key, passage.entry_id, _packed(passage.text))
        while not db.execute(
            """INSERT INTO passages (id, kind, at, run, subagent, name, entry, text)
            VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING""",
            (number, *values),
        ).rowcount:
            number += 1
        _index(db, number, passage.text)


def drop_run(db: sqlite3.Connection, run: int) -> None:
    for number, text in db.execute("SELECT id, text FROM passages WHERE run = ?", (run,)):
        _unindex(db, number, unpacked(text))
    db.execute("DELETE FROM passages WHERE run = ?", (run,))
    db.execute("REPLACE INTO traces SELECT session FROM runs WHERE id = ?", (run,))
    db.execute("DELETE FROM runs WHERE id = ?", (run,))


def forget_sessions(session_ids: Collection[str]) -> bool:
    """Drop these sessions' passages, and return whether `erase_traces` has work to do."""
    with SEARCH.writing() as db:
        for run, session in db.execute("SELECT id, session FROM runs").fetchall():
            if session in session_ids:
                drop_run(db, run)
        return db.execute("SELECT 1 FROM traces").fetchone() is not None


def erase_traces() -> None:
    """Rewrite the whole trigram index, so that nothing is left of dropped passages."""
    with SEARCH.writing() as db:
        db.execute("INSERT INTO trigrams (trigrams) VALUES ('optimize')")
        db.execute("DELETE FROM traces")


def _packed(text: str) -> bytes:
    return zlib.compress(text.encode())


def _time_of(passage: Passage) -> float | None:
    try:
        return parse_time(passage.at)
    except (ValueError, OverflowError):
        return None


def _update(db: sqlite3.Connection, number: int, old: str, new: str) -> None:
    if new != old:
        db.execute("UPDATE passages SET text = ? WHERE id = ?", (_packed(new), number))
        _unindex(db, number, old)
        _index(db, number, new)


def _index(db: sqlite3.Connection, number: int, text: str) -> None:
    db.execute("INSERT INTO trigrams (rowid, text) VALUES (?, ?)", (number, folded(text)))


def _unindex(db: sqlite3.Connection, number: int, text: str) -> None:
    statement = "INSERT INTO trigrams (trigrams, rowid, text) VALUES ('delete', ?, ?)"
    db.execute(statement, (number, folded(text)))
