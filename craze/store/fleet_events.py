"""`bulletins.db`: events that any process can post, and that `craze events` prints."""

import time
from typing import ClassVar

from craze.store.database import Database
from craze.system.ids import short_id
from protocol import json_text
from protocol.codec import encode
from protocol.frozen import frozen
from protocol.times import Time, format_time

KEPT = 1000

FLEET_EVENTS = Database(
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

    @property
    def line(self) -> str:
        return f"{short_id(self.session_id)} deleted  {self.session}"


def post_fleet_event(event: object, line: str) -> None:
    """Post `event`, a dataclass with a `type` tag and an `at`. `line` is its text for a person."""

    def post() -> None:
        with FLEET_EVENTS.writing() as db:
            added = db.execute("INSERT INTO bulletins VALUES (NULL, ?, ?)", (encode(event), line))
            db.execute("DELETE FROM bulletins WHERE number <= ?", ((added.lastrowid or 0) - KEPT,))

    FLEET_EVENTS.afresh_if_damaged(post)


def post_deletion(session_id: str, title: str) -> None:
    event = SessionDeleted(format_time(time.time()), session_id, title)
    post_fleet_event(event, event.line)


def forget_fleet_events(session_id: str) -> None:
    """Erase the events that mention a session.

    Its deletion event stays, without the title, since a reader may not have seen it yet.
    """

    def forget() -> None:
        with FLEET_EVENTS.writing() as db:
            query = "SELECT number, event FROM bulletins WHERE instr(event, ?)"
            for number, event in db.execute(query, (encode(session_id),)).fetchall():
                db.execute("DELETE FROM bulletins WHERE number = ?", (number,))
                members = json_text.loads(event)
                if (members["type"], members.get("session_id")) == (
                    SessionDeleted.TAG[1],
                    session_id,
                ):
                    bare = SessionDeleted(members["at"], session_id, "")
                    values = number, encode(bare), bare.line
                    db.execute("INSERT INTO bulletins VALUES (?, ?, ?)", values)

    if FLEET_EVENTS.path.exists():
        FLEET_EVENTS.afresh_if_damaged(forget)


def fleet_events_after(number: int | None) -> tuple[int, list[tuple[bytes, str]]]:
    """The latest event's number, and the JSON and line of each event after `number`.

    With None, no events are returned: a new reader starts from the present.
    """
    with FLEET_EVENTS.reading() as db:
        (last,) = db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()
        if number is not None and number > last:  # The file was damaged and has been made again.
            number = 0
        query = "SELECT event, line FROM bulletins WHERE number > ? ORDER BY number"
        return last, db.execute(query, (last if number is None else number,)).fetchall()
