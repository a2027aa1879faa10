"""Durations, counts, lists and money as short text, and durations as people type them."""

import math
from collections.abc import Sequence
from time import localtime, strftime

from craze.system.terminal_text import row_text
from protocol.patterns import lazy_pattern
from protocol.times import Time, parse_time

_UNITS = ((86400, "d"), (3600, "h"), (60, "m"))
_PICO_PER_CENT = 10**10


def instant(time: Time, default: float = 0.0) -> float:
    """Convert a time from the wire to Unix time, or return `default` if it is malformed."""
    try:
        return parse_time(time)
    except ValueError:
        return default


def age(seconds: float) -> str:
    """An age in its largest unit: `17s`, `8m`, `4h`, `2d`."""
    size, unit = next((each for each in _UNITS if seconds >= each[0]), (1, "s"))
    return f"{max(int(seconds // size), 0)}{unit}"


def age_since(then: float | None, now: float) -> str:
    """The `age` of something that happened at `then`, or `-` if that is unknown."""
    return "-" if then is None else age(now - then)


def local_time(then: float, now: float) -> str:
    """A time by this machine's clock: `15:04`, or `Jan 02 15:04` if that is not today."""
    at = localtime(then)
    return strftime("%H:%M" if at[:3] == localtime(now)[:3] else "%b %d %H:%M", at)


def elapsed(seconds: float) -> str:
    """The reading of a running clock, in up to two units: `14s`, `2m 05s`, `1h 02m`."""
    minutes, rest = divmod(max(int(seconds), 0), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def duration(seconds: float, *, precise: bool = False) -> str:
    """How long something took: `0.4s`, `27s`, `4m05s` or `1h02m`. `precise` gives `27.1s`."""
    if seconds < (59.95 if precise else 0.95):
        return f"{seconds:.1f}s"
    return elapsed(round(seconds)).replace(" ", "")


def tokens(count: int) -> str:
    """A count of tokens to three significant digits: `640`, `9.5k`, `1.02M`."""
    if count < 1000:
        return str(count)
    rounded = float(f"{count:.3g}")
    return f"{rounded / 1e6:g}M" if rounded >= 1e6 else f"{rounded / 1e3:g}k"


def dollars(pico: int) -> str:
    """Picodollars as dollars and cents. A cost that rounds to nothing is `<$0.01`."""
    cents = (pico + _PICO_PER_CENT // 2) // _PICO_PER_CENT
    return "<$0.01" if pico and not cents else f"${cents // 100}.{cents % 100:02}"


def counted(count: int, noun: str, plural: str = "") -> str:
    """A number and its noun: `1 file`, `1,200 files`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int = 5, unlisted: int = 0) -> str:
    """`a, b and 3 more`. `unlisted` counts the names that the caller has already left out."""
    first = ", ".join(row_text(name) for name in names[:most])
    more = max(0, len(names) - most) + unlisted
    return f"{first} and {more:,} more" if more else first


_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PAIR = lazy_pattern(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_DURATION = lazy_pattern(rf"0|(?:{_PAIR.pattern})+")
_LONGEST_TEXT = 64


def parse_duration(text: str) -> float:
    """Parse a duration into seconds.

    The `ValueError` is worded to follow a setting's name, and never quotes `text`.
    """
    text = text.strip()
    if len(text) > _LONGEST_TEXT or not _DURATION.fullmatch(text):
        raise ValueError("must be a duration such as 90s, 10m or 1h30m")
    return float(sum(float(number) * _SECONDS[unit] for number, unit in _PAIR.findall(text)))


def parse_limit(text: str) -> float:
    """Parse a duration into seconds, or `never` into infinity."""
    return math.inf if text.strip().lower() == "never" else parse_duration(text)
