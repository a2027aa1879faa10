"""Parses and writes JSON within limits. `dumps` can write whatever `loads` returns as UTF-8."""

import json
import math
import re
from itertools import islice
from typing import Any

from protocol.patterns import lazy_pattern

MAX_DEPTH = 200
MAX_VALUES = 1_000_000
"""A line's length is not limit enough: a value of three bytes can take seventy in memory."""

_SURROGATE_ESCAPE = lazy_pattern(r"\\u[dD][89a-fA-F]")
_SURROGATE = lazy_pattern("[\ud800-\udfff]")
_MARKS = b"[{,:"
_UP_TO_A_MARK = lazy_pattern(rb'(?:[^"\[{,:]++|"(?:[^"\\]++|\\.?)*+"?)*+([\[{,:]|\Z)', re.DOTALL)


class PastLimit(ValueError):
    """JSON that craze declines to read. The message quotes none of it."""


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise PastLimit("a number is not finite")
    return number


_decode = json.JSONDecoder(parse_float=_finite, parse_constant=_finite).raw_decode
# `json.dumps` builds this encoder anew at each call, which takes longer than encoding an event.
_encode = json.encoder.c_make_encoder(  # type: ignore[attr-defined]
    markers=None,
    default=json.JSONEncoder().default,
    encoder=json.encoder.encode_basestring,
    indent=None,
    key_separator=":",
    item_separator=",",
    sort_keys=False,
    skipkeys=False,
    allow_nan=False,
)


def loads(line: bytes) -> Any:
    """Parse JSON, or raise `ValueError`. Bad UTF-8 and lone surrogates become U+FFFD."""
    if len(line) > MAX_VALUES and _has_too_many_values(line):
        raise PastLimit(f"the JSON has over {MAX_VALUES:,} values")
    text = line.decode("utf-8", "replace").removeprefix("\ufeff").strip(" \t\r\n")
    try:
        value, end = _decode(text)
    except RecursionError:
        raise PastLimit("the JSON is nested too deeply") from None
    if end < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    if len(text) > 2 * MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH:
        _refuse_depth(value)
    if "\\u" in text and _SURROGATE_ESCAPE.search(text):
        return _without_surrogates(value)
    return value


def dumps(value: object) -> bytes:
    """Compact JSON on one line. NaN and infinity, which JSON lacks, are written as null."""
    try:
        text = "".join(_encode(value, 0))
    except ValueError:
        text = "".join(_encode(json.loads(json.dumps(value), parse_constant=lambda _: None), 0))
    try:
        return text.encode()
    except UnicodeEncodeError:  # Arguments and file names can hold surrogates too.
        return _SURROGATE.sub("\ufffd", text).encode()


def _has_too_many_values(line: bytes) -> bool:
    """Count the `[{,:` outside strings, since one comes before each value and member name."""
    if sum(map(line.count, _MARKS)) <= MAX_VALUES:
        return False
    return any(found[1] for found in islice(_UP_TO_A_MARK.finditer(line), MAX_VALUES, None))


def _refuse_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        outer, level = level, []
        for each in outer:
            if type(each) is dict:
                level += each.values()
            elif type(each) is list:
                level += each
        if not level:
            return
    if any(type(each) in (dict, list) for each in level):
        raise PastLimit("the JSON is nested too deeply")


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, list):
        return [_without_surrogates(item) for item in value]
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(item) for key, item in value.items()}
    return value
