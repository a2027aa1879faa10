"""Parsing lengths of time as people type them: `90s`, `1h30m`, `1.5h`."""

import math
import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PAIR = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_DURATION = re.compile(rf"0|(?:{_PAIR.pattern})+")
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
