"""`notices.db`: the last hour's notifications, so that all hosts share one rate limit."""

import hashlib
from collections.abc import Sequence
from dataclasses import astuple
from datetime import datetime

from craze.store.config_tables import NotificationSettings
from craze.store.database import Database
from craze.system.desktop_notifications import UserNotification
from protocol.frozen import frozen

_HOUR = 3600
_OVERRIDE = "use --priority high to override"

NOTIFICATION_LOG = Database(
    "notices.db",
    (("CREATE TABLE sent (at REAL NOT NULL, priority TEXT NOT NULL, digest TEXT NOT NULL)",),),
)


@frozen
class SentNotification:
    at: float
    priority: str
    digest: str


def admit(notification: UserNotification, settings: NotificationSettings, now: float) -> str:
    """Record a notification as sent and return `""`, or return why it must be suppressed."""
    wanted = SentNotification(now, notification.priority, _digest(notification))
    return NOTIFICATION_LOG.afresh_if_damaged(lambda: _admit(wanted, settings))


def _admit(wanted: SentNotification, settings: NotificationSettings) -> str:
    now = wanted.at
    with NOTIFICATION_LOG.writing() as db:
        oldest = now - max(_HOUR, settings.coalesce_window)
        db.execute("DELETE FROM sent WHERE at NOT BETWEEN ? AND ?", (oldest, now + _HOUR))
        earlier = [SentNotification(*row) for row in db.execute("SELECT * FROM sent")]
        if not (reason := why_suppressed(wanted, earlier, settings)):
            db.execute("INSERT INTO sent VALUES (?, ?, ?)", astuple(wanted))
        return reason


def withdraw(notification: UserNotification, now: float) -> None:
    """Take back an `admit` whose notification could not be shown."""
    with NOTIFICATION_LOG.writing() as db:
        db.execute("DELETE FROM sent WHERE at = ? AND digest = ?", (now, _digest(notification)))


def why_suppressed(
    wanted: SentNotification, earlier: Sequence[SentNotification], settings: NotificationSettings
) -> str:
    """Why `wanted` must not be shown after the `earlier` ones, or `""` if it may.

    Low-priority ones do not count against normal ones, so finished turns never hide an ask.
    """
    window = settings.coalesce_window
    if window and any(s.digest == wanted.digest and wanted.at - s.at < window for s in earlier):
        return f"coalesced with the same notification of less than {window:g} s ago"
    if wanted.priority == "high":
        return ""
    start, end = settings.quiet_hours_start, settings.quiet_hours_end
    if start and end and _is_within(f"{datetime.fromtimestamp(wanted.at):%H:%M}", start, end):
        return f"suppressed by quiet hours ({start}–{end}); {_OVERRIDE}"
    counted_priorities = ("normal", wanted.priority)
    count = sum(
        sent.priority in counted_priorities and wanted.at - sent.at < _HOUR for sent in earlier
    )
    if count >= settings.max_per_hour:
        return f"suppressed by the limit of {settings.max_per_hour} an hour; {_OVERRIDE}"
    return ""


def _is_within(clock: str, start: str, end: str) -> bool:
    return start <= clock < end if start <= end else not end <= clock < start


def _digest(notification: UserNotification) -> str:
    """Hash a notification. The hash is stored, so its text must not follow a class's name."""
    names = ("title", "message", "priority", "session", "status")
    fields = ", ".join(f"{name}={getattr(notification, name)!r}" for name in names)
    return hashlib.sha256(f"Notification({fields})".encode()).hexdigest()[:16]
