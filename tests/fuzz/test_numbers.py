"""Numbers and counts that JSON can spell and craze cannot use."""

import math

import pytest

from craze.llm.api.interface import finish_step
from craze.llm.api.messages import TokenUsage
from protocol import json_text
from protocol.acp.calls import dig_number
from protocol.acp.updates import Cost, UsageUpdate
from protocol.codec import DecodeError, from_json


def test_a_number_that_json_lacks_is_written_as_null():
    written = json_text.dumps({"a": [math.nan, -math.inf, 1.5], "NaN": "é"})
    assert written == '{"a":[null,null,1.5],"NaN":"é"}'.encode()


def test_an_integer_has_at_most_64_bits():
    assert from_json(UsageUpdate, {"used": 2**64 - 1}).used == 2**64 - 1
    with pytest.raises(DecodeError, match="used is too large"):
        from_json(UsageUpdate, {"used": 2**64})
    with pytest.raises(DecodeError, match="amount is too large"):
        from_json(Cost, {"amount": -(10**400), "currency": "USD"})
    assert dig_number({"exit": 10**400}, "exit") is None


def test_a_models_negative_count_is_zero():
    assert finish_step([], "end_turn", TokenUsage(input=3, output=-1)).usage == TokenUsage(input=3)


def test_values_are_counted_outside_strings_only(monkeypatch):
    monkeypatch.setattr(json_text, "MAX_VALUES", 4)
    assert json_text.loads(rb'["[{,:\",,\\",2,3,4]') == ['[{,:",,\\', 2, 3, 4]
    with pytest.raises(ValueError, match="over 4 values"):
        json_text.loads(rb'["\\",2,3,4,5]')
