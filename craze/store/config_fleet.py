"""`[notifications]` and `[messages]`. Each field names the function that reads its TOML value."""

import re
from collections.abc import Callable
from dataclasses import field
from typing import TypeVar

from craze.store.durations import parse_duration
from protocol.frozen import frozen

T = TypeVar("T")
_BACKENDS = ("auto", "notify-send", "osascript", "command")
_DAYS = re.compile(r"([0-9]{1,5})d")
_CLOCK = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(:00)?")


def _setting(default: T, read: Callable[[object], T]) -> T:
    return field(default=default, metadata={"read": read})


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false")
    return value


def _count(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ValueError("must be a whole number, 0 or more")
    return value


def _backend(value: object) -> str:
    if value not in _BACKENDS:
        raise ValueError(f"must be one of {', '.join(_BACKENDS)}")
    return str(value)


def _command(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        return ("/bin/sh", "-c", value) if value.strip() else ()
    if not isinstance(value, list) or not all(isinstance(word, str) for word in value):
        raise ValueError("must be a shell command, or a list of a program and its arguments")
    return tuple(value)


def _clock(value: object) -> str:
    if not (found := _CLOCK.fullmatch(str(value).strip())):
        raise ValueError('must be a time of day such as "22:00"')
    return f"{found[1]:0>2}:{found[2]}"


def _duration(value: object) -> float:
    return parse_duration(str(value))


def read_age(value: object) -> float:
    days = _DAYS.fullmatch(str(value).strip())
    try:
        return int(days[1]) * 86400.0 if days else _duration(value)
    except ValueError:
        raise ValueError("must be an age such as 7d or 12h") from None


@frozen(kw_only=True)
class Notifications:
    enabled: bool = _setting(True, _flag)
    on_finished: bool = _setting(True, _flag)
    from_sessions: bool = _setting(False, _flag)
    backend: str = _setting("auto", _backend)
    command: tuple[str, ...] = _setting((), _command)
    max_per_hour: int = _setting(30, _count)
    quiet_hours_start: str = _setting("", _clock)
    quiet_hours_end: str = _setting("", _clock)
    coalesce_window: float = _setting(30.0, _duration)


@frozen(kw_only=True)
class MessageLimits:
    max_hops: int = _setting(10, _count)
    wakes_per_hour: int = _setting(30, _count)
    max_age: float = _setting(0.0, read_age)
    max_per_stream: int = _setting(0, _count)
    """Like `max_age`, 0 is no limit."""
