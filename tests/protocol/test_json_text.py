import pytest

from protocol.json_text import MAX_DEPTH, dumps, loads

REFUSED = {
    "a second value": b'{"a": 1} {}',
    "empty": b"",
    "two values": b"{} {}",
    "NaN": b"NaN",
    "infinity": b"[-Infinity]",
    "a float that overflows": b"1e999",
    "an integer of 5000 digits": b"9" * 5000,
    "lists past the limit": b"[" * (MAX_DEPTH + 1) + b"]" * (MAX_DEPTH + 1),
    "objects past the limit": b'{"a":' * (MAX_DEPTH + 1) + b"1" + b"}" * (MAX_DEPTH + 1),
    "lists past the stack": b"[" * 100_000,
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_json_is_a_value_error(case):
    with pytest.raises(ValueError, match=r"\w"):
        loads(REFUSED[case])


@pytest.mark.parametrize(
    "line",
    [
        b"[" * MAX_DEPTH + b"1" + b"]" * MAX_DEPTH,
        b"[" + b"[]," * 1000 + b"[]]",
        b'"' + b"[" * 1000 + b'"',
        b"123456789012345678901234567890",
        '{"a":"é😀\\n\\u0000","b":[null,true,1.5]}'.encode(),
    ],
    ids=["deepest", "wide", "brackets in a string", "big integer", "compact and on one line"],
)
def test_what_is_read_is_written_the_same(line):
    assert dumps(loads(line)) == line


@pytest.mark.parametrize(
    ("line", "value"),
    [
        (rb'"\ud83d\ude00"', "😀"),
        (rb'"a\ud83db"', "a\ufffdb"),
        (rb'{"\uDC00":["\ud800"]}', {"\ufffd": ["\ufffd"]}),
        (rb'"\\ud800"', r"\ud800"),
        (b'"a\xffb"', "a\ufffdb"),
        (b"\xef\xbb\xbf{}", {}),
    ],
)
def test_text_is_mended_to_what_utf8_can_hold(line, value):
    assert loads(line) == value


def test_a_surrogate_from_a_file_name_is_written_as_a_replacement():
    assert dumps("a\udcff") == '"a\ufffd"'.encode()
