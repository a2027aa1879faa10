"""JSON text in and out. Whatever `loads` returns, `dumps` can write again as UTF-8."""

import json
import math
import re
from typing import Any

MAX_DEPTH = 200
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("the number is not finite")
    return number


_decode = json.JSONDecoder(parse_float=_finite, parse_constant=_finite).decode
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def loads(line: bytes) -> Any:
    """Parse JSON, or raise `ValueError`. Bad UTF-8 and lone surrogates become U+FFFD."""
    text = line.decode("utf-8", "replace").removeprefix("\ufeff")
    try:
        value = _decode(text)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    could_be_deep = len(text) > 2 * MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH
    return _mended(value, 0) if could_be_deep or _SURROGATE_ESCAPE.search(text) else value


def dumps(value: object) -> bytes:
    """Compact JSON on one line."""
    text = _encode(value)
    try:
        return text.encode()
    except UnicodeEncodeError:  # Arguments and file names can hold surrogates too.
        return _SURROGATE.sub("\ufffd", text).encode()


def _mended(value: Any, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError("the JSON is nested too deeply")
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, list):
        return [_mended(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {_mended(key, depth): _mended(item, depth + 1) for key, item in value.items()}
    return value
