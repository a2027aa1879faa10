"""`bulletins.db`: news that any process can post, and that `craze events` passes on."""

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
    """`event` is a dataclass with a `type` tag and an `at`; `line` says the same to a person."""

    def post() -> None:
        with FLEET_EVENTS.writing() as db:
            added = db.execute("INSERT INTO bulletins VALUES (NULL, ?, ?)", (encode(event), line))
            db.execute("DELETE FROM bulletins WHERE number <= ?", ((added.lastrowid or 0) - KEPT,))

    FLEET_EVENTS.afresh_if_damaged(post)


def post_deletion(session_id: str, title: str) -> None:
    event = SessionDeleted(format_time(time.time()), session_id, title)
    post_fleet_event(event, event.line)


def forget_fleet_events(session_id: str) -> None:
    """Its deletion stays, without the title: a reader may not have had it yet."""

    def forget() -> None:
        with FLEET_EVENTS.writing() as db:
            query = "SELECT number, event FROM bulletins WHERE instr(event, ?)"
            for number, event in db.execute(query, (encode(session_id),)).fetchall():
                db.execute("DELETE FROM bulletins WHERE number = ?", (number,))
                told = json_text.loads(event)
                if (told["type"], told.get("session_id")) == (SessionDeleted.TAG[1], session_id):
                    bare = SessionDeleted(told["at"], session_id, "")
                    values = number, encode(bare), bare.line
                    db.execute("INSERT INTO bulletins VALUES (?, ?, ?)", values)

    if FLEET_EVENTS.path.exists():
        FLEET_EVENTS.afresh_if_damaged(forget)


def fleet_events_after(number: int | None) -> tuple[int, list[tuple[bytes, str]]]:
    """Each event's JSON and line since a mark, and the next mark. None marks the present."""
    with FLEET_EVENTS.reading() as db:
        (last,) = db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()
        if number is not None and number > last:  # The file has started afresh.
            number = 0
        query = "SELECT event, line FROM bulletins WHERE number > ? ORDER BY number"
        return last, db.execute(query, (last if number is None else number,)).fetchall()
