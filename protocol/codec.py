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
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from types import NoneType, UnionType
from typing import Annotated, Any, TypeAlias, TypeVar

import cattrs
import cattrs.cols
from cattrs.fns import identity
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn

from protocol import json_text

T = TypeVar("T")

Open: TypeAlias = Annotated[T, "open"]
"""A set of strings to which a later release may add.

mypy holds our own code to the listed values. On the wire, and so in the schemas, it is any string,
and an unknown one is kept as it came. So never end a `match` on one with `assert_never`.
"""

INTEGER_BITS = 64
"""Larger integers are refused: nothing real is that large, and they can overflow a float."""
_Reader = Callable[[Any, Any], Any]
_KINDS = {str: "a string", int: "an integer", bool: "true or false", float: "a number"}


class DecodeError(ValueError):
    """JSON of the wrong shape. The message names the place and never quotes the value."""


class UnknownMember(DecodeError):
    """A strict read found a member that the class does not have."""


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
    kind: type = type(message)
    return _writer_of(kind)(message)


def encode(message: object) -> bytes:
    """One line of JSON, without its newline."""
    return json_text.dumps(to_json(message))


def from_json(kind: type[T] | UnionType, value: object, *, strict: bool = False) -> T:
    """Read a JSON value. Unless `strict`, unknown members and nulls count as absent."""
    wanted: Any = kind
    message: T
    try:
        message = _reader_of(wanted, _converter(strict))(value, kind)
        return message
    except (KeyError, DecodeError, cattrs.ForbiddenExtraKeysError):
        pass
    try:  # Again, with readers that take twice as long to build and say where the fault is.
        message = _converter(strict, explaining=True).structure(value, wanted)
        return message
    except (cattrs.BaseValidationError, DecodeError) as error:
        faults = list(_faults(error, ""))
        raise next((f for f in faults if isinstance(f, UnknownMember)), faults[0]) from None


def decode(kind: type[T] | UnionType, line: bytes) -> T:
    """Read one line of JSON, leniently."""
    return from_json(kind, parse_json(line))


def compile_hooks(kind: type, *, strict: bool = False) -> None:
    """Do now what the first read and write of a dataclass would, for a process that will fork."""
    _writer_of(kind)
    _reader_of(kind, _converter(strict))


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
            yield from _faults(inner, _path_of(error.cl, inner, path))
    elif isinstance(error, cattrs.ForbiddenExtraKeysError):
        yield UnknownMember(f"unknown member {_join(path, min(error.extra_fields)[:64])}")
    elif isinstance(error, KeyError):
        yield DecodeError(f"{path} is missing")
    else:
        cause = str(error) if isinstance(error, DecodeError) else "is not valid"
        yield DecodeError(f"{path or 'the value'} {cause}")


def _path_of(parent: Any, error: BaseException, path: str) -> str:
    """The path of the member or item that cattrs noted on `error`."""
    for note in getattr(error, "__notes__", ()):
        if isinstance(note, cattrs.AttributeValidationNote):
            return _join(path, wire_name(parent, parent.__dataclass_fields__[note.name]))
        if isinstance(note, cattrs.IterableValidationNote):
            return f"{path}[{note.index}]" if isinstance(note.index, int) else path
    return path


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


# The hooks that teach cattrs the rules above.


def wire_name(kind: type, field: dataclasses.Field[Any]) -> str:
    """What a field is called on the wire."""
    first, *rest = field.name.split("_")
    camel = (
        field.name if getattr(kind, "SNAKE_CASE", False) else first + "".join(map(str.title, rest))
    )
    return field.metadata.get("name") or camel


def _expect(value: object, kind: type, described: str) -> Any:
    if type(value) is not kind:
        raise DecodeError(f"must be {described}")
    return value


def _read_text(value: object, _: type) -> str:
    if type(value) is not str:
        raise DecodeError("must be a string")
    return value


def _read_scalar(value: object, kind: type) -> object:
    if type(value) is int and kind in (int, float):
        if value.bit_length() > INTEGER_BITS:
            raise DecodeError("is too large a number")
        return value
    if type(value) is kind:
        return value
    raise DecodeError(f"must be {_KINDS[kind]}")


def _read_literal(value: object, kind: Any) -> object:
    if not any(type(value) is type(choice) and value == choice for choice in kind.__args__):
        raise DecodeError("must be one of " + ", ".join(map(str, kind.__args__)))
    return value


def _overrides(kind: type, *, writing: bool) -> dict[str, Any]:
    return {
        field.name: cattrs.override(
            rename=wire_name(kind, field),
            omit="leftovers" in field.metadata or None,
            omit_if_default=writing and not field.metadata.get("always"),
        )
        for field in dataclasses.fields(kind)
    }


def _leftovers_field(kind: type) -> str:
    return next((f.name for f in dataclasses.fields(kind) if "leftovers" in f.metadata), "")


@cache
def _writer_of(kind: type) -> Callable[[Any], Any]:
    converter = _converter(False)
    if not dataclasses.is_dataclass(kind):
        return converter.get_unstructure_hook(kind)
    write: Callable[[Any], Any] = make_dict_unstructure_fn(
        kind, converter, **_overrides(kind, writing=True)
    )
    tag = dict([kind.TAG]) if hasattr(kind, "TAG") else {}
    if kept := _leftovers_field(kind):
        # A class that stands for unknown tags has the real one among its leftovers.
        return lambda message: {**tag, **getattr(message, kept), **write(message)}
    if tag:
        return lambda message: tag | write(message)
    return write


@cache
def _reader_of(kind: Any, converter: cattrs.Converter) -> _Reader:
    if dataclasses.is_dataclass(kind):
        return _class_reader(kind, converter)
    return converter.get_structure_hook(kind)


def _class_reader(kind: Any, converter: cattrs.Converter) -> _Reader:
    strict = converter.forbid_extra_keys
    fields = {
        wire_name(kind, f): f for f in dataclasses.fields(kind) if "leftovers" not in f.metadata
    }
    required = [name for name, field in fields.items() if field.metadata.get("required")]
    never_null = [name for name, field in fields.items() if _refuses_null(field)]
    own_tag = getattr(kind, "TAG", (None, None))
    kept, tag = _leftovers_field(kind), own_tag[0]
    read: _Reader = make_dict_structure_fn(kind, converter, **_overrides(kind, writing=False))

    def reader(value: Any, _: Any) -> Any:
        members = _expect(value, dict, "an object")
        if strict:
            members = {
                k: v for k, v in value.items() if k != tag and (v is not None or k not in fields)
            }
        elif None in members.values():
            members = {k: v for k, v in value.items() if v is not None}
        message: Any = read(members, kind)
        if strict and (nulls := [name for name in never_null if value.get(name, ...) is None]):
            raise DecodeError(f"has null where {nulls[0]} must be a value")
        if missing := [name for name in required if name not in members]:
            raise DecodeError(f"lacks {missing[0]}")
        if kept:
            unknown = {k: v for k, v in value.items() if k not in fields and (k, v) != own_tag}
            getattr(message, kept).update(unknown)
        return message

    def plain_reader(value: Any, _: Any) -> Any:
        """Skip the checks that have nothing to find, as in nearly every event."""
        if type(value) is dict and None not in value.values():
            return read(value, kind)
        return reader(value, kind)

    return reader if strict or required or kept else plain_reader


def _refuses_null(field: dataclasses.Field[Any]) -> bool:
    """Whether a strict read refuses null here. For a list or an object, null means absent."""
    kind = next(iter(_union_members(field.type)), field.type)
    is_scalar = kind in _KINDS or _origin(kind) in (typing.Literal, Annotated)
    return is_scalar and not field.metadata.get("nullable")


def _origin(kind: Any) -> object:
    return typing.get_origin(kind)


def _union_members(kind: Any) -> list[Any]:
    is_union = isinstance(kind, UnionType) or _origin(kind) is typing.Union
    return [member for member in kind.__args__ if member is not NoneType] if is_union else []


def _is_tagged_union(kind: Any) -> bool:
    members = _union_members(kind)
    return len(members) > 1 and all(hasattr(member, "TAG") for member in members)


def _tagged_reader(kind: Any, converter: cattrs.Converter) -> _Reader:
    members = _union_members(kind)
    key, by_tag = members[0].TAG[0], {member.TAG[1]: member for member in members}

    def reader(value: Any, _: Any) -> Any:
        tag = _expect(value, dict, "an object").get(key)
        chosen = by_tag.get(tag if isinstance(tag, str) else "") or by_tag.get("")
        if chosen is None:
            raise DecodeError(f"has an unknown {key}")
        return _reader_of(chosen, converter)(value, chosen)

    return reader


def _register_collection(
    converter: cattrs.Converter, generic: type, json_kind: type, described: str
) -> None:
    """Check the JSON type first: cattrs would take any iterable for a list, even a string."""
    make = (
        cattrs.cols.homogenous_tuple_structure_factory
        if json_kind is list
        else cattrs.cols.mapping_structure_factory
    )

    def factory(kind: Any) -> _Reader:
        read = make(kind, converter)
        return lambda value, _: read(_expect(value, json_kind, described), kind)

    converter.register_structure_hook_factory(lambda t: _origin(t) is generic, factory)


@cache
def _converter(strict: bool, /, *, explaining: bool = False) -> cattrs.Converter:
    """The converter for one way of reading. An `explaining` one notes where each fault lies."""
    converter = cattrs.Converter(
        unstruct_collection_overrides={tuple: list},
        detailed_validation=explaining,
        forbid_extra_keys=strict,
    )
    for scalar in _KINDS:
        converter.register_structure_hook(scalar, _read_text if scalar is str else _read_scalar)
    converter.register_structure_hook_func(lambda t: t is object, lambda value, _: value)
    converter.register_structure_hook_func(lambda t: _origin(t) is typing.Literal, _read_literal)
    converter.register_structure_hook_func(lambda t: _origin(t) is Annotated, _read_text)
    converter.register_unstructure_hook_func(lambda t: _origin(t) is Annotated, identity)
    _register_collection(converter, tuple, list, "a list")
    _register_collection(converter, Mapping, dict, "an object")
    converter.register_structure_hook_factory(
        _is_tagged_union, partial(_tagged_reader, converter=converter)
    )
    # A class's hook is compiled at its first call. cattrs would compile all that a message may use.
    converter.register_structure_hook_factory(
        dataclasses.is_dataclass,
        lambda kind: lambda value, _: _reader_of(kind, converter)(value, kind),
    )
    converter.register_unstructure_hook_factory(
        dataclasses.is_dataclass, lambda kind: lambda message: _writer_of(kind)(message)
    )
    return converter
