"""`bulletins.db`: news that any process can post, and that `craze events` passes on."""

import time
from typing import ClassVar

from craze.store.database import Database
from craze.system.ids import short_id
from protocol.codec import encode
from protocol.frozen import frozen
from protocol.times import Time, format_time

KEPT = 1000

BULLETINS = Database(
    "bulletins.db",
    (
        (
            """CREATE TABLE bulletins (
                number INTEGER PRIMARY KEY AUTOINCREMENT, event BLOB NOT NULL, line TEXT NOT NULL
            )""",
        ),
    ),
)


@frozen
class SessionDeleted:
    TAG: ClassVar = ("type", "session_deleted")
    SNAKE_CASE: ClassVar[bool] = True
    at: Time
    session_id: str
    session: str


def post_bulletin(event: object, line: str) -> None:
    """`event` is a dataclass with a `type` tag and an `at`; `line` says the same to a person."""
    with BULLETINS.writing() as db:
        added = db.execute("INSERT INTO bulletins VALUES (NULL, ?, ?)", (encode(event), line))
        db.execute("DELETE FROM bulletins WHERE number <= ?", ((added.lastrowid or 0) - KEPT,))


def post_deletion(session_id: str, title: str) -> None:
    line = f"{short_id(session_id)} deleted  {title}"
    post_bulletin(SessionDeleted(format_time(time.time()), session_id, title), line)


def bulletins_after(number: int | None) -> tuple[int, list[tuple[bytes, str]]]:
    """Each event's JSON and line since a mark, and the next mark. None marks the present."""
    with BULLETINS.reading() as db:
        (last,) = db.execute("SELECT coalesce(max(number), 0) FROM bulletins").fetchone()
        query = "SELECT event, line FROM bulletins WHERE number > ? ORDER BY number"
        return last, db.execute(query, (last if number is None else number,)).fetchall()
