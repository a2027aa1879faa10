from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import pytest

from protocol.codec import (
    DecodeError,
    UnknownMember,
    decode,
    encode,
    from_json,
    leftovers,
    member,
    to_json,
)
from protocol.control.errors import Reason, Refusal
from protocol.control.events import Turn
from protocol.jsonrpc import ErrorObject


@dataclass(frozen=True)
class Part:
    part_id: str


@dataclass(frozen=True)
class Whole:
    text: str = ""
    count: int = 0
    ratio: float = 0.0
    flag: bool = False
    level: Literal["low", 1] = "low"
    exit_code: int | None = None
    part: Part | None = None
    parts: tuple[Part, ...] = ()
    names: tuple[str, ...] = ()
    table: Mapping[str, int] | None = None
    anything: object = None


@dataclass(frozen=True)
class Marked:
    kind: str = member("", name="class")
    code: int = member(0, always=True)
    version: int = member(1, required=True)


@dataclass(frozen=True)
class Stored:
    SNAKE_CASE = True
    host_id: str = ""
    rest: Mapping[str, object] = leftovers()


@dataclass(frozen=True)
class Circle:
    TAG = ("shape", "circle")
    radius: int = 0


@dataclass(frozen=True)
class Square:
    TAG = ("shape", "square")
    rest: Mapping[str, object] = leftovers()


@dataclass(frozen=True)
class OtherShape:
    TAG = ("shape", "")
    rest: Mapping[str, object] = leftovers()


either_way = pytest.mark.parametrize("strict", [False, True])


@pytest.mark.parametrize(
    ("message", "value"),
    [
        (Whole(), {}),
        (Whole(exit_code=0), {"exitCode": 0}),
        (Whole(part=Part("")), {"part": {"partId": ""}}),
        (Whole(parts=(Part("a"),), names=("b",)), {"parts": [{"partId": "a"}], "names": ["b"]}),
        (Whole(table={}, level=1, ratio=0.5), {"table": {}, "level": 1, "ratio": 0.5}),
        (Whole(anything={"a_b": [None]}), {"anything": {"a_b": [None]}}),
        (Marked("x"), {"class": "x", "code": 0, "version": 1}),
        (Stored("h"), {"host_id": "h"}),
        (Circle(2), {"shape": "circle", "radius": 2}),
        (Square(), {"shape": "square"}),
    ],
)
def test_a_message_and_its_json_correspond(message, value):
    assert to_json(message) == value
    assert from_json(type(message), value, strict=True) == message
    assert decode(type(message), encode(message)) == message


@either_way
@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ({"text": 1}, "text must be a string"),
        ({"count": "secret"}, "count must be an integer"),
        ({"count": 1.0}, "count must be an integer"),
        ({"count": True}, "count must be an integer"),
        ({"ratio": True}, "ratio must be a number"),
        ({"flag": 1}, "flag must be true or false"),
        ({"level": "secret"}, "level must be one of low, 1"),
        ({"level": True}, "level must be one of low, 1"),
        ({"exitCode": "0"}, "exitCode must be an integer"),
        ({"names": "secret"}, "names must be a list"),
        ({"names": {"secret": 1}}, "names must be a list"),
        ({"names": ["a", None]}, "names[1] must be a string"),
        ({"table": [["secret", 1]]}, "table must be an object"),
        ({"table": {"secret": "secret"}}, "table must be an integer"),
        ({"part": "secret"}, "part must be an object"),
        ({"part": {}}, "part.partId is missing"),
        ({"parts": [{"partId": "a"}, {"partId": 7}]}, "parts[1].partId must be a string"),
        (["secret"], "the value must be an object"),
        (None, "the value must be an object"),
    ],
)
def test_nothing_is_coerced_and_a_fault_names_the_place_but_never_the_value(value, fault, strict):
    with pytest.raises(DecodeError) as raised:
        from_json(Whole, value, strict=strict)
    assert str(raised.value) == fault
    assert raised.value.__suppress_context__


def test_an_integer_is_a_number():
    assert from_json(Whole, {"ratio": 2}).ratio == 2


@either_way
def test_a_required_member_is_required_despite_its_default(strict):
    with pytest.raises(DecodeError, match="lacks version"):
        from_json(Marked, {}, strict=strict)


@pytest.mark.parametrize(
    ("value", "place"),
    [
        ({"extra": 1}, "extra"),
        ({"extra": None}, "extra"),
        ({"exit_code": 1}, "exit_code"),
        ({"parts": [{"partId": "a", "extra": 1}]}, "parts[0].extra"),
        ({"x" * 1000: 1}, "x" * 64),
    ],
)
def test_only_a_strict_read_minds_an_unknown_member(value, place):
    from_json(Whole, value)
    with pytest.raises(UnknownMember) as raised:
        from_json(Whole, value, strict=True)
    assert str(raised.value) == f"unknown member {place}"


def test_an_unknown_member_outranks_other_faults():
    with pytest.raises(UnknownMember):
        from_json(Whole, {"text": 1, "part": {"extra": 1}}, strict=True)


@pytest.mark.parametrize("name", ["text", "count", "ratio", "flag", "exitCode"])
def test_null_for_a_scalar_is_absence_unless_strict(name):
    assert from_json(Whole, {name: None}) == Whole()
    with pytest.raises(DecodeError, match=f"{name} must be"):
        from_json(Whole, {name: None}, strict=True)


@either_way
@pytest.mark.parametrize("name", ["part", "parts", "table", "anything"])
def test_null_for_anything_optional_is_absence(name, strict):
    assert from_json(Whole, {name: None}, strict=strict) == Whole()


def test_leftovers_are_written_back_and_are_not_shared():
    value = {"host_id": "h", "later": {"a": [1]}, "nothing": None}
    assert to_json(from_json(Stored, value)) == value
    assert from_json(Stored, {}).rest == {}


def test_a_tag_picks_the_class():
    assert from_json(Circle | Square, {"shape": "circle", "radius": 1}) == Circle(1)
    assert from_json(Circle | Square, {"shape": "square"}) == Square()


@pytest.mark.parametrize("value", [{"shape": "secret"}, {"shape": ["circle"]}, {}])
def test_an_unknown_tag_needs_a_class_that_stands_for_it(value):
    assert isinstance(from_json(Circle | OtherShape, value), OtherShape)
    with pytest.raises(DecodeError, match=r"^the value has an unknown shape$"):
        from_json(Circle | Square, value)


def test_an_unknown_tag_survives_among_the_leftovers():
    value = {"shape": "star", "points": 5}
    assert to_json(from_json(Circle | OtherShape, value)) == value


def test_a_line_that_is_not_json_is_a_decode_error():
    with pytest.raises(DecodeError, match=r"^not valid JSON$"):
        decode(Whole, b'{"text": "secret')


@pytest.mark.parametrize("strict", [False, True])
def test_an_open_set_keeps_an_unknown_value_but_takes_only_strings(strict):
    newer = {"id": "turn-1", "phase": "parked"}
    assert to_json(from_json(Turn, newer, strict=strict)) == newer
    with pytest.raises(DecodeError, match="phase must be a string"):
        from_json(Turn, {"phase": 1}, strict=strict)


def test_a_refusal_from_a_newer_peer_is_read_and_passed_on_as_it_came():
    error = ErrorObject(-32000, "later", {"code": "parked", "reason": "over_budget"})
    assert Refusal.from_error(error).to_error() == error


def test_every_reason_has_a_code():
    codes, finer = (set(get_args(part)) for part in get_args(Reason))
    assert {Refusal(reason, "").code for reason in codes | finer} == codes
