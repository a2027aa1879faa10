"""Times on the wire: RFC 3339 in UTC, kept as text so that they pass through unchanged."""

from datetime import UTC, datetime
from typing import TypeAlias

Time: TypeAlias = str


def format_time(seconds: float) -> Time:
    """A Unix time, to the microsecond and without trailing zeros."""
    text = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")
    return text.removesuffix("+00:00").rstrip("0").rstrip(".") + "Z"


def parse_time(text: Time) -> float:
    """The Unix time of `text`. Raises `ValueError` unless it is a date and time with a zone."""
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:
        raise ValueError("the time has no zone")
    return moment.timestamp()
