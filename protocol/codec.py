"""Frozen dataclasses to and from JSON, with no coercion.

A class describes its own wire form:

- `snake_case` fields are `camelCase` members, unless the class sets `SNAKE_CASE = True`.
- A field with no default is required and always written.
- A field with a default is optional, and is left out while it has that value.
- `member(...)` marks an exception to those rules, and `leftovers()` keeps unknown members.
- `TAG = ("type", "text")` adds that member, and picks the class out of a union. In a union, the
  class whose tag is `""` stands for every unknown one.
- A `Literal` admits only its values, and an `Open[Literal[...]]` reads any string.
- Lists are tuples, and a field typed `object` passes any JSON through.
"""

import dataclasses
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import UnionType
from typing import Any, TypeVar

import cattrs

from protocol import json_text
from protocol.codec_hooks import INTEGER_BITS, DecodeError, Open, converter_for, wire_name

__all__ = [
    "INTEGER_BITS",
    "DecodeError",
    "Open",
    "UnknownMember",
    "decode",
    "encode",
    "from_json",
    "leftovers",
    "member",
    "parse_json",
    "to_json",
    "wire_name",
]

T = TypeVar("T")


class UnknownMember(DecodeError):
    """A strict read met a member that the class does not have."""


def member(
    default: T,
    *,
    name: str = "",
    always: bool = False,
    required: bool = False,
    nullable: bool = False,
) -> T:
    """A field with another wire `name`, `always` written, `required` despite its default,
    or `nullable` although it is a plain value.
    """
    rules = {"name": name, "always": always or required, "required": required, "nullable": nullable}
    return dataclasses.field(default=default, metadata=rules)


def leftovers() -> Mapping[str, object]:
    """A field that holds the unknown members, and writes them back."""
    return dataclasses.field(default_factory=dict, metadata={"leftovers": True})


def to_json(message: object) -> Any:
    """The JSON value of a dataclass, or of a list or mapping of them."""
    return converter_for(strict=False).unstructure(message)


def encode(message: object) -> bytes:
    """One line of JSON, without its newline."""
    return json_text.dumps(to_json(message))


def from_json(kind: type[T] | UnionType, value: object, *, strict: bool = False) -> T:
    """Read a JSON value. Unless `strict`, unknown members and nulls count as absent."""
    wanted = typing.cast(type[T], kind)
    with suppress(KeyError, DecodeError, cattrs.ForbiddenExtraKeysError):
        return converter_for(strict=strict).structure(value, wanted)
    try:  # Again, with readers that take twice as long to build and say where the fault is.
        return converter_for(strict=strict, explaining=True).structure(value, wanted)
    except (cattrs.BaseValidationError, DecodeError) as error:
        faults = list(_faults(error, ""))
        raise next((f for f in faults if isinstance(f, UnknownMember)), faults[0]) from None


def decode(kind: type[T] | UnionType, line: bytes) -> T:
    """Read one line of JSON, leniently."""
    return from_json(kind, parse_json(line))


def parse_json(line: bytes) -> Any:
    """`json_text.loads`, with a `DecodeError` for what it refuses."""
    try:
        return json_text.loads(line)
    except json_text.PastLimit as limit:
        raise DecodeError(str(limit)) from None
    except ValueError:
        raise DecodeError("not valid JSON") from None


def _faults(error: BaseException, path: str) -> Iterator[DecodeError]:
    if isinstance(error, cattrs.BaseValidationError):
        for inner in error.exceptions:
            yield from _faults(inner, _step(error.cl, inner, path))
    elif isinstance(error, cattrs.ForbiddenExtraKeysError):
        yield UnknownMember(f"unknown member {_join(path, min(error.extra_fields)[:64])}")
    elif isinstance(error, KeyError):
        yield DecodeError(f"{path} is missing")
    else:
        cause = str(error) if isinstance(error, DecodeError) else "is not valid"
        yield DecodeError(f"{path or 'the value'} {cause}")


def _step(parent: Any, error: BaseException, path: str) -> str:
    """The path of the member or item that cattrs noted on `error`."""
    for note in getattr(error, "__notes__", ()):
        if isinstance(note, cattrs.AttributeValidationNote):
            return _join(path, wire_name(parent, parent.__dataclass_fields__[note.name]))
        if isinstance(note, cattrs.IterableValidationNote):
            return f"{path}[{note.index}]" if isinstance(note.index, int) else path
    return path


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
