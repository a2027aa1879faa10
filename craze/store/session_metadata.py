"""`identities.db`: each session's parent, labels, star and summary, and the deleted sessions."""

import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import TypeVar

from craze.errors import Failure
from craze.store.database import DamagedDatabase, Database
from craze.store.index_rules import IndexRow
from craze.store.index_selection import row_to_load
from craze.store.metadata_rules import SessionMetadata, ancestors, checked_labels
from craze.system.ids import short_id
from protocol.codec import DecodeError, decode, encode

T = TypeVar("T")

METADATA = Database(
    "identities.db",
    (
        (
            """CREATE TABLE identities (
                session TEXT PRIMARY KEY, parent TEXT NOT NULL, labels TEXT NOT NULL,
                starred INTEGER NOT NULL, summary TEXT NOT NULL, summary_expires REAL NOT NULL,
                deleted_at TEXT NOT NULL
            )""",
            # A deleted session's rows leave the index, so that nothing offers or loads it.
            "CREATE TABLE deleted_rows (session TEXT NOT NULL, row BLOB NOT NULL)",
        ),
    ),
)


def read_all_metadata() -> dict[str, SessionMetadata]:
    """Every session's metadata, by its id. A session that never had any is absent."""
    with METADATA.reading() as db:
        return _all(db)


def read_metadata(session_id: str) -> SessionMetadata:
    with METADATA.reading() as db:
        return _one(db, session_id)


def change_metadata(
    session_id: str, change: Callable[[SessionMetadata], SessionMetadata]
) -> SessionMetadata:
    """Apply `change` inside one transaction, so that writers that race lose nothing."""
    with METADATA.writing() as db:
        by_id = _all(db)
        changed = change(by_id.get(session_id, SessionMetadata()))
        if session_id in (changed.parent, *ancestors(by_id, changed.parent)):
            raise Failure("a session cannot be its own ancestor")
        _put(db, session_id, changed)
        return changed


def save_parent_and_labels(session_id: str, parent: str, labels: Sequence[str]) -> None:
    """Save a new session's metadata. If it has no labels of its own, it takes its parent's."""
    with METADATA.writing() as db:
        inherited = _one(db, parent).labels
        _put(db, session_id, SessionMetadata(parent, checked_labels(labels) or inherited))


def mark_deleted(session_id: str, at: str, rows: Sequence[IndexRow]) -> bool:
    """Mark a session deleted, and keep its index `rows` for a restore.

    Returns False if it was marked already.
    """
    with METADATA.writing() as db:
        was = _one(db, session_id)
        _put(db, session_id, replace(was, deleted_at=was.deleted_at or at))
        db.executemany(
            "INSERT INTO deleted_rows VALUES (?, ?)", [(session_id, encode(row)) for row in rows]
        )
        return not was.deleted_at


def deleted_rows(mentioning: str = "") -> list[IndexRow]:
    """The index rows of the deleted sessions, or only of those that mention some text."""
    query = """SELECT row FROM deleted_rows WHERE :id IN ('', session) OR session IN
        (SELECT session FROM deleted_rows WHERE instr(row, :text)) ORDER BY rowid"""
    values = {"text": encode(mentioning)[1:-1], "id": mentioning}
    with METADATA.reading() as db:
        return [_cell(IndexRow, row) for (row,) in db.execute(query, values)]


def deletion_advice(wanted: str) -> str:
    """How to restore the deleted session that `wanted` names, or `""` if it names none."""
    with suppress(Failure):
        return _how_to_restore(row_to_load(deleted_rows(wanted), wanted).id)
    return ""


def refuse_if_deleted(session_id: str) -> None:
    """Raise `Failure` for a deleted session. A killed deletion or restore leaves it in the index.

    If it ran, `purge_after` would take it while it is in use.
    """
    try:
        is_deleted = read_metadata(session_id).deleted_at
    except Failure:  # A damaged file must not keep sessions from loading.
        return
    if is_deleted:
        raise Failure(_how_to_restore(session_id))


def _how_to_restore(session_id: str) -> str:
    short = short_id(session_id)
    return f"session {short} is deleted: `craze restore {short}` brings it back"


def mark_restored(session_id: str) -> None:
    with METADATA.writing() as db:
        db.execute("UPDATE identities SET deleted_at = '' WHERE session = ?", (session_id,))
        db.execute("DELETE FROM deleted_rows WHERE session = ?", (session_id,))


def forget_metadata(session_id: str) -> None:
    """Erase a session's metadata. Its parent becomes the parent of its children."""
    with METADATA.writing() as db:
        grandparent = _one(db, session_id).parent
        db.execute("UPDATE identities SET parent = ? WHERE parent = ?", (grandparent, session_id))
        db.execute("DELETE FROM identities WHERE session = ?", (session_id,))
        db.execute("DELETE FROM deleted_rows WHERE session = ?", (session_id,))


def _all(db: sqlite3.Connection) -> dict[str, SessionMetadata]:
    return _metadata_from(db.execute("SELECT * FROM identities"))


def _one(db: sqlite3.Connection, session_id: str) -> SessionMetadata:
    rows = db.execute("SELECT * FROM identities WHERE session = ?", (session_id,))
    return _metadata_from(rows).get(session_id, SessionMetadata())


def _metadata_from(rows: sqlite3.Cursor) -> dict[str, SessionMetadata]:
    labels_in = cache(partial(_cell, tuple[str, ...]))  # Many sessions have the same ones.
    return {
        session: SessionMetadata(parent, labels_in(labels), bool(starred), *rest)
        for session, parent, labels, starred, *rest in rows
    }


def _cell(kind: type[T], text: str | bytes) -> T:
    """Decode a stored JSON value. SQLite has no checksums, so damage in one shows only here."""
    try:
        return decode(kind, text.encode() if isinstance(text, str) else text)
    except DecodeError:
        raise DamagedDatabase(METADATA.path, "a record cannot be read") from None


def _put(db: sqlite3.Connection, session_id: str, metadata: SessionMetadata) -> None:
    db.execute(
        """REPLACE INTO identities VALUES
        (:session, :parent, :labels, :starred, :summary, :summary_expires, :deleted_at)""",
        {**vars(metadata), "session": session_id, "labels": json.dumps(metadata.labels)},
    )
