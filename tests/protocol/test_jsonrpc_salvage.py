import pytest

from protocol.codec import DecodeError
from protocol.jsonrpc import Request, Response, parse_or_salvage


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"jsonrpc":"2.0","id":7,"result":{"id":8,"cost":NaN}}', "a number is not finite"),
        (b'{"result": [{"a": 1e999, "id": 8}], "id": 7, "jsonrpc": "2.0"}', "not finite"),
        (b'{"id":7,"result":' + b"[" * 5000 + b"]" * 5000 + b"}", "nested too deeply"),
        (b'{"id":7,"error":"boom"}', "the value must be an object"),
        (b'{"id":7,"result":"cut sho', "not valid JSON"),
    ],
    ids=["NaN", "the id last", "deep", "a bare error", "cut"],
)
def test_an_unreadable_reply_is_an_error_for_its_caller(line, cause):
    reply = parse_or_salvage(line)
    assert reply.id == 7
    assert reply.error.message.startswith("the reply is unreadable: ")
    assert reply.error.message.endswith(cause)


def test_an_unreadable_request_has_no_params_and_a_readable_line_is_untouched():
    assert parse_or_salvage(b'{"id":"a","method":"m","params":[NaN]}') == Request("a", "m", None)
    assert parse_or_salvage(b'{"id":1,"result":2}') == Response(1, 2)


@pytest.mark.parametrize(
    "line",
    [b"a banner", b'{"id":1}', b'{"method":"m","params":{"a":NaN,"id":1}}', b'{"result":NaN}'],
)
def test_a_line_that_nobody_waits_on_stays_noise(line):
    with pytest.raises(DecodeError):
        parse_or_salvage(line)
