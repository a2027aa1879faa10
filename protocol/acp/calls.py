"""The base class of calls to an agent, and helpers that read its loosely shaped JSON."""

from collections.abc import Iterable
from contextlib import suppress
from typing import ClassVar, TypeVar

from protocol import json_text
from protocol.codec import INTEGER_BITS, DecodeError, from_json
from protocol.jsonrpc import ErrorObject

T = TypeVar("T")

AUTH_REQUIRED = -32000
REQUEST_CANCELLED = -32800


class AcpCall:
    """The params of a request or a notification to the agent."""

    METHOD: ClassVar[str]


def readable(kind: type[T], values: Iterable[object]) -> list[T]:
    """Read each of `values` as a `kind`, and skip those that are not. Agents send odd items."""
    items = []
    for value in values:
        with suppress(DecodeError):
            items.append(from_json(kind, value))
    return items


def dig(value: object, *path: str) -> object:
    """The value at `path`, or None. It is for JSON that no schema covers, such as `_meta`."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def dig_text(value: object, *path: str) -> str:
    return found if isinstance(found := dig(value, *path), str) else ""


def dig_number(value: object, *path: str) -> int | None:
    found = dig(value, *path)
    return found if type(found) is int and found.bit_length() <= INTEGER_BITS else None


def dig_list(value: object, *path: str) -> list[object]:
    return found if isinstance(found := dig(value, *path), list) else []


def describe_error(error: ErrorObject) -> str:
    """The error's message and its detail. Agents differ in where they put the detail."""
    paths = (("details",), ("message",), ())
    detail = unwrap_error(next(filter(None, (dig_text(error.data, *at) for at in paths)), ""))
    message = unwrap_error(error.message)
    if detail and detail not in message:
        return f"{message}: {detail}" if message else detail
    return message or f"error {error.code}"


def unwrap_error(text: str) -> str:
    """The message inside `text`, if that is a model API's error passed on as JSON."""
    with suppress(ValueError):
        body = json_text.loads(text.encode())
        return dig_text(body, "error", "message") or text.strip()
    return text.strip()
