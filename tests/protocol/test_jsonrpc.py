import pytest

from protocol.codec import DecodeError
from protocol.control.queries import Head
from protocol.jsonrpc import (
    ErrorObject,
    ErrorResponse,
    Notification,
    Request,
    Response,
    frame,
    parse,
)


@pytest.mark.parametrize(
    ("message", "members"),
    [
        (Request("4", "m", {}), b'"id":"4","method":"m","params":{}'),
        (Request(0, "m", [1]), b'"id":0,"method":"m","params":[1]'),
        (Notification("m", {"a": "\n"}), b'"method":"m","params":{"a":"\\n"}'),
        (Response(4.5, None), b'"id":4.5,"result":null'),
        (ErrorResponse(None, ErrorObject(-1, "x")), b'"id":null,"error":{"code":-1,"message":"x"}'),
    ],
)
def test_a_message_and_its_line_correspond(message, members):
    line = b'{"jsonrpc":"2.0",' + members + b"}\n"
    assert frame(message) == line
    assert parse(line) == message


def test_a_result_may_be_a_dataclass():
    assert parse(frame(Response(1, Head(18)))) == Response(1, {"seq": 18})


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"id":null,"method":"m"}', Notification("m", None)),
        (b'{"id":true,"method":"m"}', Notification("m", None)),
        (b'{"id":1,"result":{},"error":null,"extra":1}', Response(1, {})),
    ],
)
def test_a_sloppy_peer_is_understood(line, message):
    assert parse(line) == message


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        (b"Loading...", "not valid JSON"),
        (b"[]", "not a JSON object"),
        (b'{"id":1}', "not a JSON-RPC message"),
        (b'{"result":{}}', "not a JSON-RPC message"),
        (b'{"level":"warn","error":"a log line"}', "not a JSON-RPC message"),
        (b'{"id":1,"error":{"message":"x"}}', "code is missing"),
    ],
)
def test_a_line_that_is_no_message_is_a_decode_error(line, fault):
    with pytest.raises(DecodeError, match=fault):
        parse(line)
