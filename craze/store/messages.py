"""`messages.db`: inboxes and topics, who has read how far, and which messages owe a wake.

A message owes a wake from its delivery until its receiver's host has started a turn for it.
"""

import os
import sqlite3
import time
from typing import Any

from craze.store.callers import why_cannot_direct, why_outside_budget
from craze.store.config_tables import MessageLimits
from craze.store.database import Database
from craze.store.message_rules import (
    INBOX,
    MESSAGES_FILE,
    SYSTEM_TOPICS,
    InboxMessage,
    MessageDraft,
    Topic,
    checked_body,
    inbox_of,
    why_not_wake,
)
from protocol.frozen import frozen
from protocol.times import format_time

_HOUR = 3600
_PAGE = 200
_DEFAULTS = MessageLimits()
_MESSAGE = (
    "id, seq, stream, body, sender_id, sender_name, thread_id, reply_to, created_at, no_reply"
)
_POSITION = "coalesce((SELECT seq FROM positions WHERE reader = :reader AND stream = {}), 0)"
_UNREAD = "stream = :stream AND seq > " + _POSITION.format(":stream")

MESSAGES = Database(
    MESSAGES_FILE,
    (
        (
            """CREATE TABLE messages (
                number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
                seq INTEGER NOT NULL, stream TEXT NOT NULL, body TEXT NOT NULL,
                sender_id TEXT NOT NULL, sender_name TEXT NOT NULL, thread_id TEXT NOT NULL,
                reply_to TEXT NOT NULL, created_at TEXT NOT NULL, no_reply INTEGER NOT NULL,
                hops INTEGER NOT NULL, owes_wake INTEGER NOT NULL, UNIQUE (stream, seq)
            )""",
            """CREATE TABLE positions (
                reader TEXT NOT NULL, stream TEXT NOT NULL, seq INTEGER NOT NULL,
                PRIMARY KEY (reader, stream)
            )""",
            # `hops` is 0 once the turn that the wake began is over.
            "CREATE TABLE wakes (session TEXT NOT NULL, at REAL NOT NULL, hops INTEGER NOT NULL)",
        ),
        (
            # A stream's count outlives its messages, or new ones would fall behind read positions.
            "CREATE TABLE streams (name TEXT PRIMARY KEY, seq INTEGER NOT NULL)",
            "INSERT INTO streams SELECT stream, max(seq) FROM messages GROUP BY stream",
            "CREATE INDEX messages_by_age ON messages (created_at)",
        ),
    ),
)


@frozen
class Delivery:
    message: InboxMessage
    wakes: bool
    """Whether the sender should now tell the receiver's host to check its inbox."""
    held: str = ""
    """Why the wake that was asked for is refused. Empty if it is not."""


def publish(topic: str, draft: MessageDraft, limits: MessageLimits = _DEFAULTS) -> InboxMessage:
    with MESSAGES.writing() as db:
        return _insert(db, topic, draft, limits)


def deliver(
    receiver: str, draft: MessageDraft, limits: MessageLimits = _DEFAULTS, wake: bool = True
) -> Delivery:
    """Put a message in a session's inbox."""
    forbidden, sender = None, draft.sender.id
    if wake and draft.sender.is_session:
        forbidden = why_cannot_direct(sender, receiver) or why_outside_budget(sender, receiver)
    with MESSAGES.writing() as db:
        query = "SELECT coalesce(max(hops), 0) + 1 FROM wakes WHERE session = ?"
        (hops,) = db.execute(query, (draft.sender.id,)).fetchone()
        query = "SELECT count(*) FROM wakes WHERE session = ? AND at > ?"
        (recent,) = db.execute(query, (receiver, time.time() - _HOUR)).fetchone()
        held = (forbidden or why_not_wake(draft.sender, hops, recent, limits)) if wake else ""
        wakes = wake and not held
        return Delivery(_insert(db, inbox_of(receiver), draft, limits, hops, wakes), wakes, held)


def read_stream(stream: str, *, after: int, thread_id: str = "") -> list[InboxMessage]:
    """Read one page of a stream. For the next, pass this page's last `seq` as `after`."""
    with MESSAGES.reading() as db:
        where = "stream = ? AND seq > ? AND ? IN ('', thread_id) ORDER BY seq LIMIT ?"
        return _select(db, where, (stream, after, thread_id, _PAGE))


def read_position(reader: str, stream: str) -> int:
    """The `seq` of the last message that `reader` has marked as read, or 0."""
    with MESSAGES.reading() as db:
        query = "SELECT " + _POSITION.format(":stream")
        return int(db.execute(query, {"reader": reader, "stream": stream}).fetchone()[0])


def acknowledge(reader: str, stream: str, through: int | None = None) -> int:
    """Mark a stream as read, wholly or `through` a seq. Returns how many messages that marks."""
    names = {"reader": reader, "stream": stream, "through": through}
    with MESSAGES.writing() as db:
        query = f"SELECT count(*), max(seq) FROM messages WHERE {_UNREAD}"
        count, last = db.execute(f"{query} AND seq <= coalesce(:through, seq)", names).fetchone()
        if count:
            db.execute("REPLACE INTO positions VALUES (?, ?, ?)", (reader, stream, last))
        return int(count)


def list_streams(reader: str) -> list[Topic]:
    """Every topic and inbox, with its unread count: `reader`'s, or for an inbox its owner's."""
    owner = f"iif(stream LIKE '{INBOX}%', substr(stream, {len(INBOX) + 1}), :reader)"
    query = f"""SELECT stream, count(*), sum(messages.seq > coalesce(position, 0)) FROM messages
        LEFT JOIN (SELECT reader, stream, seq AS position FROM positions WHERE reader = {owner})
        USING (stream) GROUP BY stream ORDER BY stream"""
    with MESSAGES.reading() as db:
        return [Topic(*row) for row in db.execute(query, {"reader": reader})]


def published_after(number: int | None) -> tuple[int, list[InboxMessage]]:
    """The latest message's number, and the public topics' messages after `number`.

    With None, no messages are returned: a new reader starts from the present.
    """
    with MESSAGES.reading() as db:
        (last,) = db.execute("SELECT coalesce(max(number), 0) FROM messages").fetchone()
        public = f"stream NOT GLOB '{INBOX}*' AND stream NOT GLOB '{SYSTEM_TOPICS}*'"
        where = f"number > ? AND {public} ORDER BY number"
        return last, _select(db, where, (last if number is None else number,))


def begin_wake(session_id: str) -> list[InboxMessage]:
    """Return the unread messages that owe a wake.

    If there are any, count one wake of the session.
    """
    names = {"reader": session_id, "stream": inbox_of(session_id), "now": time.time()}
    with MESSAGES.writing() as db:
        if owing := _select(db, f"{_UNREAD} AND owes_wake ORDER BY seq", names):
            db.execute("DELETE FROM wakes WHERE hops = 0 AND at < ?", (time.time() - _HOUR,))
            hops = f"SELECT max(hops) FROM messages WHERE {_UNREAD} AND owes_wake"
            db.execute(f"INSERT INTO wakes VALUES (:reader, :now, ({hops}))", names)
        return owing


def confirm_wake(session_id: str, through: int) -> None:
    """Record that the session accepted the wake's prompt, so these messages owe no wake."""
    with MESSAGES.writing() as db:
        query = "UPDATE messages SET owes_wake = 0 WHERE stream = ? AND seq <= ? AND owes_wake"
        db.execute(query, (inbox_of(session_id), through))


def end_wake(session_id: str) -> None:
    """Record that the wake's turn is over, so what the session sends next starts a new chain."""
    with MESSAGES.writing() as db:
        db.execute("UPDATE wakes SET hops = 0 WHERE session = ?", (session_id,))


def owed_notice(session_id: str) -> InboxMessage | None:
    """The oldest message that should have woken the session, such as a CI failure."""
    owed = begin_wake(session_id)
    end_wake(session_id)
    return owed[0] if owed else None


def take_over_wakes(session_id: str) -> bool:
    """End any wake that the session's last host died in, and return whether one is still owed."""
    end_wake(session_id)
    names = {"reader": session_id, "stream": inbox_of(session_id)}
    with MESSAGES.reading() as db:
        return bool(_select(db, f"{_UNREAD} AND owes_wake LIMIT 1", names))


def forget_messages(session_id: str) -> None:
    """Erase a session's inbox, and every message that it sent."""
    if MESSAGES.path.exists():
        with MESSAGES.writing() as db:
            query = "DELETE FROM messages WHERE stream = ? OR sender_id = ?"
            db.execute(query, (inbox_of(session_id), session_id))
            db.execute("DELETE FROM streams WHERE name = ?", (inbox_of(session_id),))
            db.execute("DELETE FROM positions WHERE reader = ?", (session_id,))
            db.execute("DELETE FROM wakes WHERE session = ?", (session_id,))


def _insert(
    db: sqlite3.Connection,
    stream: str,
    draft: MessageDraft,
    limits: MessageLimits,
    hops: int = 0,
    owes_wake: bool = False,
) -> InboxMessage:
    db.execute(
        "INSERT INTO streams VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET seq = seq + 1",
        (stream,),
    )
    (seq,) = db.execute("SELECT seq FROM streams WHERE name = ?", (stream,)).fetchone()
    _expire(db, stream, seq, limits)
    new_id = f"msg_{os.urandom(8).hex()}"
    message = InboxMessage(
        id=new_id,
        seq=seq,
        stream=stream,
        body=checked_body(draft.body),
        sender_id=draft.sender.id,
        sender_name=draft.sender.name,
        thread_id=draft.thread_id or new_id,
        reply_to=draft.reply_to,
        created_at=format_time(time.time()),
        no_reply=draft.no_reply,
    )
    values = (*vars(message).values(), hops, owes_wake)
    marks = ", ".join("?" * len(values))
    db.execute(f"INSERT INTO messages ({_MESSAGE}, hops, owes_wake) VALUES ({marks})", values)
    return message


def _expire(db: sqlite3.Connection, stream: str, newest: int, limits: MessageLimits) -> None:
    if limits.max_age:
        oldest = format_time(max(0, time.time() - limits.max_age))
        db.execute("DELETE FROM messages WHERE created_at < ?", (oldest,))
    if 0 < limits.max_per_stream < newest:
        last_gone = newest - limits.max_per_stream
        db.execute("DELETE FROM messages WHERE stream = ? AND seq <= ?", (stream, last_gone))


def _select(db: sqlite3.Connection, where: str, values: Any) -> list[InboxMessage]:
    rows = db.execute(f"SELECT {_MESSAGE} FROM messages WHERE {where}", values)
    return [InboxMessage(*row[:-1], no_reply=bool(row[-1])) for row in rows]  # type: ignore[misc]
