"""Recognising a usage limit, and the time of its reset, in the words of an agent's error. No I/O.

Few agents give either as data. Most pass on a sentence that was meant for a person.
"""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from craze.agents.interface import TurnEnded, UsageLimit
from protocol.patterns import lazy_pattern

_LIMIT = lazy_pattern(
    r"usage.?limit|rate.?limit|(hit|reached) your [\w -]{0,30}limit|limit reached\W+resets"
    r"|too many requests|quota exceeded|resource.exhausted"
    r"|exhausted your [\w ]{0,20}(quota|capacity)",
    re.IGNORECASE,
)
_UNPAID = lazy_pattern(r"insufficient.quota|credit balance", re.IGNORECASE)
"""No wait mends these."""
_LEAD = r"(?:resets?|try again|retry)"
_DELAY = lazy_pattern(_LEAD + r" (?:in|after) ((?:[\d.]+ ?[a-z]+[, ]*){1,4})", re.IGNORECASE)
_DELAY_PART = lazy_pattern(r"(\d{1,9}(?:\.\d+)?) ?(ms|mill|[dhms])")
_SECONDS = {"ms": 0.001, "mill": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_CLOCK = lazy_pattern(
    _LEAD + r"(?: at| on)? (?:(?P<month>[a-z]{3})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,?"
    r"(?: \d{4})?,?(?: at)? )?(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s?(?P<half>[ap])m"
    r"(?: \((?P<zone>[\w/+-]{1,64})\))?",
    re.IGNORECASE,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def with_limit(ending: TurnEnded, now: float) -> TurnEnded:
    """`ending`, with the usage limit that its error tells of. A time given as data stands."""
    if ending.error is None or (ending.limit and ending.limit.resets_at):
        return ending
    text = ending.error.message
    if ending.limit or (_LIMIT.search(text) and not _UNPAID.search(text)):
        return replace(ending, limit=UsageLimit(reset_time(text, now)))
    return ending


def reset_time(text: str, now: float) -> float | None:
    """The Unix time that `text` names, as in `try again in 2 hours` or `resets 3pm (UTC)`."""
    if (delay := _DELAY.search(text)) and (parts := _DELAY_PART.findall(delay[1].lower())):
        return now + sum(float(number) * _SECONDS[unit] for number, unit in parts)
    if clock := _CLOCK.search(text):
        with suppress(ValueError, KeyError, OSError):  # There is no such date or zone.
            return _next_reading(clock, now)
    return None


def _next_reading(clock: re.Match[str], now: float) -> float:
    """When the clock next shows this. Without a zone it is this machine's, where the agent runs."""
    from zoneinfo import ZoneInfo  # Few hosts ever get here.

    today = datetime.fromtimestamp(now, ZoneInfo(clock["zone"]) if clock["zone"] else None)
    hour = int(clock["hour"]) % 12 + (12 if clock["half"].lower() == "p" else 0)
    # Agents leave the seconds out, so the limit may last to the end of that minute.
    at = today.replace(hour=hour, minute=int(clock["minute"] or 0), second=59, microsecond=0)
    if clock["month"]:
        month = _MONTHS.index(clock["month"].lower()) + 1
        at = at.replace(today.year + (month < today.month), month, int(clock["day"]))
    elif at < today - timedelta(hours=1):  # A time that has only just passed is not tomorrow's.
        at += timedelta(days=1)
    return at.timestamp()
